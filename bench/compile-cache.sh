#!/bin/bash
# Compiles one unit of CUTLASS's library with plain nvcc, ccache, sccache and specnix, in one run.
#
# Usage: bench/compile-cache.sh SPECNIX [ROUNDS]
#
# SPECNIX is a release build. The peers run on the host, so it needs micromamba, pip, unzip and a
# g++ that CUDA 12.6 takes; the comparison is fairest with bookworm's, which specnix uses. Each
# round repeats the four cold compiles in another order, as their differences are near the noise.
set -euo pipefail
export LC_ALL=C
specnix=$(realpath "$1")
rounds=${2:-4}
repository=$(realpath "$(dirname "$0")/..")
kernel=cutlass_tensorop_s16816gemm_f16_128x128_32x3_tn_align8
six='52 61 75 80 86 89'
hits=200

work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"

prepare_peers() {
	local packages=(ccache sccache) name
	for name in nvcc-tools crt-tools nvvm-{tools,impl} {nvcc-dev,nvvm-dev,crt-dev,cudart-dev,cccl}_linux-64; do
		packages+=("cuda-$name=12.6")
	done
	micromamba create -qy -p "$work/peers" -c conda-forge "${packages[@]}" >/dev/null
	export CCACHE_DIR=$work/ccache SCCACHE_DIR=$work/sccache SCCACHE_SERVER_UDS=$work/socket
}

empty_peers() {
	[[ -z $server ]] || { kill "$server" && wait "$server"; } || true
	rm -rf ccache sccache socket
	SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 SCCACHE_IDLE_TIMEOUT=0 peers/bin/sccache &
	server=$!
	until [[ -S socket ]]; do sleep 0.1; done
}

prepare_unit() {
	pip download -q --no-deps nvidia-cutlass==3.6.0.0
	unzip -q nvidia_cutlass-*.whl
	mkdir tree project
	python3 -m cutlass_library.generator --operations gemm --build-dir . --curr-build-dir . \
		--generator-target library --architectures 80 --kernels "$kernel" --cuda-version 12.6.0 2>/dev/null
	mv cutlass_library/source/{include,tools} generated/gemm/80/*/"$kernel.cu" tree
	tar -cf project/tree.tar -C tree .
	cp "$repository/specnix.lock" project
	printf "[targets.bench]\nspec = 'bench.spec'\n" >project/specnix.toml
}

# Prints the arguments for these arches.
arguments() {
	local arch
	for arch in $1; do printf -- '-gencode arch=compute_%s,code=sm_%s ' "$arch" "$arch"; done
	echo -std=c++17 -O3 -DNDEBUG -w --expt-relaxed-constexpr -Iinclude -Itools/library/{include,src} \
		-Itools/util/include -c "$kernel.cu" -o unit.o
}

# Runs a command, and sets `wall` and `cpu`. The latter includes sccache's server.
measure() {
	local TIMEFORMAT='%R %U %S' before after user system
	before=$(awk '{ print $14 + $15 + $16 + $17 }' "/proc/$server/stat")
	{ time "$@" >"$work/log" 2>&1; } 2>"$work/time" || { cat "$work/log" >&2 && exit 1; }
	after=$(awk '{ print $14 + $15 + $16 + $17 }' "/proc/$server/stat")
	read -r wall user system <"$work/time"
	cpu=$(awk "BEGIN { print $user + $system + ($after - $before) / $(getconf CLK_TCK) }")
}

# Usage: peer TOOL CASE ARCHES TIMES
peer() {
	local launcher=$work/peers/bin/$1
	[[ $1 != nvcc ]] || launcher=
	measure bash -ec "cd tree; for _ in \$(seq $4); do $launcher $work/peers/bin/nvcc $(arguments "$3"); done"
	echo "$2 $1 $4 $cpu $wall" >>results
}

# Builds a spec that compiles the unit so many times. A new `folder` makes the cache cold.
build() {
	cat >project/bench.spec <<-END
		Name: bench
		Version: 1
		Release: 1
		Summary: Times a compile
		License: BSD-3-Clause
		Source0: tree.tar
		BuildRequires: gcc-c++ cuda-nvcc-12-6 cuda-cudart-devel-12-6
		%description
		%build
		# $SRANDOM
		set +x; mkdir /build/$folder; cd /build/$folder; tar -xf %{SOURCE0}; start=\$EPOCHREALTIME
		for _ in \$(seq $2); do /usr/local/cuda/bin/nvcc $(arguments "$1"); done
		echo "wall \$start \$EPOCHREALTIME" >/build/wall
		%install
		install -D /build/wall %{buildroot}/usr/share/wall
		%files
		/usr/share/wall
	END
	measure "$specnix" -C project build --json bench
	grep -q '"whole":0' log || { echo "a compile ran whole" >&2 && exit 1; }
	wall=$(awk '{ print $3 - $2 }' project/result/share/wall)
}

# Usage: ours CASE ARCHES TIMES. What the same build costs without a compile is taken off.
ours() {
	# A build first clears up after killed ones, which must not be taken for its usual cost.
	build "$2" 0
	build "$2" 0
	local rest=$cpu
	build "$2" "$3"
	echo "$1 specnix $3 $(awk "BEGIN { print $cpu - $rest }") $wall" >>results
}

prepare_peers
empty_peers
prepare_unit
folder=$SRANDOM
build "$six" 0
echo "load before: $(cut -d' ' -f1 /proc/loadavg), on $(nproc) processors"

tools=(nvcc ccache sccache specnix)
for _ in $(seq "$rounds"); do
	folder=$SRANDOM
	empty_peers
	for tool in "${tools[@]}"; do
		if [[ $tool == specnix ]]; then ours cold "$six" 1; else peer "$tool" cold "$six" 1; fi
	done
	tools=("${tools[@]:1}" "${tools[0]}")
done
peer ccache unchanged "$six" "$hits"
peer sccache unchanged "$six" 1
ours unchanged "$six" "$hits"
# ccache keys on the whole command, so for it a new arch is the cold case.
for tool in nvcc sccache; do peer "$tool" seventh-arch "$six 90" 1; done
ours seventh-arch "$six 90" 1

echo "load after: $(cut -d' ' -f1 /proc/loadavg)"
awk '
	!(($1, $2) in times) { order[++rows] = $1 SUBSEP $2 }
	$1 == "cold" { each[$2] = each[$2] sprintf(" %.1f", $4) }
	{ times[$1, $2] += $3; cpu[$1, $2] += $4; wall[$1, $2] += $5 }
	END {
		printf "%-13s %-8s %9s %9s  %s\n", "case", "tool", "CPU s", "wall s", "CPU and wall against"
		for (row = 1; row <= rows; row++) {
			this = order[row]; split(this, name, SUBSEP)
			peer = name[1] == "unchanged" ? "ccache" : "nvcc"; base = name[1] SUBSEP peer
			scale = times[base] / times[this]
			printf "%-13s %-8s %9.3f %9.3f  %.2f %.2f %s\n", name[1], name[2], cpu[this] / times[this],
				wall[this] / times[this], scale * cpu[this] / cpu[base], scale * wall[this] / wall[base], peer
		}
		for (tool in each) print "cold CPU s by round, " tool ":" each[tool]
	}' results
