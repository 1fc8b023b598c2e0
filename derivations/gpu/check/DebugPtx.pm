# Reads the PTX that `nvcc -G` leaves in a cubin, to learn whether a function reaches global memory.
#
# Such code uses generic addresses for the stack and for global memory alike. An address can be a
# global one only if it comes from outside: from a kernel's parameter, a global variable, a load or
# a call. So those values are followed through each instruction and into each called function.
package DebugPtx;
use strict;
use warnings;

my $NAME = qr/[%\$A-Za-z_][\w\$]*/;
# The two ends of the graph along which values flow. No register has such a name.
my ($OUTSIDE, $ADDRESS) = ('<outside>', '<address>');

sub touches_global_memory {
    my ($ptx) = @_;
    $ptx =~ tr/\0/\n/;
    $ptx =~ s{//.*|^\s*\.(?:loc|file|version|target|address_size)\s.*}{}mg;
    my ($function, %flows_to, %is_global, %is_defined, %is_called, %arguments, @calls) = '';
    my $place = sub { $is_global{ $_[0] } ? $OUTSIDE : $_[0] =~ /_param_\d+$/ ? $_[0] : "$function $_[0]" };
    my $flow = sub { my $to = shift; push @{ $flows_to{$_} }, $to for @_ };

    for (split /;/, $ptx) {
        if (s/.*?\.(?:entry|func)\s+(?:\([^()]*\)\s*)?($NAME)([^{]*)\{//s) {
            ($function, my $formals) = ($1, $2);
            $is_defined{$function} = [ $formals =~ /($NAME\_param_\d+)/g ];
        }
        s/^(?:[\s{}]+|$NAME:\s|@!?$NAME\s)*//;
        # The compiler's own strings are only printed.
        $is_global{$1} = 1 if /^(?:\.\w+\s+)*?\.global\s.*?\s(?!\$str|__unnamed_)($NAME)\s*(?:[\[=]|$)/s;
        my ($opcode, $operands) = /^([a-z][\w.:]*)\s+(.*)/s or next;
        my ($first, $others) = $operands =~ /^(\{.*?\}|\[.*?\]|[^,]*)(.*)/s;
        my ($results, $values) = map { [ map { $place->($_) } /$NAME/g ] } $first, $others;

        if ($opcode =~ /^call/) {
            my ($callee, $passed) = $operands =~ /^(?:\([^()]*\)\s*,\s*)?($NAME)\s*(?:,\s*\((.*?)\))?/s or return 1;
            push @calls, [ $callee, map { delete $arguments{$_} // [] } ($passed // '') =~ /$NAME/g ];
            $is_called{$callee} = 1;
        }
        elsif ($opcode =~ /^st\.param/) { push @{ $arguments{ ($first =~ /($NAME)/)[0] } }, @$values }
        elsif ($opcode =~ /^ld\.param/) { $flow->($_, $others =~ /_param_\d/ ? @$values : $OUTSIDE) for @$results }
        elsif ($opcode =~ /^(?:tex|tld4|su(?:ld|st|red)|cp\.(?:async|reduce))\..*/ && $operands =~ /\[/) { return 1 }
        elsif (my ($address) = $operands =~ /\[(.*?)\]/s) {
            return 1 if $opcode =~ /\.global/;
            $flow->($ADDRESS, map { $place->($_) } $address =~ /$NAME/g) if $opcode !~ /\.(?:shared|local|const)/;
            $flow->($_, $OUTSIDE) for $first =~ /^\[/ ? () : @$results;
        }
        else { $flow->($_, @$values) for @$results }
    }

    for my $call (@calls) {
        my ($callee, @passed) = @$call;
        next if $callee =~ /^(?:vprintf|__assert_?fail)$/;
        # A function that is not here, such as an atomic one, may use any argument as an address.
        $flow->($is_defined{$callee} ? "${callee}_param_$_" : $ADDRESS, @{ $passed[$_] }) for keys @passed;
    }
    my @reached = ($OUTSIDE, map { @{ $is_defined{$_} } } grep { !$is_called{$_} } keys %is_defined);
    while (defined(my $value = pop @reached)) {
        return 1 if $value eq $ADDRESS;
        push @reached, @{ delete $flows_to{$value} // [] };
    }
    return 0;
}

1;
