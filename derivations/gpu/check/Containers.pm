# Finds the GPU images in objects, archives, libraries, programs and bare containers.
#
# specnix-gpu reads the same formats for `specnix diff`. This reader exists because stock Nix has no
# specnix program. It needs only perl-base, zstd and gzip, which every root has.
package Containers;
use strict;
use warnings;

my $ELF = "\x7fELF";
my $FATBIN = "\x50\xed\x55\xba";
my $BUNDLE = '__CLANG_OFFLOAD_BUNDLE__';
my $PACKED_BUNDLE = 'CCOB';
my $OFFLOAD_BINARY = "\x10\xff\x10\xad";
my ($EM_CUDA, $EM_AMDGPU, $SHT_NOBITS) = (190, 224, 8);
my $JOINED = 0x100;
my $LARGEST_IMAGE = 1 << 30;

# AMD's processors, by the low byte of a code object's flags.
our %processors;

# A reader is a function that gives LENGTH bytes from OFFSET, so that no large file is read whole.
sub reader_of_bytes {
    my ($bytes) = @_;
    return sub {
        die "a part runs past the end\n" if $_[0] + $_[1] > length $$bytes;
        return substr $$bytes, $_[0], $_[1];
    };
}

# Also returns the file's size.
sub reader_of_file {
    open my $file, '<:raw', $_[0] or die "$!\n";
    my $size = -s $file || 0;
    my $read = sub {
        my $bytes = '';
        seek $file, $_[0], 0 and defined read $file, $bytes, $_[1] or die "$!\n";
        return $bytes;
    };
    return (part($read, 0, $size), $size);
}

sub part {
    my ($read, $start, $size) = @_;
    return sub {
        die "a part runs past the end\n" if $_[0] + $_[1] > $size;
        return $read->($start + $_[0], $_[1]);
    };
}

sub start_of {
    my ($read, $size, $most) = @_;
    return $read->(0, $size < $most ? $size : $most);
}

# Only 64-bit, little-endian files can hold GPU code.
sub machine_of {
    my $start = start_of(@_, 20);
    return $start =~ /^$ELF\x02\x01.{14}/s ? unpack('x18 v', $start) : 0;
}

sub sections {
    my ($read) = @_;
    my ($table, $count, $names) = unpack 'x40 Q< x12 v v', $read->(0, 64);
    return () unless $table;
    my ($many, $far) = unpack 'x32 Q< V', $read->($table, 64);
    ($count, $names) = ($count || $many, $names == 0xffff ? $far : $names);
    my @sections;
    for my $header (unpack '(a64)*', $read->($table, 64 * $count)) {
        my %section;
        @section{qw(name type flags address offset size link)} = unpack 'V V Q< Q< Q< Q< V', $header;
        $section{size} = 0 if $section{type} == $SHT_NOBITS;
        push @sections, \%section;
    }
    die "its section names are missing\n" if $names >= @sections;
    my $text = $read->(@{ $sections[$names] }{qw(offset size)});
    $_->{name} = unpack "x$_->{name} Z*", $text for @sections;
    return @sections;
}

# Calls VISIT with each image: its `arch`, its `form` (machine, ptx or unlinked), a function that
# gives its `contents`, and whether it is `bare`, a file by itself. VISIT returns true to stop.
# Returns whether the file is of a kind that can hold GPU code.
sub each_image {
    my ($path, $visit) = @_;
    my ($read, $size) = reader_of_file($path);
    my $search = kind_of($read, $size) or return 0;
    $search->($read, $size, $visit);
    return 1;
}

# The function that searches such a file, if it can hold GPU code.
sub kind_of {
    my ($start, $machine) = (start_of(@_, 32), machine_of(@_));
    return $machine == $EM_CUDA || $machine == $EM_AMDGPU ? \&in_bare_image
        : $machine                                  ? \&in_object
        : $start =~ /^!<arch>\n/                    ? \&in_archive
        : $start =~ /^$FATBIN/                      ? \&in_fatbins
        : $start =~ /^($BUNDLE|$PACKED_BUNDLE.\0)/s ? \&in_bundles
        :                                             undef;
}

