# The plan, unless something that it was made from has changed: never a stale build.
{ project, manifest }:
let
  inherit (builtins) all attrNames attrValues concatStringsSep elemAt filter genList isAttrs isList
    isString length pathExists;

  readableVersion = 1;
  planFile = project + "/derivations/plan.json";
  plan =
    if pathExists planFile then builtins.fromJSON (builtins.readFile planFile)
    else throw "There is no derivations/plan.json. Run `specnix lock`, and `git add` what it writes.";

  inProject = path: project + "/${path}";

  fileChanged = path: sha256:
    !pathExists (inProject path) || builtins.hashFile "sha256" (inProject path) != sha256;

  folderChanged = path: sha256:
    !pathExists (inProject path)
    || (import ./folder.nix { inherit project plan; } { name = "folder"; inherit path sha256; }).isEdited;

  # The plan has only the hash of a text that holds a password.
  isAsPlanned = planned: setting:
    planned == setting || (
      if isString setting then planned == "sha256:${builtins.hashString "sha256" setting}"
      else if isAttrs setting then
        isAttrs planned && attrNames planned == attrNames setting
        && isAsPlanned (attrValues planned) (attrValues setting)
      else isList setting && isList planned && length planned == length setting
        && all (at: isAsPlanned (elemAt planned at) (elemAt setting at)) (genList (at: at) (length setting))
    );

  changedIn = changed: hashes: filter (path: changed path hashes.${path}) (attrNames hashes);

  stale =
    changedIn fileChanged plan.inputs.files
    ++ changedIn folderChanged plan.inputs.folders
    ++ (if isAsPlanned plan.inputs.manifest (removeAttrs manifest [ "caches" "mirrors" "trust" ]) then [ ] else [ "specnix.toml" ]);
in
if plan.version != readableVersion then
  throw "derivations/plan.json has format ${toString plan.version}, and the flake reads format ${toString readableVersion}. Run `specnix lock`, and update the flake's input `specnix` if it has one."
else if stale != [ ] then
  throw "derivations/plan.json is stale. Changed or missing since it was written: ${concatStringsSep ", " stale}. Run `specnix lock`, and `git add` any new file."
else
  plan
