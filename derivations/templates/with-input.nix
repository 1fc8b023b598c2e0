{
  description = "Packages built by specnix";

  inputs.specnix = @INPUT@;

  outputs = { specnix, ... }: specnix.lib.project { src = ./.; };
}
