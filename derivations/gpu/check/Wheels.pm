# Takes the binaries out of a Python wheel, which is a zip file. perl-base cannot inflate, so gzip does.
package Wheels;
use strict;
use warnings;
use Containers;

my ($STORED, $DEFLATED) = (0, 8);
my $IN_ZIP64 = 0xffff_ffff;
# The pointer to zip64's last record, the plain last record, and a comment.
my $LONGEST_TAIL = 20 + 22 + 0xffff;
my $CHUNK = 1 << 20;
# Nearly all members have such a name, and to unpack one costs a process.
my $SOURCE = qr{(?:\.(?:py[ic]?|h|hpp|cuh|cpp|cu)|/)\z};

# Returns the files that it wrote, whose names start with PREFIX, each followed by its member's name.
sub binaries {
    my ($path, $prefix) = @_;
    my ($read, $size) = Containers::reader_of_file($path);
    my @binaries;
    for my $member (grep { $_->{name} !~ $SOURCE } members($read, $size)) {
        my $file = $prefix . @binaries;
        extract($read, $member, $file);
        if (Containers::kind_of(Containers::reader_of_file($file))) { push @binaries, $file, $member->{name} }
        else                                                        { unlink $file }
    }
    return @binaries;
}

sub members {
    my ($read, $size) = @_;
    my $tail = $size < $LONGEST_TAIL ? $read->(0, $size) : $read->($size - $LONGEST_TAIL, $LONGEST_TAIL);
    my $end = rindex $tail, "PK\5\6", length($tail) - 22;
    die "it is not a zip file\n" if $end < 0;
    my ($count, $at) = unpack "x$end x10 v x4 V", $tail;
    if ($end >= 20 && substr($tail, $end - 20, 4) eq "PK\6\7") {
        ($count, $at) = unpack 'x32 Q< x8 Q<', $read->(unpack('Q<', substr $tail, $end - 12), 56);
    }
    my @members;
    while ($count--) {
        my %member;
        (my $magic, @member{qw(method sum packed size)}, my $name, my $extra, my $comment, $member{start})
            = unpack 'a4 x6 v x4 V3 v3 x8 V', $read->($at, 46);
        die "its list of members is damaged\n" if $magic ne "PK\1\2";
        $member{name} = $read->($at + 46, $name);
        if (my @large = grep { $member{$_} == $IN_ZIP64 } qw(size packed start)) {
            my %fields = unpack '(v v/a)*', $read->($at + 46 + $name, $extra);
            @member{@large} = unpack 'Q<*', $fields{1};
        }
        push @members, \%member;
        $at += 46 + $name + $extra + $comment;
    }
    return @members;
}

sub extract {
    my ($read, $member, $file) = @_;
    my ($name, $method, $packed, $size, $start) = @$member{qw(name method packed size start)};
    die "$name is neither stored nor deflated\n" if $method != $STORED && $method != $DEFLATED;
    my ($name_length, $extra_length) = unpack 'x26 v2', $read->($start, 30);
    my $data = Containers::part($read, $start + 30 + $name_length + $extra_length, $packed);
    local $SIG{PIPE} = 'IGNORE';
    my ($mode, $sink) = $method == $DEFLATED ? ('|-:raw', "gzip -dc >$file 2>/dev/null") : ('>:raw', $file);
    open my $output, $mode, $sink or die "$!\n";
    print {$output} "\x1f\x8b\x08", "\0" x 7 if $method == $DEFLATED;
    for (my $at = 0; $at < $packed; $at += $CHUNK) {
        print {$output} $data->($at, $packed - $at < $CHUNK ? $packed - $at : $CHUNK);
    }
    print {$output} pack 'V2', $member->{sum}, $size % 2**32 if $method == $DEFLATED;
    close $output and (-s $file || 0) == $size or die "$name cannot be unpacked\n";
}

1;
