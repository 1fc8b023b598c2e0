#!/bin/bash
# Builds a spec that installs one file, anew each time, beside the host's rpmbuild in bubblewrap.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
need rpm bubblewrap

cd "$work"
cp "$repository/specnix.lock" .
printf '[targets.trivial]\nspec = "trivial.spec"\n' >specnix.toml
write_spec() { trivial_spec trivial "%global content $SRANDOM" >trivial.spec; }
write_spec
timed "$specnix" lock

in_specnix() { write_spec && "$specnix" build trivial; }
in_rpmbuild() {
    write_spec
    bwrap --unshare-all --as-pid-1 --ro-bind / / --dev /dev --proc /proc --tmpfs /var/tmp --bind "$work" "$work" \
        rpmbuild -bb --nodeps --define "_topdir $work/rpm" --define "_dbpath $work/db" trivial.spec
}
race 20 in_specnix in_rpmbuild
row "A trivial spec, warm" "rpmbuild in bubblewrap" "$ours" "$theirs" s '≤ 1'
