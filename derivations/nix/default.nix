# The flake's outputs, from the plan. `specnix lock` writes this folder; edits to it are lost.
#
# `morePackages` gives packages that are no targets, such as specnix itself.
{ project, morePackages ? _: { } }:
let
  inherit (builtins) mapAttrs;

  withPlainLineEnds = builtins.replaceStrings [ "\r\n" ] [ "\n" ];
  manifest = builtins.fromTOML (withPlainLineEnds (builtins.readFile (project + "/specnix.toml")));
  plan = import ./checked-plan.nix { inherit project manifest; };

  outputs = mirrors:
    let
      # The plan's nodes and these others, which may build on them.
      nodesWith = others: import ./nodes.nix {
        inherit project mirrors;
        plan = plan // { nodes = plan.nodes // others; };
      };
      nodes = nodesWith { };
      package = _: target:
        nodes.${target.view} // {
          payloads = mapAttrs (_: id: nodes.${id}) target.payloads;
          meta.description = target.description;
        };
    in
    import ./use.nix { inherit manifest plan nodesWith; } // {
      packages.${plan.platform} =
        morePackages { inherit project plan mirrors nodesWith; } // mapAttrs package plan.targets;
    };

  ownMirrors = manifest.mirrors or { };
in
outputs ownMirrors // {
  # The same outputs, downloaded by Nix itself: `withMirrors { debian = "…"; conda-forge = "…"; }`.
  lib.withMirrors = mirrors: outputs (ownMirrors // mirrors);
}
