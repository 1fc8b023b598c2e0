#!/bin/bash
# The time to start a shell in specnix's sandbox and in bubblewrap's, with the same namespaces.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
starts=200
need bubblewrap

{
    printf 'Name: starts\nVersion: 1\nRelease: 1\nSummary: Starts\nLicense: MIT\n%%description\n'
    seq -f '%%(echo %g)' $starts
} >"$work/starts.spec"

in_specnix() { "$specnix" eval --profile none "$work/starts.spec"; }

in_bubblewrap() {
    local number
    for number in $(seq $starts); do
        bwrap --unshare-all --as-pid-1 --new-session --uid 1000 --gid 1000 --clearenv \
            --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
            --symlink usr/lib64 /lib64 --dev /dev --proc /proc --tmpfs /tmp \
            /bin/bash -c "echo $number" || return
    done
}

race 5 in_specnix in_bubblewrap
row "Start $starts shells, each in a sandbox" bubblewrap "$ours" "$theirs" s
