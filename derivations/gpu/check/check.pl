# Holds a build's packages to the architectures that were asked for. docs/gpu.md gives the rules.
#
# usage: check.pl PACKAGES [ARCHES GLOB]...
# The files of each GLOB must hold real code for those ARCHES, or are exempt if ARCHES is `exempt`.
# $ASKED lists the machine code that all the packages together must hold, $ASKED_PTX the PTX, and
# $PROCESSORS AMD's numbers and names. With $CUB_BY_ARCH, no file may export CUB's symbols.
use strict;
use warnings;
use Containers;
use Exports;
use MachineCode;
use Wheels;

# What a file may have for an architecture, the least first.
my @LEVELS = qw(absent ptx empty unlinked inert stub real);
my %RANK = map { $LEVELS[$_] => $_ } keys @LEVELS;
my %SAID = (
    absent => 'nothing',
    ptx => 'only PTX or other intermediate code',
    unlinked => 'only PTX or other intermediate code',
    empty => 'no kernel',
    inert => 'only stubs',
    stub => 'only stubs',
);
my $STUB_FIX = 'these kernels are compiled out for that architecture: build for one that they support '
    . "(Hopper's need `90a`, XDL kernels gfx9, and WMMA kernels gfx11 or later)";
my %FIXES = (
    absent => 'make the spec pass the list of architectures on, or set `force-arches = true` in the target',
    ptx => 'ask nvcc for `code=sm_NN` (in CMake, `NN` or `NN-real`)',
    unlinked => '`-fgpu-rdc` and `-dlto` leave no machine code in objects: name the linked library or program',
    empty => 'select a kernel for each architecture, or name another file',
    inert => $STUB_FIX,
    stub => $STUB_FIX,
);

%Containers::processors = split ' ', $ENV{PROCESSORS};
my @asked = split ' ', $ENV{ASKED};
my @asked_ptx = split ' ', $ENV{ASKED_PTX} // '';
my ($packages, @rules) = @ARGV;
my (%faults, %fixes, %is_exempt, %surveys, %wheel_of, %member_name);

sub pattern_of {
    my %wild = ('**/' => '(?:.*/)?', '**' => '.*', '*' => '[^/]*', '?' => '[^/]');
    my $pattern = $_[0] =~ s{\[(!?)(.[^\]]*)\]|(\*\*/?|.)}{
        defined $3 ? $wild{$3} // quotemeta $3 : '[' . ($1 && '^') . join('-', map { quotemeta } split /-/, "$2", -1) . ']'
    }gesr;
    return qr/^$pattern\z/s;
}

# A wheel counts as a folder.
sub installed {
    my ($path) = @_;
    return $wheel_of{$path} ? installed($wheel_of{$path}) . "/$member_name{$path}" : $path =~ s{^\Q$packages\E/[^/]+}{}r;
}

# Runs a reader, and gives the reason if it fails.
sub failure_of {
    local $SIG{__WARN__} = sub { die "its structure is damaged\n" };
    return eval { $_[0]->(); 1 } ? undef : $@ =~ s/ at \S+ line .*|\n//sr;
}

