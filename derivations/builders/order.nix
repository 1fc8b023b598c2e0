# One sandbox run on a remote builder. specnix itself is the program at that end.
{ description }:
let
  order = builtins.fromJSON (builtins.readFile (/. + description));
in
derivation {
  inherit (order) name system;
  builder = builtins.head order.command;
  args = builtins.tail order.command
    ++ [ (builtins.path { name = "${order.name}-archive"; path = /. + order.archive; }) ];
  inputs = map builtins.storePath order.inputs;
  # A root may have more layers than a variable can name.
  passAsFile = [ "inputs" ];
  allowSubstitutes = false;
}
