# The derivations that `specnix audit --with-nix` has Nix run. It writes this beside their plan.
let
  plan = builtins.fromJSON (builtins.readFile ./plan.json);
  nodes = import ./derivations/nix/nodes.nix { inherit plan; project = /. + plan.project; mirrors = { }; };
in
map (id: nodes.${id}.drvPath) plan.audited