sub in_bare_image {
    my ($read, $size, $visit) = @_;
    return $visit->({ arch => arch_of($read), form => 'machine', contents => sub { $read->(0, $size) }, bare => 1 });
}

sub in_archive {
    my ($read, $size, $visit) = @_;
    for (my $at = 8; $at + 60 <= $size;) {
        my ($length) = $read->($at + 48, 10) =~ /^(\d+)/ or die "its archive structure is damaged\n";
        my $member = part($read, $at + 60, $length);
        return 1 if machine_of($member, $length) && in_object($member, $length, $visit);
        $at += 60 + $length + $length % 2;
    }
    return 0;
}

sub in_object {
    my ($read, undef, $visit) = @_;
    for my $section (grep { $_->{size} } sections($read)) {
        my ($name, $size) = @$section{qw(name size)};
        my $data = part($read, $section->{offset}, $size);
        return 1 if $name =~ /^(\.nv_fatbin|__nv_relfatbin)$/ && in_fatbins($data, $size, $visit);
        return 1 if $name eq '.hip_fatbin' && in_bundles($data, $size, $visit);
        return 1 if $name eq '.llvm.offloading' && in_offload_binaries($data, $size, $visit);
        return 1 if $name =~ /^$BUNDLE(.*)/ && in_entry("$1", $data, $size, $visit);
    }
    return 0;
}

# The linker puts the units' containers one after another, with zeros for alignment.
sub after_padding {
    my ($read, $size, $at) = @_;
    while ($at < $size) {
        start_of(part($read, $at, $size - $at), $size - $at, 4096) =~ /^\0*/;
        last unless $+[0];
        $at += $+[0];
    }
    return $at;
}

sub in_fatbins {
    my ($read, $size, $visit) = @_;
    for (my $at = 0; ($at = after_padding($read, $size, $at)) < $size;) {
        my ($magic, $header, $body) = unpack 'a4 x2 v Q<', $read->($at, 16);
        die "a fat binary's header is damaged\n" if $magic ne $FATBIN || $header < 16;
        $at += $header;
        for (my $end = $at + $body; $at < $end;) {
            my ($kind, $skip, $stored, $packed, $flags, $unpacked) = unpack 'v x2 V Q< V x20 Q< x8 Q<', $read->($at, 64);
            die "an image's header is damaged\n" if $skip < 64;
            my ($header, $payload) = (part($read, $at, $skip), part($read, $at + $skip, $stored));
            my $contents = sub {
                return $payload->(0, $stored) unless $flags & 0xa000;
                return unpacked($flags & 0x2000 ? 'lz4' : 'zstd', $payload->(0, $packed), $unpacked);
            };
            return 1 if $kind == $JOINED ? in_joined($header, $contents, $visit) : $visit->(image($header->(0, 64), $contents));
            $at += $skip + $stored;
        }
    }
    return 0;
}

sub image {
    my ($header, $contents) = @_;
    my ($kind, $number, $flags) = unpack 'v x26 V x8 Q<', $header;
    my $suffix = $flags & 0x10_0000 ? 'a' : $flags & 0x20_0000 ? 'f' : '';
    my $form = $kind == 1 ? 'ptx' : $kind == 2 ? 'machine' : 'unlinked';
    return { arch => "sm_$number$suffix", form => $form, contents => $contents };
}

