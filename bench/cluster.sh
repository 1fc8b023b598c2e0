#!/bin/bash
# What a Remote Execution cluster costs the machine that drives it. Its CPU is that of the whole
# `specnix build`, with make and the spec's other steps. Each unit is a CUTLASS GEMM for sm_80 and sm_90a.
#
# First, one unit and then eight others go to buildbox. The toolchain is what the first one uploads.
# Then copies of one unit go to a server that replays its steps, with their real durations and
# sizes, on 1,000 slots and with 20 ms of delay. That server runs on the same cores.
#
# usage: cluster.sh SPECNIX [COPIES]
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "$1") copies=${2:-1200} real=8
need jq time unzip
cargo build -q --release --manifest-path "$repository/Cargo.toml" --example replaying-cluster
cd "$work"
cutlass_unit 'cutlass_tensorop_s16816gemm_f16_*_32x3_*_align8'
mapfile -t kernels < <(find generated/gemm/80 -name 'cutlass_*.cu' | sort | sed -n "1,${real}p")
cp "${kernels[@]}" tree
mkdir project
tar -czf project/tree.tar.gz tree
cd project
cp "$repository/specnix.lock" .
printf '[targets.units]\nspec = "units.spec"\n' >specnix.toml

# build ADDRESS SCRIPT: compiles each unit that the script leaves in the folder, which is new to the cache.
build() {
    cat >units.spec <<END
Name: units
Version: 1
Release: 1
Summary: CUTLASS units
License: BSD-3-Clause
Source0: tree.tar.gz
BuildRequires: gcc-c++ cuda-nvcc-12-6 cuda-cudart-devel-12-6
%description
%prep
%setup -q -n tree
%build
mkdir ${work##*/}
cd ${work##*/}
$2
cat >Makefile <<'RULES'
all: \$(patsubst %%.cu,%%.o,\$(wildcard *.cu))
%%.o: %%.cu
	/usr/local/cuda/bin/nvcc -std=c++17 -O3 -w --expt-relaxed-constexpr -Xfatbin=-compress-all \\
	-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a \\
	-I../include -I../tools/library/include -I../tools/library/src -I../tools/util/include -c \$< -o \$@
RULES
make -s %{?_smp_mflags}
%files
END
    timed command time -o "$work/memory" -f %M "$specnix" build units --json -j 2 --builders "$1"
    report=$(grep '^{' "$work/log")
    [ "$(jq '.device_compiles.whole + .builders[0].lost' <<<"$report")" = 0 ] || { cat "$work/log" >&2 && exit 1; }
    read -r steps_cpu sent received < <(jq -r '.builders[0] |
        [.cpu_milliseconds / 1e3, .sent_bytes / 1e6, .received_bytes / 1e6] | @tsv' <<<"$report")
}
each() { awk "BEGIN { print $1 / $2 }"; }

port=$((20000 + RANDOM % 10000))
"$repository/tests/tools/buildbox.sh" "$repository/target/tmp/buildbox" "$work/storage" $port >"$work/server" 2>&1 &
buildbox=$!
trap 'kill -KILL $buildbox; clean_up' EXIT
until (: </dev/tcp/127.0.0.1/$port) 2>/dev/null; do sleep 0.2; done
build grpc://127.0.0.1:$port 'cp ../gemm.cu .'
toolchain=$sent
build grpc://127.0.0.1:$port 'cp ../cutlass_*.cu .'
row "$real CUTLASS units on buildbox, the client's CPU" "the steps' CPU" "$cpu" "$steps_cpu" s '≤ 0.02'
row "Upload for each of those units" "the first unit's" "$(each "$sent" $real)" "$toolchain" MB '≤ 0.01'
row "Download for each of those units" "the first unit's upload" "$(each "$received" $real)" "$toolchain" MB

coproc replay { "$repository/target/release/examples/replaying-cluster"; }
exec 3<&"${replay[0]}"
read -r port <&3
address="grpc://127.0.0.1:$port/team/gpu?slots=1000"
build "$address" 'cp ../gemm.cu k0000.cu'
build "$address" "for n in \$(seq -w 0001 $(printf %04d "$copies")); do cp ../gemm.cu k\$n.cu; done"
input=${replay[1]}
exec {input}>&-
read -r steps busy <&3
row "$copies replayed units, the median of busy slots (in $(($(<"$work/memory") / 1000)) MB)" "all slots" "$busy" 1000 slots
row "Their $steps steps, the client's CPU (in $(printf %.0f "$wall") s)" "the steps' CPU" "$cpu" "$steps_cpu" s
