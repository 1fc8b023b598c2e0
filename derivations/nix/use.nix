# The flake's apps, devShells and checks: each target in the roots of `specnix run` and `shell`.
{ manifest, plan, targets, nodesWith }:
let
  inherit (builtins) attrNames attrValues concatStringsSep elemAt filter genList head length
    listToAttrs mapAttrs readFile splitVersion tail;

  host = builtins.fromTOML (readFile ./host.toml);
  nodes = nodesWith { };
  busybox = "${nodes.${plan.busybox}}/usr/bin/busybox";
  words = concatStringsSep " ";
  exports = variables: words (attrValues (mapAttrs (name: value: "${name}='${value}'") variables));

  layersOf = root:
    let others = plan.nodes.${root.root}.layers;
    in [ (head others) ] ++ root.payloads ++ tail others;

  tool = name: script: variables: derivation (variables // {
    inherit name;
    system = plan.platform;
    builder = busybox;
    args = [ "sh" "-e" ./tool-step.sh script ];
  });

  pathsOf = map (id: nodes.${id});

  # Given no command, it runs the only program of `payloads`.
  launcher = name: root: payloads: "${tool name ./launcher.sh {
    script = ./enter.sh;
    layers = pathsOf (layersOf root);
    payloads = pathsOf payloads;
    passAsFile = [ "settings" ];
    settings = ''
      ${exports {
        _host_paths = words (host.folders ++ host.files);
        _dropped_variables = words host.dropped-variables;
        _driver_libraries = words host.driver.libraries;
        _driver_programs = words host.driver.programs;
        _driver_folders = concatStringsSep ":" host.driver.folders;
        _oldest_driver = toString (host.oldest-driver.${head (splitVersion root.cuda or "none")} or 0);
      }}
      set_variables() { export SHELL=/bin/bash ${exports root.env}; }
    '';
  }}/bin/enter";

  app = name: target: {
    type = "app";
    program = launcher "run-${name}" target.run-time (attrValues target.payloads);
    meta.description = target.description;
  };

  # `nix develop` learns the environment by running the builder, which must be a bash.
  shellWith = name: target: shellHook: derivation {
    name = "${name}-shell";
    system = plan.platform;
    builder = "${tool "bash" ./bash.sh { layers = nodes.${target.run-time.root}; }}/bin/bash";
    args = [ "-c" "echo \"$shellHook\" >$out" ];
    outputs = [ "out" ];
    inherit shellHook;
  };

  # `nix develop --command` ends its script with `exec COMMAND`, which this leads into the root.
  devShell = name: target: shellWith name target ''
    exec() { builtin exec ${launcher "shell-${name}" target.develop [ ]} "$@"; }
    if [[ $- == *i* ]]; then PS1='[${name}] \w \$ ' exec bash --norc; fi
  '';

  check = name: target:
    let
      root = target.run-time;
      payload = index: { name = "payloads/${toString index}"; value = elemAt root.payloads index; };
    in
    (nodesWith {
      "@root" = { kind = "root"; layers = layersOf root; };
      "@check" = {
        kind = "run";
        name = "${name}-loads";
        root = "@root";
        inputs = listToAttrs (genList payload (length root.payloads));
        env = root.env // { from_driver = "@(${concatStringsSep "|" host.driver.libraries})"; };
        script = readFile ./loads.sh;
      };
    })."@check";

  # As for `specnix lock --results`: some targets take days to build.
  marked = filter (name: manifest.targets.${name}.record or false) (attrNames manifest.targets or { });
  checked = if marked == [ ] then attrNames targets else marked;
in
{
  inherit shellWith;
  apps = mapAttrs app targets;
  devShells = mapAttrs devShell targets;
  checks = listToAttrs (map (name: { inherit name; value = check name targets.${name}; }) checked);
}
