# Two tiny x86-64 Linux programs, spelled out so that a build needs no /bin/sh, no nixpkgs and no
# binary file in git. Nix cannot write a file that holds zero bytes or is executable, but its
# `unpack-channel` builder unpacks a tar archive given as base64 text, which can be both.
#
# Their source is first-programs.s in specnix's repository, where a test compares the two.
let
  inherit (builtins) concatLists concatStringsSep elemAt filter foldl' genList isString length
    substring;

  mod = a: b: a - a / b * b;
  zeros = genList (_: 0);
  padTo = size: bytes: bytes ++ zeros (size - length bytes);
  digits = base: count: n: if count == 0 then [ ] else [ (mod n base) ] ++ digits base (count - 1) (n / base);
  littleEndian = digits 256;
  reverse = foldl' (reversed: item: [ item ] ++ reversed) [ ];
  octalField = width: n: map (digit: 48 + digit) (reverse (digits 8 (width - 1) n)) ++ [ 0 ];

  fromHex = lines:
    let words = filter isString (builtins.split " " (concatStringsSep " " lines));
    in map (word: (builtins.fromTOML "byte = 0x${word}").byte) words;

  # One readable, executable segment that maps the whole file; the code follows the two headers.
  elf = code:
    let
      base = 4194304;
      headers = 64 + 56;
      size = headers + length code;
    in
    concatLists [
      (padTo 16 (fromHex [ "7f 45 4c 46 02 01 01" ])) # 64 bits, little-endian
      (fromHex [ "02 00 3e 00 01 00 00 00" ]) # a program for x86-64
      (littleEndian 8 (base + headers)) # entry
      (padTo 20 [ 64 ]) # where the segment table is; no sections, no flags
      (padTo 12 [ 64 0 56 0 1 0 ]) # header sizes; one segment
      (padTo 16 [ 1 0 0 0 5 ]) # load it from offset 0
      (concatLists (map (littleEndian 8) [ base base size size 4096 ]))
      code
    ];

  tar = content:
    let
      header = checksum: padTo 512 (concatLists [
        (padTo 100 [ 120 ]) # named "x"
        (concatLists (map (octalField 8) [ 493 0 0 ])) # mode 755, owner, group
        (concatLists (map (octalField 12) [ (length content) 0 ])) # size, time
        checksum
        (padTo 101 [ 48 ]) # a plain file
        (fromHex [ "75 73 74 61 72 00 30 30" ]) # "ustar", version "00"
      ]);
      checksum = foldl' builtins.add 0 (header (genList (_: 32) 8));
    in
    # Six blocks: room for the end marker, and a length that base64 need not pad.
    padTo 3072 (header (octalField 7 checksum ++ [ 32 ]) ++ content);

  base64Lines = bytes:
    let
      alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
      group = at:
        let n = foldl' (sum: i: sum * 256 + elemAt bytes (at + i)) 0 [ 0 1 2 ];
        in concatStringsSep "" (map (digit: substring digit 1 alphabet) (reverse (digits 64 4 n)));
      line = at: concatStringsSep "" (genList (i: group (at + 3 * i)) 16) + "\n";
    in
    concatStringsSep "" (genList (i: line (48 * i)) (length bytes / 48));

  program = name: code:
    let
      unpacked = derivation {
        inherit name;
        system = "builtin";
        builder = "builtin:unpack-channel";
        channelName = name;
        src = builtins.toFile "${name}.b64" "begin-base64 644 x\n${base64Lines (tar (elf (fromHex code)))}====\n";
        preferLocalBuild = true;
      };
    in
    "${unpacked}/${name}";
in
{
  # `copy-deb-data DEB OUT` copies a package's last member, its data.tar.xz.
  copyDebData = program "copy-deb-data" [
    "58 58 5f 31 f6 6a 02 58 0f 05 89 c3" # in = open(argv[1], O_RDONLY)
    "5f be 41 00 00 00 ba a4 01 00 00 6a 02 58 0f 05 89 c5" # out = open(argv[2], O_WRONLY | O_CREAT, 0644)
    "89 df 48 89 e6 6a 0a 5a 6a 78 41 5a 6a 11 58 0f 05" # pread(in, text, 10, 120): control.tar.xz's size
    "31 c9 31 c0 ac 2c 30 72 07 6b c9 0a 01 c1 eb f2" # size = the decimal number in text
    "81 c1 c0 00 00 00 51" # offset = size + 192, which is all of the headers
    "89 ef 89 de 48 89 e2 41 ba 00 f0 ff 7f 6a 28 58 0f 05" # sent = sendfile(out, in, &offset, 2 GiB)
    "31 ff 48 85 c0 40 0f 9e c7 6a 3c 58 0f 05" # exit(sent <= 0)
  ];

  # `fail MESSAGE` prints the message and exits with 1.
  fail = program "fail" [
    "58 58 5e 31 d2 80 3c 16 00 74 04 ff c2 eb f6" # length = strlen(argv[1])
    "6a 02 5f 6a 01 58 0f 05" # write(2, argv[1], length)
    "6a 01 5f 6a 3c 58 0f 05" # exit(1)
  ];
}
