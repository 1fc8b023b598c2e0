#!/bin/bash
# Compiles one unit of CUTLASS and one of Composable Kernel with the plain compiler, ccache, sccache
# and specnix.
#
# usage: bench/compile-cache.sh SPECNIX [cuda|hip]
#
# SPECNIX is a release build. It needs micromamba, and for CUDA pip and unzip. Every tool runs in the
# same build root. Their CPU times are taken at the same time, since a machine's speed drifts by more
# than they differ. nvcc's wall time is taken alone afterwards, with its own threads.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "${1:?usage: bench/compile-cache.sh SPECNIX [cuda|hip]}")
cd "$work"

# Each of these sets what its unit needs. `command` takes the arches in place of @ARCHES@.
cuda() {
    cutlass_unit ''
    tar -czf unit.tar.gz tree

    unit='A CUTLASS unit' compiler=nvcc settings='' prepare='' hits=200 threads='--threads 0'
    requires='gcc-c++ cuda-nvcc-12-6 cuda-cudart-devel-12-6'
    arch_option='-gencode arch=compute_&,code=sm_&' arches='52 61 75 80 86 89' added=90 added_name=seventh
    command="/usr/local/cuda/bin/nvcc @ARCHES@ -std=c++17 -O3 -DNDEBUG -w --expt-relaxed-constexpr -Iinclude \
        -Itools/library/{include,src} -Itools/util/include -c gemm.cu -o unit.o"
    added_targets=('≤ 0.25' '≤ 1') hit_target='≤ 1'
}

hip() {
    rm -f unit.tar.gz
    unit='A CK unit' compiler=hipcc hits=20 threads=''
    settings="base = 'trixie'
        sources.Source0 = 'ck'
        $(sed -n '/^\[sources.ck-rocm57\]/,/^$/p' "$repository/specnix.toml" | sed '1s/-rocm57//')
        replaces = 'unit.tar.gz'
        why = 'the unit is one of CK'"
    prepare="sed '/#cmakedefine/d' include/ck/config.h.in >include/ck/config.h"
    requires='cmake gcc-c++ ninja-build rocm-hip-devel'
    arch_option='--offload-arch=&' arches='gfx90a gfx1030 gfx1100' added=gfx1101 added_name=fourth
    command="hipcc @ARCHES@ -x hip -std=c++17 -O3 -DNDEBUG -w -Iinclude -Ilibrary/include -o unit.o -c \
        library/src/tensor_operation_instance/gpu/max_pool_bwd/device_max_pool_bwd_f32_instance.cpp"
    added_targets=('≤ 0.5' '≤ 0.5') hit_target=''
}

# compile ARCHES: prints the command.
compile() {
    echo "${command/@ARCHES@/$(sed -E "s/[^ ]+/$arch_option/g" <<<"$1")}"
}

# build NAME SCRIPT [OPTION...]: builds a spec that runs the script in the unit's tree, which lies in
# `folder`. The script may call `measure CASE TIMES COMMAND...`.
build() {
    local project=$work/$1 script=$2
    shift 2
    mkdir -p "$project"
    cp "$repository/specnix.lock" "$project"
    ln -f peers.tar "$project"
    [ ! -e unit.tar.gz ] || ln -f unit.tar.gz "$project"
    printf "[targets.bench]\nspec = 'bench.spec'\n%s\n" "$settings" >"$project/specnix.toml"
    cat >"$project/bench.spec" <<END
Name: bench
Version: 1
Release: 1
Summary: Times a compile
License: MIT
Source0: unit.tar.gz
Source1: peers.tar
BuildRequires: $requires
%description
%build
# $SRANDOM
set +x
$(declare -f measure server_ticks | sed 's/%/%%/g')
touch /build/times
tar -xf %{SOURCE1} -C /build
mkdir /build/$folder && cd /build/$folder && tar -xf %{SOURCE0} --strip-components=1
$prepare
$script
%install
install -D /build/times %{buildroot}/usr/share/times
%files
/usr/share/times
END
    # Each build has its own log and its own time, as several run at once.
    work=$project timed "$specnix" -C "$project" build --json bench "$@"
}

# These two run inside the build. The CPU time includes that of sccache's server.
measure() {
    local TIMEFORMAT='%R %U %S' name=$1 times=$2 before
    shift 2
    before=$(server_ticks)
    { time for _ in $(seq "$times"); do "$@" 2>&3; done; } 3>&2 2>/build/time
    awk -v name="$name" -v times="$times" -v server="$(($(server_ticks) - before))" \
        '{ print name, ($2 + $3 + server / 100) / times, $1 / times }' /build/time >>/build/times
}

