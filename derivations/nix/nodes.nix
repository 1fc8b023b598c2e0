# Each node of the plan as a derivation, a store path or, for a root, a list of layers.
# node.rs in specnix-plan says what each kind means.
{ project, plan, mirrors }:
let
  inherit (builtins) any attrValues concatStringsSep mapAttrs toFile;

  firstPrograms = import ./first-programs.nix;
  busybox = "${nodes.${plan.busybox}}/usr/bin/busybox";

  fixedOutput = mode: sha256: {
    outputHashMode = mode;
    outputHashAlgo = "sha256";
    outputHash = sha256;
  };

  folders = mapAttrs (_: node: import ./folder.nix { inherit project plan; } { inherit (node) name path sha256; }) plan.nodes;

  # Whether a node is made from a folder that has changed since the plan was written.
  isEdited = mapAttrs
    (id: node:
      if node.kind == "local" then node.folder && folders.${id}.isEdited
      else any (need: isEdited.${need})
        (node.layers or [ ] ++ attrValues node.inputs or { } ++ (if node ? root then [ node.root ] else [ ])))
    plan.nodes;

  # A step with a recorded result gets the path that specnix gives it, and Nix checks its bytes.
  step = id: attributes:
    derivation ({ inherit (plan.nodes.${id}) name; system = plan.platform; }
      // (if plan.results ? ${id} && !isEdited.${id} then fixedOutput "recursive" plan.results.${id} else { })
      // attributes);

  toolStep = id: variables: script:
    step id (variables // { builder = busybox; args = [ "sh" "-e" ./tool-step.sh script ]; });

  quote = text: "'${builtins.replaceStrings [ "'" ] [ "'\\''" ] text}'";

  rootStep = id: { root, inputs ? { }, env ? { }, ... }: script:
    let
      place = name: input:
        let how = if plan.nodes.${input}.kind == "text" then "copy_input" else "bind_input";
        in "${how} ${nodes.${input}} ${quote name}";
    in
    step id {
      builder = busybox;
      args = [ "sh" "-e" ./tool-step.sh ./root-step.sh ]
        ++ attrValues (mapAttrs (name: value: "${name}=${value}") env);
      inherit script;
      layers = concatStringsSep "\n" nodes.${root} + "\n";
      placeInputs = concatStringsSep "\n" (attrValues (mapAttrs place inputs));
      passAsFile = [ "layers" "placeInputs" ];
    };

  # This builds only when its path is absent, and then says how to get it.
  notFetched = node: mode: fix:
    derivation (fixedOutput mode node.sha256 // {
      inherit (node) name;
      system = plan.platform;
      builder = firstPrograms.fail;
      args = [ "${node.name} is not in the Nix store. Run `specnix fetch --nix TARGET` first, or ${fix}.\n" ];
      preferLocalBuild = true;
    });

  fetchUrl = node: url:
    derivation (fixedOutput "flat" node.sha256 // {
      inherit (node) name;
      inherit url;
      system = "builtin";
      builder = "builtin:fetchurl";
      preferLocalBuild = true;
      impureEnvVars = [ "http_proxy" "https_proxy" "all_proxy" "no_proxy" ];
    });

  # Nix's own downloader takes one address.
  firstMirror = repository:
    let
      addresses = mirrors.${repository};
      address = if builtins.isList addresses then builtins.head addresses else addresses;
    in
    builtins.head (builtins.match "(.*[^/])/*" address);

  # Some servers, S3 among them, read a bare + as a space.
  escape = builtins.replaceStrings [ "+" " " ] [ "%2B" "%20" ];

  # Nix has no function that hashes a folder, but equal hashes give equal store paths.
  gitTree = id: node:
    let
      fetched = builtins.path {
        inherit (node) name;
        path = builtins.fetchGit { inherit (node) url; rev = node.commit; submodules = true; allRefs = true; };
      };
      mended = toolStep id (fixedOutput "recursive" node.sha256 // { tree = fetched; }) ./plain-line-ends.sh;
    in
    if fetched == (notFetched node "recursive" "").outPath then fetched else mended;

  kinds = {
    download = _: node:
      if node ? url then fetchUrl node node.url
      else if mirrors ? ${node.repository} then fetchUrl node "${firstMirror node.repository}/${escape node.path}"
      else notFetched node "flat" "give `${node.repository}` a URL under [mirrors] in specnix.toml or through lib.withMirrors";

    # fetchGit runs during evaluation even when the tree is in the store, so it is asked for only
    # where Nix is meant to download.
    git = id: node:
      if mirrors == { } then notFetched node "recursive" "let Nix download, with [mirrors] in specnix.toml or lib.withMirrors"
      else gitTree id node;

    local = id: node:
      if node.folder then folders.${id}.files
      else builtins.path {
        inherit (node) name sha256;
        path = project + "/${node.path}";
        recursive = false;
      };

    # Never in a plan: a path that other Nix code has made.
    given = _: node: node.value;

    text = _: node: toFile node.name node.text;

    root = _: node: map (layer: nodes.${layer}) node.layers;

    unpack = id: node:
      if id == plan.busybox then
        step id {
          system = "builtin";
          builder = "builtin:unpack-channel";
          channelName = "usr";
          src = derivation {
            name = "busybox-data.tar.xz";
            system = plan.platform;
            builder = firstPrograms.copyDebData;
            args = [ nodes.${node.archive} (placeholder "out") ];
          };
        }
      else if node.format == "deb" then
        toolStep id { archive = nodes.${node.archive}; } ./unpack-deb.sh
      else
        rootStep id { root = plan.tools; inputs.archive = node.archive; }
          (if node.format == "conda" then ./unpack-conda.sh else ./unpack-whl.sh);

    run = id: node:
      let script = toFile "script" node.script;
      in
      if node ? root then rootStep id node script
      else toolStep id (node.env or { } // mapAttrs (_: input: nodes.${input}) node.inputs or { }) script;
  };

  nodes = mapAttrs (id: node: kinds.${node.kind} id node) plan.nodes;
in
nodes
