# shellcheck shell=bash
# Unpacks a .conda in the tools root, to the same files as the engine's own unpacker.
set -euo pipefail
export PATH=/usr/bin
unzip -p /step/archive 'pkg-*.tar.zst' | zstd -dc | tar -x -C /out --no-same-permissions

# Replaces the prefix's placeholder, as specnix-fetch does. This Perl has no JSON module.
unzip -p /step/archive 'info-*.tar.zst' | zstd -dc >/build/info.tar
tar -tf /build/info.tar >/build/names
grep -qx info/paths.json /build/names || exit 0
tar -xOf /build/info.tar info/paths.json >/build/paths.json
cd /out
perl - <<'PERL'
use strict;
use Cwd 'realpath';
my $prefix = '/usr/local/cuda';
my $string = qr/"(?:[^"\\]++|\\.)*+"/;
sub slurp { open my $file, '<:raw', $_[0] or die "$_[0]: $!\n"; local $/; <$file> // '' }
sub text {
    my $text = substr $_[0], 1, -1;
    utf8::decode($text);
    $text =~ s/\\u(d[89ab]..)\\u(....)|\\u(....)|\\(.)/
        defined $4 ? $4 =~ tr{bfnrt}{\b\f\n\r\t}r
        : chr(defined $3 ? hex $3 : 0x10000 + (hex($1) - 0xd800 << 10) + hex($2) - 0xdc00)/gex;
    utf8::encode($text);
    $text;
}
for my $entry (slurp('/build/paths.json') =~ /\{((?:$string|[^"{}]++)*+)\}/g) {
    my %field = map { defined ? text($_) : '' } $entry =~ /($string)\s*:\s*($string)?/g;
    my ($path, $placeholder) = ("/out/$field{_path}", $field{prefix_placeholder});
    next unless length($placeholder) && -f $path && realpath($path) eq $path;
    my $bytes = slurp($path);
    if ($field{file_mode} eq 'binary') {
        die "the placeholder in $field{_path} is too short\n" if length($placeholder) < length($prefix);
        $bytes =~ s{(\Q$placeholder\E[^\0]*)}{my $old = $1; pack 'a' . length($old), $old =~ s/\Q$placeholder/$prefix/gr}ge;
    } else {
        $bytes =~ s/\Q$placeholder/$prefix/g;
    }
    # A new file, since a hard link to the old one has an entry of its own.
    my $mode = (stat $path)[2];
    unlink $path;
    open my $file, '>:raw', $path or die "$path: $!\n";
    chmod $mode, $file;
    print $file $bytes;
    close $file or die "$path: $!\n";
}
PERL
