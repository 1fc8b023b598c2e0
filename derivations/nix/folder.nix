# A source folder as a store path: less .git and what git ignores, as specnix-fetch has it.
# A flake that is read with git holds neither, and one that is read by `path:` holds both.
{ project, plan }:
{ name, path, sha256 }:
let
  inherit (builtins) any attrNames concatLists concatStringsSep filter foldl' head isString
    match pathExists readDir readFile replaceStrings split stringLength substring;

  hasMatch = pattern: text: match pattern text != null;
  inProject = path: if path == "" then project else project + "/${path}";
  parentOf = path: let found = match "(.*)/[^/]*" path; in if found == null then "" else head found;
  quote = let signs = [ "\\" "." "+" "(" ")" "{" "}" "|" "^" "$" "*" "?" "[" ];
    in replaceStrings signs (map (it: "\\${it}") signs);

  wildcards = { "**/" = "(.*/)?"; "/**" = "/.*"; "/**/" = "/(.*/)?"; "*" = "[^/]*"; "?" = "[^/]"; };
  regexOf = glob: concatStringsSep "" (map
    (piece:
      let token = head piece;
      in
      if isString piece then quote piece
      else wildcards.${token} or (
        if hasMatch "\\\\." token then quote (substring 1 1 token)
        else replaceStrings [ "[!" ] [ "[^" ] token))
    (split "(/\\*\\*/|/\\*\\*$|^\\*\\*/|[*?]|\\\\.|\\[[^]]+])" glob));

  # The rules that hold in a folder, the strongest last.
  rulesIn = folder:
    let
      prefix = if folder == "" then "" else "${folder}/";
      file = inProject "${prefix}.gitignore";
      lines = if pathExists file then filter isString (split " *\r?\n" (readFile file + "\n")) else [ ];
      rule = line:
        let
          parts = match "(!?)(/?)(.*[^/])(/?)" line;
          part = builtins.elemAt parts;
          isAnchored = part 1 != "" || hasMatch ".*/.*" (part 2);
        in
        if parts == null || hasMatch "#.*" line then [ ] else [{
          ignores = part 0 == "";
          onlyFolders = part 3 != "";
          regex = quote prefix + (if isAnchored then "" else "(.*/)?") + regexOf (part 2);
        }];
    in
    concatLists (map rule lines);
  rulesDownTo = folder: (if folder == "" then [ ] else rulesDownTo (parentOf folder)) ++ rulesIn folder;

  forced = builtins.listToAttrs (map (name: { inherit name; value = true; }) plan.inputs.forced or [ ]);

  byProducts = builtins.fromTOML (readFile ./by-products.toml);
  isByProduct = path: type:
    let
      isAmong = any (pattern: hasMatch pattern path);
      holds = name: (readDir (inProject path)) ? ${name};
    in
    isAmong byProducts.paths
    || type == "symlink" && isAmong byProducts.links
    || type == "directory" && any holds byProducts.folders-with && !holds byProducts.unless-with;

  isProject = path == ".";
  start = if isProject then "" else path;

  # All that is taken below a folder. In one that is itself ignored, only what is forced.
  takenIn = folder: rules: isIgnored:
    let
      entries = readDir (inProject folder);
      take = name:
        let
          path = if folder == "" then name else "${folder}/${name}";
          isFolder = entries.${name} == "directory";
          applies = rule: (isFolder || !rule.onlyFolders) && hasMatch rule.regex path;
          ignored = isIgnored || foldl' (before: rule: if applies rule then rule.ignores else before) false rules;
          below = takenIn path (rules ++ rulesIn path) ignored;
        in
        if name == ".git" || isProject && isByProduct path entries.${name} || ignored && !forced ? ${path} then [ ]
        else if !isFolder || readDir (inProject path) == { } then [ path ]
        else if below == [ ] then [ ]
        else [ path ] ++ below;
    in
    concatLists (map take (attrNames entries));

  top = toString (inProject start);
  taken = builtins.listToAttrs
    (map (name: { name = "/${name}"; value = true; }) (takenIn start (rulesDownTo start) false));
  fromProject = file:
    (if isProject then "" else "/${path}") + builtins.unsafeDiscardStringContext (substring (stringLength top) (-1) file);
  whole = builtins.path { inherit name; path = inProject start; };
  picked = builtins.path { inherit name; path = inProject start; filter = file: _: taken ? ${fromProject file}; };

  # Nix has no function that hashes a folder, but equal hashes give equal store paths.
  planned = (derivation {
    inherit name;
    system = plan.platform;
    builder = "never-built";
    outputHashMode = "recursive";
    outputHashAlgo = "sha256";
    outputHash = sha256;
  }).outPath;
in
# The rules come first, so that ignored files enter no further store path.
if picked == planned then { files = picked; isEdited = false; }
else if !isProject && whole == planned then { files = whole; isEdited = false; }
else { files = picked; isEdited = true; }