server_ticks() {
    if [ -n "${server-}" ]; then awk '{ print $14 + $15 + $16 + $17 }' "/proc/$server/stat"; else echo 0; fi
}

# peer TOOL CASE...: leaves `CASE CPU WALL` lines in TOOL.times. The wrappers stand aside.
peer() {
    local tool=$1 launcher=/build/peers/bin/$1 case script
    shift
    script='export SPECNIX_COMPILE=nested CCACHE_DIR=/build/ccache SCCACHE_DIR=/build/sccache'
    script+=' SCCACHE_SERVER_UDS=/build/socket SCCACHE_IDLE_TIMEOUT=0'
    [ "$tool" != "$compiler" ] || launcher=
    [ "$tool" != sccache ] || script+="
        SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 $launcher & server=\$!
        trap 'kill \$server' EXIT
        until [ -S /build/socket ]; do kill -0 \$server; sleep 0.1; done"
    for case; do
        script+=$'\n'"measure $case "
        case $case in
        cold) script+="1 $launcher $(compile "$arches")" ;;
        added) script+="1 $launcher $(compile "$arches $added")" ;;
        unchanged) script+="$hits $launcher $(compile "$arches")" ;;
        esac
    done
    build "$tool" "$script" --no-compile-cache
    cat "$tool/result/share/times" >"$tool.times"
}

# ours CASE ARCHES TIMES COMPILED [OPTION...]: the CPU time is that of the engine and all its
# sandboxes, less `rest`, which the same build takes without a compile.
ours() {
    build specnix "measure $1 $3 $(compile "$2")" "${@:5}"
    grep -q "\"run\":$4,\"whole\":0" specnix/log || { cat specnix/log >&2 && exit 1; }
    awk -v cpu="$cpu" -v rest="$rest" -v times="$3" '{ print $1, (cpu - rest) / times, $3 }' \
        specnix/result/share/times >>specnix.times
}

# figure TOOL CASE [COLUMN]: the last one taken.
figure() {
    awk -v name="$2" -v column="${3-2}" '$1 == name { found = $column } END { print found }' "$1.times"
}

# compare WORK CASE PEER TARGET
compare() {
    row "$unit, $1, CPU" "$3" "$(figure specnix "$2")" "$(figure "$3" "$2")" s "$4"
}

run() {
    local count tool cases job jobs=()
    count=$(wc -w <<<"$arches")
    # A new folder makes our cache cold. The first builds also clear up after killed ones.
    folder=$SRANDOM
    build specnix ''
    build specnix ''
    rest=$cpu

    for tool in "$compiler" ccache sccache; do
        cases=(cold)
        [ "$tool" = "$compiler" ] || cases+=(added)
        [ "$tool" != ccache ] || cases+=(unchanged)
        peer "$tool" "${cases[@]}" &
        jobs+=($!)
    done
    # In a subshell, since `time` also counts any background job that ends meanwhile.
    (
        ours cold "$arches" 1 "$count" -j1
        ours added "$arches $added" 1 1 -j1
        ours unchanged "$arches" "$hits" 0
    )
    for job in "${jobs[@]}"; do wait "$job"; done

    compare "$count arches, cold" cold "$compiler" '≤ 1.05'
    for tool in ccache sccache; do compare "$count arches, cold" cold "$tool" ''; done
    compare "a $added_name arch" added ccache "${added_targets[0]}"
    compare "a $added_name arch" added sccache "${added_targets[1]}"
    compare unchanged unchanged ccache "$hit_target"

    [ -n "$threads" ] || return 0
    folder=$SRANDOM
    command="$command $threads" peer "$compiler" cold
    ours cold "$arches" 1 "$count"
    row "$unit, $count arches, cold, wall" "\`$compiler $threads\`" \
        "$(figure specnix cold 3)" "$(figure "$compiler" cold 3)" s '≤ 1.05'
}

micromamba create -qy -p "$work/peers" -c conda-forge ccache sccache >/dev/null
tar -cf peers.tar peers/bin/{ccache,sccache} peers/lib/*.so*
peers/bin/ccache --version | sed -n 1p >&2
peers/bin/sccache --version >&2
for vendor in ${2:-cuda hip}; do
    case $vendor in
    cuda) cuda ;;
    hip) hip ;;
    *) echo "$vendor is neither cuda nor hip" >&2 && exit 2 ;;
    esac
    run
done
