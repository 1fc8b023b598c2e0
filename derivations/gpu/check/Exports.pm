# Finds the symbols of CUB, Thrust and libcu++ that a file offers to others.
#
# Without their namespace for each list of arches, two libraries that offer one such symbol would
# run each other's code, which may have no kernel for this GPU.
package Exports;
use strict;
use warnings;

my $THEIRS = qr/^_Z(?:T.|GV)?Z?NK?(?:3cub|6thrust|4cuda3(?:std|__))/;

# A link can take any global symbol from an object or an archive, even a hidden one.
sub first_of_cub {
    my ($path) = @_;
    open my $file, '<:raw', $path or die "$!\n";
    defined read $file, my $start, 18 or die "$!\n";
    return unless $start =~ /^(?:!<arch>\n|\x7fELF.{12}([\x01-\x03])\0)/s;
    my $table = ($1 // "\x01") eq "\x01" ? '--extern-only' : '--dynamic';
    open my $symbols, '-|', 'nm', $table, qw(--defined-only --quiet --format=just-symbols --), $path or die "$!\n";
    my ($first) = grep { $_ =~ $THEIRS } <$symbols>;
    close $symbols or die "nm cannot read it\n";
    return $first && $first =~ s/\n//r;
}

1;
