{
  description = "Packages built from RPM specs by specnix";

  outputs = { self }: import ./derivations/nix { project = ./.; };
}
