# Copies paths of specnix's store into Nix's, and gives their names there.
map (input: builtins.path { inherit (input) name; path = /. + input.path; })
  (builtins.fromJSON (builtins.readFile ./inputs.json))
