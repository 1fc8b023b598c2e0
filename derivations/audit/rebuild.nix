# The steps that `specnix audit --with-nix` has Nix run. It writes this beside their plan.
{ project }:
let
  plan = builtins.fromJSON (builtins.readFile ./plan.json);
  nodes = import ./derivations/nix/nodes.nix { inherit plan; project = /. + project; mirrors = { }; };
in
map (id: nodes.${id}) plan.audited
