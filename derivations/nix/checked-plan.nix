# The plan, unless something that it was made from has changed: never a stale build.
{ project, manifest }:
let
  inherit (builtins) attrNames concatStringsSep filter pathExists;

  readableVersion = 1;
  plan = builtins.fromJSON (builtins.readFile (project + "/derivations/plan.json"));

  inProject = path: project + "/${path}";

  fileChanged = path: sha256:
    !pathExists (inProject path) || builtins.hashFile "sha256" (inProject path) != sha256;

  # Nix has no function that hashes a folder, but equal hashes give equal store paths.
  folderChanged = path: sha256:
    !pathExists (inProject path)
    || builtins.path { name = "folder"; path = inProject path; } != (derivation {
      name = "folder";
      system = plan.platform;
      builder = "never-built";
      outputHashMode = "recursive";
      outputHashAlgo = "sha256";
      outputHash = sha256;
    }).outPath;

  changedIn = changed: hashes: filter (path: changed path hashes.${path}) (attrNames hashes);

  stale =
    changedIn fileChanged plan.inputs.files
    ++ changedIn folderChanged plan.inputs.folders
    ++ (if removeAttrs manifest [ "caches" "mirrors" "trust" ] != plan.inputs.manifest then [ "specnix.toml" ] else [ ]);
in
if plan.version != readableVersion then
  throw "derivations/plan.json has format ${toString plan.version}, and derivations/nix reads format ${toString readableVersion}. Run `specnix lock`, which writes both."
else if stale != [ ] then
  throw "derivations/plan.json is stale. Changed or missing since it was written: ${concatStringsSep ", " stale}. Run `specnix lock`, and `git add` any new file."
else
  plan