# `nvcc --concat` compresses images together. Their headers follow that of the whole.
sub in_joined {
    my ($read, $contents, $visit) = @_;
    my ($count, $at, $whole) = (unpack('V', $read->(64, 4)), 72);
    while ($count--) {
        my $header = $read->($at, 64);
        my ($start, $size, $options, @name) = unpack 'x4 V Q< x4 V x8 V2', $header;
        return 1 if $visit->(image($header, sub { reader_of_bytes(\($whole //= $contents->()))->($start, $size) }));
        my $end = 64;
        for my $text (\@name, $options ? [ unpack 'V2', $read->($at + $options, 8) ] : ()) {
            $end = $text->[0] + $text->[1] + 1 if $text->[0] && $text->[0] + $text->[1] >= $end;
        }
        $at += $end + 7 & ~7;
    }
    return 0;
}

# The objects of clang's new driver hold each arch's bitcode behind a table of strings.
sub in_offload_binaries {
    my ($read, $size, $visit) = @_;
    for (my $at = 0; ($at = after_padding($read, $size, $at)) < $size;) {
        my ($magic, $version, $length, $entries, $count) = unpack 'a4 V Q<3', $read->($at, 32);
        die "an offload binary's header is damaged\n" if $magic ne $OFFLOAD_BINARY || $length < 32;
        my $binary = part($read, $at, $length);
        my $text = sub { unpack 'Z*', start_of(part($binary, $_[0], $length - $_[0]), $length - $_[0], 64) };
        # The first version has one entry, and gives its size in the count's place.
        for (my $left = $version == 1 ? 1 : $count; $left--; $entries += 40) {
            my ($table, $strings) = unpack 'x8 Q<2', $binary->($entries, 40);
            my $width = $version == 1 ? 16 : 24;
            my %string = map { $text->($_) } map { unpack 'Q<2' } unpack "(a$width)*", $binary->($table, $width * $strings);
            return 1 if ($string{arch} // '') =~ /^gfx/ && $visit->({ arch => $string{arch}, form => 'unlinked' });
        }
        $at += $length;
    }
    return 0;
}

sub in_bundles {
    my ($read, $size, $visit) = @_;
    for (my $at = 0; ($at = after_padding($read, $size, $at)) < $size;) {
        my $bundle = part($read, $at, $size - $at);
        if ($bundle->(0, 4) eq $PACKED_BUNDLE) {
            my ($plain, $taken) = unpacked_bundle($bundle, $size - $at);
            return 1 if in_bundles(reader_of_bytes(\$plain), length $plain, $visit);
            $at += $taken;
            next;
        }
        my ($magic, $count) = unpack 'a24 Q<', $bundle->(0, 32);
        die "a bundle's header is damaged\n" if $magic ne $BUNDLE;
        my ($entry, $end) = (32, 0);
        while ($count--) {
            my ($start, $length, $name_length) = unpack 'Q<3', $bundle->($entry, 24);
            my $name = $bundle->($entry + 24, $name_length);
            return 1 if in_entry($name, part($bundle, $start, $length), $length, $visit);
            $entry += 24 + $name_length;
            $end = $start + $length if $start + $length > $end;
        }
        $at += $end > $entry ? $end : $entry;
    }
    return 0;
}

# The name, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`, may end before the architecture.
sub in_entry {
    my ($name, $read, $size, $visit) = @_;
    return 0 unless $name =~ /-amdgcn-/;
    my $is_compiled = machine_of($read, $size) == $EM_AMDGPU;
    my ($processor, @features) = split /:/, $name =~ /(gfx.*)/ ? $1 : $is_compiled ? arch_of($read) : return 0;
    return $visit->({
        arch => join(':', $processor, sort @features),
        form => $is_compiled ? 'machine' : 'unlinked',
        contents => sub { $read->(0, $size) },
    });
}

# Returns the plain bundle, and how many bytes the packed one takes.
sub unpacked_bundle {
    my ($read, $left) = @_;
    my ($version, $method) = unpack 'x4 v v', $read->(0, 8);
    my ($header, $total, $size) =
          $version == 1 ? (20, undef, unpack 'V', $read->(8, 4))
        : $version == 2 ? (24, unpack 'V2', $read->(8, 8))
        : $version == 3 ? (32, unpack 'Q<2', $read->(8, 16))
        : die "a compressed bundle has format version $version, and specnix reads 1 to 3\n";
    # The first version does not state its size, so it runs up to the next bundle.
    $total //= $read->(1, $left - 1) =~ /$PACKED_BUNDLE\x01\0|$BUNDLE(?=[\x01-\xff]\0{7})(?<=\0.{24})/s ? 1 + $-[0] : $left;
    die "a bundle's header is damaged\n" if $total < $header;
    return (unpacked($method ? 'zstd' : 'zlib', $read->($header, $total - $header), $size), $total);
}

sub unpacked {
    my ($method, $packed, $size) = @_;
    die "an image unpacks to $size bytes, and the limit is $LARGEST_IMAGE\n" if $size > $LARGEST_IMAGE;
    my $plain =
          $method eq 'lz4'  ? lz4_block($packed, $size)
        : $method eq 'zstd' ? piped('zstd -dc --long=31', $packed, $size)
        : piped('gzip -dc', "\x1f\x8b\x08\0\0\0\0\0\0\0" . substr($packed, 2) . "\0" x 8, $size);
    die "a compressed image is damaged\n" if length $plain != $size;
    return $plain;
}

# Both programs object to what follows the stream, so the size tells success and the status does not.
sub piped {
    my ($command, $input, $size) = @_;
    open my $file, '>:raw', 'packed' or die "$!\n";
    print {$file} $input and close $file or die "$!\n";
    open my $output, '-|:raw', "$command <packed 2>/dev/null" or die "$!\n";
    defined read $output, my $plain, $size + 1 or die "$!\n";
    return $plain;
}

sub lz4_block {
    my ($packed, $size) = @_;
    my ($plain, $at) = ('', 0);
    my $extended = sub {
        my ($length, $more) = (15, 255);
        $length += $more = vec $packed, $at++, 8 while $more == 255;
        return $length;
    };
    while ($at < length $packed && length $plain <= $size) {
        my $token = vec $packed, $at++, 8;
        my $literals = $token >> 4 == 15 ? $extended->() : $token >> 4;
        last if $at + $literals > length $packed;
        $plain .= substr $packed, $at, $literals;
        last if ($at += $literals + 2) > length $packed;
        my $back = unpack 'v', substr $packed, $at - 2, 2;
        my $length = 4 + (($token & 15) == 15 ? $extended->() : $token & 15);
        last if !$back || $back > length $plain;
        $plain .= $length <= $back
            ? substr $plain, -$back, $length
            : substr substr($plain, -$back) x ($length / $back + 1), 0, $length;
    }
    return $plain;
}

# The records of a cubin's `.nv.info` or `.nv.compat` section, each as its attribute and its value.
sub records {
    my ($data) = @_;
    my @records;
    for (my $at = 0; $at + 4 <= length $data; $at += 4) {
        my ($format, $attribute, $value) = unpack "x$at C C v", $data;
        ($value, $at) = (substr($data, $at + 4, $value), $at + $value) if $format == 4;
        push @records, [$attribute, $value];
    }
    return @records;
}

# The architecture that a cubin or a code object states of itself.
sub arch_of {
    my ($read) = @_;
    my ($version, $machine, $low, $next) = unpack 'x8 C x9 v x28 C C', $read->(0, 64);
    if ($machine == $EM_CUDA) {
        return "sm_$low" . ($next & 8 ? 'a' : '') if $version < 8;
        # Since CUDA 13, a record marks sm_90a and its kin, and no flag does.
        my @notes = map { records($read->(@$_{qw(offset size)})) } grep { $_->{name} eq '.nv.compat' } sections($read);
        return "sm_$next" . ($low & 8 || grep({ $_->[0] == 9 && $_->[1] & 0xff } @notes) ? 'a' : '');
    }
    my $arch = $processors{$low} // die "its code is for a GPU that specnix does not know (number $low)\n";
    for ([sramecc => $next >> 2], [xnack => $next]) {
        my ($feature, $bits) = @$_;
        $arch .= ":$feature" . ($bits & 1 ? '+' : '-') if $version >= 2 && $bits & 2;
    }
    return $arch;
}

1;
