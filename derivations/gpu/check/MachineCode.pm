# Tells working machine code from a stub.
#
# A kernel whose body is compiled out for an architecture is still emitted: it ends at once, or
# prints a message and traps. What sets it apart is that it never touches global memory.
package MachineCode;
use strict;
use warnings;
use Containers;
use DebugPtx;

# The instructions that read or write global memory, as nvdisasm and llvm-objdump show them. Loads
# are listed too, so that a kernel which stores in some way unknown here still counts as real.
# `bits` unpacks the part of each instruction that a mask applies to.
my %MAXWELL = (
    bits => '(x8 (x6 v)3)*',    # Every fourth word holds scheduling hints.
    masks => {
        0xe000 => { LD => 0x8000, ST => 0xa000 },
        0xff00 => { ATOM => 0xed00 },
        0xffe0 => { SUST => 0xeb20 },
        0xfff8 => { LDG => 0xeed0, STG => 0xeed8, ATOM_CAS => 0xeef0, RED => 0xebf8 },
    },
    stride => 32,
);
my %VOLTA = (
    bits => '(v x14)*',
    masks => {
        0x1ff => {
            LD => 0x180, LDG => 0x181, ST => 0x185, STG => 0x186, ATOM => 0x18a, RED => 0x18e,
            SUST => 0x19d, REDG => 0x1a6, ATOMG => 0x1a8, ATOMG_CAS => 0x1a9, LDGSTS => 0x1ae,
            UTMALDG => 0x1b4, UTMASTG => 0x1b5,
        },
    },
    stride => 16,
);
# AMD's instructions take one or more words, and the top bits of the first give their encoding. Every
# word is tried, so a constant can pass for an instruction; that can only make a stub count as real.
my %GFX6 = (
    bits => '(x3 C)*',
    masks => { 0xfc => { FLAT => 0xdc, MUBUF => 0xe0, MTBUF => 0xe8, MIMG => 0xf0 } },
    stride => 4,
);
my %GFX12 = (
    bits => '(x3 C)*',
    masks => { 0xff => { VFLAT => 0xec, VGLOBAL => 0xee }, 0xfc => { VBUFFER => 0xc4, VIMAGE => 0xd0 } },
    stride => 4,
);

my $POINTER_BYTES = 8;

sub touches_memory {
    my ($family, $code) = @_;
    my $whole = length($code) - length($code) % $family->{stride};
    my %seen = map { $_ => 1 } unpack $family->{bits}, substr $code, 0, $whole;
    for my $mask (keys %{ $family->{masks} }) {
        my %is_listed = map { $_ => 1 } values %{ $family->{masks}{$mask} };
        return 1 if grep { $is_listed{ (0 + $_) & $mask } } keys %seen;
    }
    return 0;
}

# What an image's functions amount to:
#   empty   it has none
#   inert   none touches global memory, and no kernel is given a pointer by which it could
#   stub    none touches it, though some kernel is given one
#   real    some function does
sub classify {
    my ($arch, $elf) = @_;
    my $read = Containers::reader_of_bytes(\$elf);
    my @sections = Containers::sections($read);
    my $data = sub { $read->(@{ $_[0] }{qw(offset size)}) };
    return $arch =~ /^sm_(\d+)/ ? of_cubin($1, $data, @sections) : of_code_object($arch, $data, @sections);
}

sub of_cubin {
    my ($number, $data, @sections) = @_;
    my ($EXECUTABLE, $PARAMETER) = (4, 0x17);
    my @code = grep { $_->{flags} & $EXECUTABLE } @sections or return 'empty';
    # Kepler's instructions are not listed.
    return 'inert' if $number < 50;
    my $family = $number < 70 ? \%MAXWELL : \%VOLTA;
    for my $section (@code) {
        next unless touches_memory($family, $data->($section));
        # With -G the stack is reached by the same instructions, so the PTX beside them decides.
        my $ptx = join "\n", map { $data->($_) } grep { $_->{name} =~ /^\.nv_debug_ptx_txt/ } @sections;
        return 'real' if $ptx !~ /\.target [^\0\n]*debug/ || DebugPtx::touches_global_memory($ptx);
        last;
    }
    my @records = map { Containers::records($data->($_)) } grep { $_->{name} =~ /^\.nv\.info\./ } @sections;
    my @sizes = map { unpack('x8 V', $_->[1]) >> 18 } grep { $_->[0] == $PARAMETER } @records;
    return grep({ $_ >= $POINTER_BYTES } @sizes) ? 'stub' : 'inert';
}

sub of_code_object {
    my ($arch, $data, @sections) = @_;
    my ($SYMTAB, $DYNSYM, $FUNCTION, $BARE_END) = (2, 11, 2, 4);
    my ($table) = map { my $type = $_; grep { $_->{type} == $type } @sections } $SYMTAB, $DYNSYM or return 'empty';
    my ($names, %data, %functions, %argument_bytes) = $data->($sections[ $table->{link} ]);
    for my $symbol (unpack '(a24)*', $data->($table)) {
        my ($name, $info, $index, $address, $size) = unpack 'V C x v Q< Q<', $symbol;
        my $section = $index && $sections[$index] or next;
        my $offset = $address - $section->{address};
        $name = unpack "x$name Z*", $names;
        if ($name =~ s/\.kd$//) {
            $argument_bytes{$name} = unpack "x$offset x8 V", $data{$index} //= $data->($section);
        }
        elsif (($info & 15) == $FUNCTION) {
            # Assembly written by hand seldom states a size.
            $functions{$name} = substr $data{$index} //= $data->($section), $offset, $size || $section->{size};
        }
    }
    # Library functions may stay behind though no kernel calls them.
    my @kernels = grep { defined } @functions{ keys %argument_bytes } or return 'empty';
    if (grep { length > $BARE_END } @kernels) {
        my $family = $arch =~ /^gfx1[2-9](..|-)/ ? \%GFX12 : \%GFX6;
        touches_memory($family, $_) and return 'real' for values %functions;
    }
    return grep({ $_ >= $POINTER_BYTES } values %argument_bytes) ? 'stub' : 'inert';
}

1;
