# A manifest's settings. specnix reads TOML 1.1 and Nix only 1.0, so the text is brought to that.
file:
let
  inherit (builtins) concatStringsSep filter foldl' fromTOML head isString match readFile
    replaceStrings split;

  text = replaceStrings [ "\r\n" ] [ "\n" ] (readFile file);
  byteOrderMark = builtins.fromJSON ''"\ufeff"'';
  token = concatStringsSep "|" [
    "\"\"\"(\"?\"?([^\"\\]|\\\\.))*\"{3,5}"
    "'{3}('?'?[^'])*'{3,5}"
    "\"([^\"\\\n]|\\\\.)*\""
    "'[^'\n]*'"
    "#[^\n]*"
    "[{},\n]"
    byteOrderMark
  ];
  pieces = map (it: if isString it then it else head it) (split "(${token})" text);

  # An inline table loses its line ends and its last comma, and a string its new escapes.
  add = { done, depth, comma }@state: piece:
    let write = more: change: { done = done + more; depth = depth + change; comma = ""; };
    in
    if builtins.substring 0 1 piece == "#" || piece == byteOrderMark then state
    else if depth > 0 && match "[ \t\n]*" piece != null then state
    else if depth > 0 && piece == "," then state // { comma = ","; }
    else if piece == "}" then write piece (-1)
    else if piece == "{" then write (comma + piece) 1
    else if builtins.substring 0 1 piece == "\"" then
      write (comma + replaceStrings [ "\\\\" "\\x" "\\e" ] [ "\\\\" "\\u00" "\\u001b" ] piece) 0
    else write (comma + piece) 0;
in
fromTOML (foldl' add { done = ""; depth = 0; comma = ""; } (filter (it: it != "") pieces)).done
