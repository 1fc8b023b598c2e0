# The flake's outputs, from the plan. `specnix lock` writes this folder; edits to it are lost.
#
# `moreOutputs` gives packages, apps and shells that are no targets, such as specnix itself.
{ project, mirrors ? { }, isListed ? _: true, moreOutputs ? _: { } }:
let
  inherit (builtins) attrNames filter head length mapAttrs;

  manifest = import ./manifest.nix (project + "/specnix.toml");
  plan = import ./checked-plan.nix { inherit project manifest; };
  targets = removeAttrs plan.targets (filter (name: !isListed name) (attrNames plan.targets));

  # A project's only target is its default, whatever variants it has.
  written = attrNames manifest.targets or { };
  withDefault = all: (if length written == 1 then { default = all.${head written}; } else { }) // all;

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
      use = import ./use.nix { inherit manifest plan targets nodesWith; };
      more = moreOutputs { inherit project plan mirrors nodesWith; inherit (use) shellWith; };
      forPlatform = kind: all: { ${plan.platform} = more.${kind} or { } // withDefault all; };
    in
    mapAttrs forPlatform { packages = mapAttrs package targets; inherit (use) apps devShells; }
    // { checks.${plan.platform} = use.checks; };

  ownMirrors = manifest.mirrors or { } // mirrors;
in
outputs ownMirrors // {
  lib = {
    # The same outputs, downloaded by Nix itself: `withMirrors { debian = "…"; conda-forge = "…"; }`.
    withMirrors = mirrors: outputs (ownMirrors // mirrors);
    # The outputs of another project, whose flake has this one as an input.
    project = { src, mirrors ? { } }: import ./. { project = src; inherit mirrors; };
  };
}
