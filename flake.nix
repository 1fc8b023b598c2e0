{
  description = "specnix, and the packages that it builds from RPM specs";

  outputs = { self }: import ./derivations/nix {
    project = ./.;
    morePackages = import ./derivations/specnix;
  };
}
