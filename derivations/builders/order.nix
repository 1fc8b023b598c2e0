# One sandbox run on a remote builder. src/build/builders/errand.rs is the program at that end.
{ description }:
let
  order = builtins.fromJSON (builtins.readFile (/. + description));
in
derivation {
  inherit (order) name system;
  builder = builtins.head order.command;
  args = builtins.tail order.command
    ++ [ (builtins.path { name = "${order.name}-parcel"; path = /. + order.parcel; }) ];
  inputs = map builtins.storePath order.inputs;
  # A root may have more layers than a variable can name.
  passAsFile = [ "inputs" ];
  allowSubstitutes = false;
}
