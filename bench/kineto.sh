#!/bin/bash
# Builds kineto's library for CUDA 12.6, in a root that is already there.
#
# Cold: `specnix build` with an empty compile cache, beside the spec's sections run by hand in the
# same root with no engine. Edited: the same with one line of one unit patched, beside `nix build`.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
use_nix sid
export SPECNIX_STORE=$work/store

kineto_project
printf 'define = { cuda_version = "12.6" }\n' >>specnix.toml
cp "$repository/specnix.lock" .
sed -i '/^Patch3:/a Patch4: edit.patch' kineto.spec
printf '{ outputs = _: import ./derivations/nix { project = ./.; }; }\n' >flake.nix

# A new number changes the unit's code, and so the library.
edit() {
    cat >edit.patch <<END
--- a/libkineto/src/Logger.cpp
+++ b/libkineto/src/Logger.cpp
@@ -11,2 +11,3 @@
 #include "Logger.h"
+extern "C" [[gnu::used]] const char* kinetoEdition() { return "$SRANDOM"; }
 #include "ILoggerObserver.h"
END
}

# shellcheck disable=SC2016 # for the shell in the sandbox
by_hand() {
    "$specnix" shell --build --fresh kineto -- bash -ec \
        'TIMEFORMAT="by hand: %R"; time for section in conf build install; do specnix-section $section; done'
}

edit
timed "$specnix" lock
timed "$specnix" shell --build kineto -- true
# In both orders, since a machine's speed drifts.
for side in ours theirs theirs ours; do
    if [ $side = ours ]; then
        edit
        rm -rf "$SPECNIX_STORE"/cache/compile-2
        timed "$specnix" build kineto
    else
        timed by_hand
        wall=$(sed -n 's/^by hand: //p' "$work/log")
    fi
    echo "$wall" >>"$work/$side"
done
mean() { awk '{ sum += $1 } END { print sum / NR }' "$work/$1"; }
row 'kineto, cold' 'its commands by hand' "$(mean ours)" "$(mean theirs)" s '≤ 1.05'

# Nix makes its own root first.
timed "$specnix" lock
timed "$specnix" fetch --nix kineto
timed nix build path:.#kineto -o "$work/nix-result"
rm result
edit
timed "$specnix" build kineto -o "$work/result"
ours=$wall
timed "$specnix" lock
timed nix build path:.#kineto -o "$work/nix-result"
cmp "$work/result/lib/libkineto.so" "$work/nix$(readlink "$work/nix-result")/lib/libkineto.so"
row 'kineto, one line edited' "\`nix build\`" "$ours" "$wall" s '≤ 0.12'
