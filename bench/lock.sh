#!/bin/bash
# Locks kineto from cached indexes, beside apt solving the same Debian packages from its own cache.
# specnix also pins CUDA, busybox and the source, from four more indexes, and writes the plan.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1")

kineto_project
timed "$specnix" lock
mapfile -t packages < <(pinned_packages bookworm <specnix.lock)

mkdir -p "$work"/apt/{lists,archives}/partial
touch "$work/apt/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $("$repository/tests/tools/debian-mirror.sh") bookworm main" \
    >"$work/apt/sources.list"
apt=(apt-get -o "Dir::Etc::SourceList=$work/apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/apt/lists" -o "Dir::State::Status=$work/apt/status"
    -o "Dir::Cache=$work/apt" -o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Cache::srcpkgcache=srcpkgcache.bin
    -o Acquire::GzipIndexes=false -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
timed "${apt[@]}" update

in_specnix() { rm -r specnix.lock derivations && "$specnix" lock --offline; }
in_apt() { "${apt[@]}" -s install --no-install-recommends "${packages[@]}"; }
race 10 in_specnix in_apt
row "Lock kineto from cached indexes" "\`apt-get -s install\`" "$ours" "$theirs" s '≤ 0.5'
