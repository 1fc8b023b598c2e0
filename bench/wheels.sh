#!/bin/bash
# Builds four units of flash-attn for three Pythons and two torches: plainly, behind sccache, and
# with specnix's cache.
#
# usage: bench/wheels.sh SPECNIX
#
# SPECNIX is a release build. It needs micromamba. All three run the same spec in the same
# roots, where no path names a version, which is the best case for sccache. An empty module stands
# in for flash_api.cpp, which is one unit in 73. Toolchains are unpacked before the clock starts.
# Plain builds share nothing, so they run for one Python and count three times.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "${1:?usage: bench/wheels.sh SPECNIX}")
matrix=(--python '3.11,3.12,3.13' --torch '2.11,2.12' --cuda 13.0 --arch 90 --env FLASH_ATTN_CUDA_ARCHS=90)
cd "$work"

mkdir whole
"$specnix" -C whole wheel -q flash-attn==2.8.3.post2 "${matrix[@]}" --init
store=$("$specnix" store info --json | sed 's/.*"dir":"\([^"]*\)".*/\1/')
mkdir source
tar -xf "$(find "$store/paths" -maxdepth 1 -name '*-flash_attn-2.8.3.post2.tar.gz')" -C source --strip-components=1
sed -i '/"csrc\/flash_attn\/src\/flash_.*\.cu"/{/flash_fwd_hdim64_/!d}' source/setup.py
[ "$(grep -c 'flash_attn/src/flash_.*\.cu"' source/setup.py)" = 4 ]
echo '#include <Python.h>' >source/csrc/flash_attn/flash_api.cpp
# This makes our cache cold.
echo "enum { run_$SRANDOM };" >>source/csrc/flash_attn/src/flash.h
tar -czf four-units.tar.gz source

micromamba create -qy -p "$work/peers" -c conda-forge sccache >/dev/null
peers/bin/sccache --version >&2

for tool in plain sccache specnix; do
    mkdir "$tool"
    ln four-units.tar.gz "$tool"
    cp whole/specnix.lock "$tool"
    "$specnix" -C "$tool" wheel -q four-units.tar.gz "${matrix[@]}" --init
done
mapfile -t cells < <(sed -n 's/^\[targets.\(.*\)\]/\1/p' specnix/specnix.toml)

# A build that stops at once leaves its root ready.
sed -i 's/^%build$/&\nexit 1/' whole/flash-attn.spec
"$specnix" -C whole wheel flash-attn >/dev/null 2>&1 || true

# With the same text, one of two builds would take the other's result.
sed -i 's/^%build$/&\n# plain/' plain/flash-attn.spec

# sccache's folder goes from each cell's result to the next one's sources.
tar -cf sccache/peers.tar peers/bin/sccache peers/lib/*.so*
tar -cf sccache/cache.tar -T /dev/null
cat >start <<'END'
tar -xf %{SOURCE1} -C /build
tar -xf %{SOURCE2} -C /build
export SPECNIX_COMPILE=nested SCCACHE_DIR=/build/sccache SCCACHE_SERVER_UDS=/build/socket
export PYTORCH_NVCC='/build/peers/bin/sccache /usr/local/cuda/bin/nvcc'
SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 SCCACHE_IDLE_TIMEOUT=0 /build/peers/bin/sccache &
until [ -S /build/socket ]; do kill -0 $!; sleep 0.1; done
trap '/build/peers/bin/sccache --stop-server; wait' EXIT
END
sed -i -e 's/^Source0:.*/&\nSource1: peers.tar\nSource2: cache.tar/' -e '/^%build$/r start' \
    -e 's|^%files$|tar -cf %{buildroot}/usr/share/cache.tar -C /build sccache\n&\n/usr/share/cache.tar|' sccache/flash-attn.spec

# cells_of TOOL OPTION CELL...: leaves each cell's CPU seconds in TOOL.times.
cells_of() {
    local tool=$1 cell
    for cell in "${@:3}"; do
        work=$work/$tool timed "$specnix" -C "$tool" build "$cell" -j1 "$2"
        echo "$cpu" >>"$tool.times"
        echo "$tool $cell: $cpu s" >&2
        [ "$tool" != sccache ] || install -m 644 sccache/result/share/cache.tar sccache
    done
}

# At the same time, since a machine's speed drifts.
cells_of plain --no-compile-cache "${cells[0]}" "${cells[3]}" &
jobs=($!)
cells_of sccache --no-compile-cache "${cells[@]}" &
jobs+=($!)
(cells_of specnix --json "${cells[@]}")
for job in "${jobs[@]}"; do wait "$job"; done

# sum TOOL FIRST LAST
sum() {
    awk -v first="$2" -v last="$3" 'NR >= first && NR <= last { all += $1 } END { print all }' "$1.times"
}
name='Four flash-attn units'
row "$name, one cell, CPU" 'a plain build' "$(sum specnix 1 1)" "$(sum plain 1 1)" s
row "$name, 3 Pythons, CPU" 'itself, one cell' "$(sum specnix 1 3)" "$(sum specnix 1 1)" s
row "$name, 3 Pythons × 2 torches, CPU" 'itself, one cell' "$(sum specnix 1 6)" "$(sum specnix 1 1)" s '≤ 1.3'
row "$name, 3 Pythons × 2 torches, CPU" '3 × the plain builds for one Python' "$(sum specnix 1 6)" "$(sum plain 1 2 | awk '{ print 3 * $1 }')" s
row "$name, 3 Pythons × 2 torches, CPU" sccache "$(sum specnix 1 6)" "$(sum sccache 1 6)" s
