{
  description = "specnix, and the packages that it builds from RPM specs";

  outputs = { self }: import ./derivations/nix {
    project = ./.;
    isListed = name: builtins.match "test-.*" name == null;
    moreOutputs = import ./derivations/specnix;
  };
}
