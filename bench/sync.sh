#!/bin/bash
# Measures what syncing adds to a first build of kineto, from an empty store.
#
# Nearly all syncs fall in downloading and unpacking, where they overlap other work. So that part is
# timed with them and without: strace sees those calls on both sides, and skips them on one. The
# later syncs are added up from the log.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
need strace
calls=fsync,fdatasync,syncfs

# first_root [OPTION...]
first_root() {
    SPECNIX_STORE=$work/store$((++stores))
    strace -fqq --seccomp-bpf -o /dev/null -e trace=$calls "$@" \
        "$specnix" -C "$repository" shell --build kineto-cu126 -- true
}
syncing() { first_root; }
not_syncing() { first_root -e inject=$calls:retval=0; }

export SPECNIX_STORE
stores=0
for _ in 1 2 3; do
    for side in not_syncing syncing; do
        # What one side leaves unwritten must not fall to the other.
        sync
        start=$EPOCHREALTIME
        timed "$side"
        echo "$start $EPOCHREALTIME" >>"$work/$side.times"
    done
done
with=$(median "$work/syncing.times") without=$(median "$work/not_syncing.times")

SPECNIX_LOG=specnix_base::draft=debug timed "$specnix" -C "$repository" build kineto-cu126 -o "$work/result"
later=$(awk -F 'synced seconds=' 'NF > 1 { sum += $2 } END { print sum }' "$work/log")
row 'Syncs in a cold kineto' 'the whole build' "$later" "$wall" s '≤ 0.05'
row 'Syncs in a first kineto, from an empty store' 'the whole build' \
    "$(awk "BEGIN { print $with - $without + $later }")" "$(awk "BEGIN { print $with + $wall }")" s '≤ 0.05'
