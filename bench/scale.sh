#!/bin/bash
# Whether planning and the compile cache take linear time and little memory: ten times the work
# against one. Each spec of the plan needs the one of half its number.
#
# usage: bench/scale.sh SPECNIX [COMPILES]     (the smaller count of cached compiles; 5000)
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
compiles=${2:-${BENCH_COMPILES:-5000}}
# Cached compiles repeat this many units, as filling the cache would take most of the time.
units=250
need time

# measured ARGUMENT...: runs specnix, and sets `cpu` and `megabytes`.
measured() {
    timed /usr/bin/time -f %M -o "$work/memory" "$specnix" "$@"
    megabytes=$(($(cat "$work/memory") / 1024))
}

new_project() {
    cd "$(mktemp -d -p "$work")"
    cp "$repository/specnix.lock" .
}

plan() {
    new_project
    trivial_spec s1 '' >s1.spec
    for number in $(seq 2 "$1"); do
        trivial_spec "s$number" "BuildRequires: s$((number / 2))" >"s$number.spec"
    done
    seq "$1" | sed 's/.*/[targets.s&]\nspec = "s&.spec"/' >specnix.toml
    measured lock
}

compile() {
    new_project
    printf '[targets.many]\nspec = "many.spec"\n' >specnix.toml
    trivial_spec many 'BuildRequires: gcc' >many.spec
    cat >>many.spec <<END
%build
# $SRANDOM
set +x
for unit in \$(seq $units); do echo "int unit_\$unit;" >\$unit.c; done
for _ in \$(seq $(($1 / units))); do ls *.c | xargs -n 1 -P 2 gcc -c && rm *.o; done
END
    measured build many
    [ "$1" = $units ] || grep -q "$1 units done, $1 reused" "$work/log" || { tail "$work/log" >&2 && exit 1; }
}

# compare WORK FUNCTION COUNT
compare() {
    "$2" "$3"
    local smaller=$cpu
    "$2" $(($3 * 10))
    row "$1 (in $megabytes MB)" "itself, on a tenth" "$cpu" "$smaller" "CPU s" '≈ 10; 500 MB'
}

compare "Plan 1000 specs" plan 100
compile "$units"
compare "$((compiles * 10)) cached compiles" compile "$compiles"
