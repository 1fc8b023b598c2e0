#!/bin/bash
# A build with nothing to do, beside `nix build` of a clean checkout, whose evaluation Nix caches.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
use_nix sid

git clone -q "$repository" "$work/project"
cd "$work/project"
timed "$specnix" build --to-nix kineto-cu126 -o "$work/ours"

in_specnix() { "$specnix" build kineto-cu126 -o "$work/ours"; }
in_nix() { nix build .#kineto-cu126 --max-jobs 0 -o "$work/theirs"; }
race 30 in_specnix in_nix
row "\`build kineto-cu126\` with nothing to do" "\`nix build\` 2.34" "$ours" "$theirs" s '≤ 0.5'
