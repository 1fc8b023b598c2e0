#!/bin/bash
# The CPU time of `specnix eval` and of `rpmspec --parse` 4.20.1, on every 40th spec in $BENCH_SPECS,
# a folder of Fedora's. rpm has only its own macros, as specnix has with `--profile none`.
# It runs a spec's commands unconfined, so it gets one bubblewrap sandbox, whose set-up is not timed.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
[ -n "${BENCH_SPECS-}" ] || skip 'set BENCH_SPECS to a folder of Fedora specs'
need mmdebstrap bubblewrap

timed mmdebstrap --variant=essential --include=rpm trixie "$work/root" "$("$repository/tests/tools/debian-mirror.sh")"
ln -sfn bash "$work/root/usr/bin/sh"
cd "$BENCH_SPECS"
printf '%s\n' *.spec | awk 'NR % 40 == 0' >"$work/specs"
mapfile -t specs <"$work/specs"

# Each prints the user and system seconds of a command over the specs on standard input.
each() {
    local TIMEFORMAT='%U %S' spec
    { time while read -r spec; do "$@" "$spec" </dev/null &>/dev/null || true; done; } 2>&1
}
together() {
    local TIMEFORMAT='%U %S'
    { time xargs -d '\n' -x -n 100000 -s 1000000 "$@" &>/dev/null || true; } 2>&1
}
milliseconds_a_spec() { awk -v count=${#specs[@]} '{ print ($1 + $2) * 1000 / count }'; }

# A program that fails at once would win.
evaluated=$("$specnix" eval --json --profile none "${specs[@]}" 2>/dev/null | grep -c '"sections":') || true
echo "${#specs[@]} specs, of which $evaluated evaluate with no profile" >&2
[ $((evaluated * 2)) -gt ${#specs[@]} ]

rpm=$(bwrap --unshare-all --cap-drop ALL --clearenv --die-with-parent --new-session \
    --ro-bind "$work/root" / --dev /dev --tmpfs /tmp --ro-bind . /mnt --chdir /mnt \
    --setenv PATH /usr/bin --setenv HOME /tmp --setenv LC_ALL C.UTF-8 \
    bash -ec "rpmspec --version >&2; $(declare -f each); each rpmspec --parse" <"$work/specs" | milliseconds_a_spec)

# compare PROFILE HOW WORDS TARGET
compare() {
    local ours
    ours=$("$2" "$specnix" eval --json --profile "$1" <"$work/specs" | milliseconds_a_spec)
    row "Evaluate a spec, profile \`$1\`, $3, CPU" "\`rpmspec --parse\`" "$ours" "$rpm" ms "$4"
}
compare none each 'a process each' '≤ 0.5'
compare none together "${#specs[@]} in one call" '≤ 0.2'
compare fedora each 'a process each' ''
compare fedora together "${#specs[@]} in one call" ''
