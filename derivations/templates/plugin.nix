{
  description = "The part of specnix's flake that other projects use";

  outputs = _: { lib = { inherit ((import ./derivations/nix { project = ./.; }).lib) project; }; };
}
