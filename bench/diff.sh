#!/bin/bash
# Compares the packages of two CUTLASS builds, for sm_80 and sm_90a and for sm_90a alone, with
# specnix and with diffoscope. The builds take about 15 CPU-minutes unless the store has them.
#
# usage: bench/diff.sh SPECNIX [CAP]
#
# diffoscope is stopped after CAP seconds, 600 by default. Its row then says so, and the true
# ratio is smaller.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "${1:?usage: bench/diff.sh SPECNIX [CAP]}")
cap=${2:-600}
need diffoscope-minimal binutils xxd jq

for side in a:cutlass-cu126 b:cutlass-cu126-sm90a; do
    "$specnix" -C "$repository" build -q --json "${side#*:}" -o "$work/result" >"$work/build.json"
    mkdir "$work/${side%:*}"
    jq -r '.targets[0] | (.path | sub("[^/]*$"; "")) as $store | .payloads | to_entries[]
        | "\(.key) \(.value | sub(".*/"; $store))"' "$work/build.json" |
        while read -r package path; do cp -a "$path" "$work/${side%:*}/$package"; done
done

# Each exits with 1 for a difference.
with_specnix() {
    "$specnix" diff "$work/a" "$work/b" >"$work/ours" || [ $? = 1 ]
}

with_diffoscope() {
    status=0
    timeout "$cap" diffoscope --exclude-directory-metadata=recursive --text "$work/theirs" \
        "$work/a" "$work/b" || status=$?
    [ $status = 1 ] || [ $status = 124 ]
}

# The first run fills the page cache for both.
timed with_specnix
timed with_specnix
grep -q 'cubin for sm_80' "$work/ours"
ours_wall=$wall ours_cpu=$cpu
timed with_diffoscope

peer=$(diffoscope --version)
[ "$status" = 1 ] || peer+=", stopped after $cap s"
row 'Explain how two CUTLASS builds differ, wall' "$peer" "$ours_wall" "$wall" s '≤ 0.05'
row 'Explain how two CUTLASS builds differ, CPU' "$peer" "$ours_cpu" "$cpu" s