# The best that a file has for each architecture, and whether it is a binary, or one image alone.
sub survey {
    my ($path) = @_;
    return $surveys{$path} //= do {
        my %found = (levels => \my %levels);
        my $visit = sub {
            my ($arch, $form, $contents, $bare) = @{ $_[0] }{qw(arch form contents bare)};
            my $known = $levels{$arch} // 'absent';
            my $level = $known eq 'real' ? $known : $form eq 'machine' ? MachineCode::classify($arch, $contents->()) : $form;
            $levels{$arch} = $level if $RANK{$level} > $RANK{$known};
            $found{bare} = $bare;
            $found{ptx}{$arch} = 1 if $form eq 'ptx';
            $found{has_ptx_kernels} ||= $form eq 'ptx' && !grep({ $_ eq 'real' } values %levels) && $contents->() =~ /\.entry\s/;
            return @asked && !@asked_ptx && !@rules && !grep { ($levels{$_} // '') ne 'real' } @asked;
        };
        $found{error} = failure_of(sub { $found{is_binary} = Containers::each_image($path, $visit) });
        \%found;
    };
}

sub unreadable {
    my ($path, $why) = @_;
    $faults{ 'cannot read the GPU code in ' . installed($path) . ": $why" } = 1;
}

# GAPS gives what stands in the place of each architecture's code.
sub lacking {
    my ($path, %gaps) = @_;
    my $levels = survey($path)->{levels};
    my $digits = sub { length($_[0] =~ s/:.*|^sm_\d+\K[af]$//r) };
    my $in_order = sub { sort { $digits->($a) <=> $digits->($b) || $a cmp $b } @_ };
    my @held = $in_order->(grep { !$gaps{$_} && $RANK{ $levels->{$_} } >= $RANK{inert} } keys %$levels);
    $faults{ installed($path) . ' has no real GPU code for '
        . join(', ', map { "$_ ($SAID{$gaps{$_}})" } $in_order->(keys %gaps))
        . (@held ? '; it was compiled for ' . join ', ', @held : '') } = 1;
    $fixes{ $FIXES{$_} } = 1 for values %gaps;
}

# Whether code was compiled for that very GPU: sm_90a for sm_90, or gfx90a for gfx90a:xnack+.
sub is_for {
    my ($held, $asked, $bare) = @_;
    # A cubin by itself does not state the suffix `f`.
    return $held =~ /^\Q$asked\E[af]?$/ || $bare && "${held}f" eq $asked if $asked =~ /^sm_/;
    my ($processor, @features) = split /:/, $held;
    return $asked =~ /^\Q$processor\E(:|$)/ && !grep { index($asked, tr/+-/-+/r) >= 0 } @features;
}

# Whether that GPU runs it without compiling anything.
sub runs_on {
    my ($held, $asked) = @_;
    return is_for($held, $asked =~ s/^(sm_\d+)[af]$/$1/r)
        || "$held $asked" =~ /^sm_(\d+)(\d)f? sm_\1(\d)[af]?$/ && $2 <= $3
        || "$held $asked" =~ /^gfx(\d+)(-\d)?-generic\S* gfx\1..(:|$)/;
}

sub best_for {
    my ($asked, $fits, @surveys) = @_;
    my @levels = map {
        my ($levels, $bare) = @$_{qw(levels bare)};
        map { $levels->{$_} } grep { $fits->($_, $asked, $bare) } keys %$levels;
    } @surveys;
    return (sort { $RANK{$b} <=> $RANK{$a} } @levels, 'absent')[0];
}

# Links are left out, as their targets are listed or lie outside the packages.
my @files = sort split /\0/, do { local $/; open my $list, '-|', 'find', $packages, qw(-type f -print0) or die "$!\n"; <$list> // '' };
for my $index (grep { $files[$_] =~ /\.whl\z/ } keys @files) {
    my %names;
    my $error = failure_of(sub { %names = Wheels::binaries($files[$index], "member-$index-") });
    $surveys{ $files[$index] } = { levels => {}, error => $error };
    ($wheel_of{$_}, $member_name{$_}) = ($files[$index], $names{$_}) for keys %names;
    push @files, sort keys %names;
}

for my $index (grep { $_ % 2 == 0 } keys @rules) {
    my ($arches, $glob) = @rules[ $index, $index + 1 ];
    my $pattern = pattern_of($glob);
    my @matching = grep { installed($_) =~ $pattern } @files;
    if ($arches eq 'exempt') {
        $is_exempt{$_} = 1 for @matching;
        next;
    }
    if ($arches eq '') {
        $faults{"`$glob` must hold code for each architecture asked for, but none was"} = 1;
        $fixes{'set `arches` in the target, or pass `--arch`'} = 1;
    }
    if (!@matching) {
        $faults{"no packaged file matches `$glob`, which should hold GPU code"} = 1;
        $fixes{"correct `expect.gpu-code` in specnix.toml, or the spec's %files"} = 1;
    }
    for my $path (@matching) {
        my $found = survey($path);
        if (!$found->{is_binary}) {
            unreadable($path, $found->{error} // 'it is not an ELF file, an archive of them or a fat binary');
            next;
        }
        my %gaps = map { $_ => $found->{levels}{$_} // 'absent' } split ' ', $arches;
        delete @gaps{ grep { $gaps{$_} eq 'real' } keys %gaps };
        lacking($path, %gaps) if %gaps;
    }
}

# What a file is expected to hold says more than the rules that need no setting.
if ((@asked || @asked_ptx) && !%faults) {
    my @checked = grep { !$is_exempt{$_} && !$is_exempt{ $wheel_of{$_} // '' } } @files;
    unreadable($_, survey($_)->{error}) for grep { survey($_)->{error} } @checked;
    my @holders = grep {
        survey($_)->{has_ptx_kernels} || grep { $RANK{$_} >= $RANK{unlinked} } values %{ survey($_)->{levels} }
    } @checked;
    my $is_met = sub { $_[0] =~ /^(unlinked|inert|real)$/ };
    my @missing = grep { !$is_met->(best_for($_, \&is_for, map { survey($_) } @holders)) } @asked;
    for my $path (@holders) {
        my $found = survey($path);
        my $runs_nowhere = !$found->{bare} && grep({ $_ eq 'real' } values %{ $found->{levels} })
            && !grep { best_for($_, \&runs_on, $found) eq 'real' } @asked;
        my @gaps = $runs_nowhere ? @asked : @missing;
        lacking($path, map { $_ => best_for($_, \&is_for, $found) } @gaps) if @gaps;
    }
    $fixes{'files that are rightly for other GPUs go under `expect.gpu-code-exempt`'} = 1 if %faults;
    for my $arch (@holders ? @asked_ptx : ()) {
        next if grep { is_for($_, $arch) } map { keys %{ survey($_)->{ptx} } } @holders;
        $faults{ installed($_) . " has no PTX for $arch" } = 1 for @holders;
        $fixes{'have the spec ask nvcc for `code=compute_NN`, or set `force-arches = true` in the target'} = 1;
    }
}

for my $path ($ENV{CUB_BY_ARCH} ? grep { installed($_) !~ m{^/usr/lib/debug/} } @files : ()) {
    my $symbol = eval { Exports::first_of_cub($path) };
    unreadable($path, $@ =~ s/\n//r) if $@;
    next unless $symbol;
    $faults{ installed($path) . " exports symbols of CUB or Thrust, such as $symbol" } = 1;
    $fixes{ 'with `cub-by-arch` they would clash with those of a library for other GPUs: make them local in the '
        . "library's version script, package no static library that has them, or take the setting out" } = 1;
}

print STDERR "error: $_\n" for sort keys %faults;
print STDERR "fix: $_\n" for sort keys %fixes;
exit !!%faults;
