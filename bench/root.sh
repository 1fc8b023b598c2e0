#!/bin/bash
# Makes a root with g++ and CMake from downloaded packages, beside mmdebstrap on the same files.
# specnix's time includes a spec's empty build in that root. mmdebstrap also runs maintainer scripts.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")
need mmdebstrap apt-utils

mkdir "$work/project" "$work/archive"
cd "$work/project"
export SPECNIX_STORE=$work/store
cp "$repository/specnix.lock" .
trivial_spec first 'BuildRequires: gcc-c++ cmake make' >first.spec
trivial_spec second 'BuildRequires: gcc-c++ cmake' >second.spec
printf '[targets.%s]\nspec = "%s.spec"\n' first first second second >specnix.toml
timed "$specnix" lock
timed "$specnix" fetch first

cp "$SPECNIX_STORE"/paths/*.deb "$work/archive"
(cd "$work/archive" && apt-ftparchive packages . >Packages)
mapfile -t packages < <(sed -n 's/^Package: //p' "$work/archive/Packages")

timed mmdebstrap --variant=custom --include="${packages[*]}" --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr \
    bookworm "$work/root" "deb [trusted=yes] copy://$work/archive ./"
theirs=$wall
timed "$specnix" build --offline first
row "A root of ${#packages[@]} downloaded packages" mmdebstrap "$wall" "$theirs" s '≤ 0.33'
timed "$specnix" build --offline second
row "A second root that shares them" mmdebstrap "$wall" "$theirs" s '≤ 0.02'
