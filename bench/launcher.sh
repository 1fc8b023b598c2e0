#!/bin/bash
# Compiles a unit of CUTLASS, one of Composable Kernel and one of kineto with the machine's own
# compilers: plainly, and behind `specnix cc`, ccache and sccache.
#
# usage: bench/launcher.sh SPECNIX [cuda|hip|c++]
#
# It needs micromamba, pip and unzip. Every path is given from `/`, as CMake does, and the peers get
# their base-folder options. Cold CPU times are taken side by side, since a machine's speed drifts
# by more than they differ. All other times are taken alone, and those of hits are medians.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
specnix=$(realpath "${1:?usage: bench/launcher.sh SPECNIX [cuda|hip|c++]}")
cd "$work"
export CCACHE_DIR=$work/ccache CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1 HIP_PLATFORM=amd
export SCCACHE_DIR=$work/sccache SCCACHE_SERVER_UDS=$work/socket SCCACHE_IDLE_TIMEOUT=0
# `timed` gets a folder of its own for `work`.
top=$work copies=9

# Each of these makes `tree`, and sets what its unit needs. In `command`, @ stands for the tree.
cuda() {
    cutlass_unit ''
    micromamba create -qy -p "$work/cuda" -c conda-forge cuda-nvcc-impl=12.6 cuda-cudart-dev=12.6 >/dev/null
    unit='A CUTLASS unit' compiler=nvcc threads='--threads 0'
    arch_option='-gencode arch=compute_&,code=sm_&' arches='52 61 75 80 86 89' added=90
    command="$work/cuda/bin/nvcc -std=c++17 -O3 -DNDEBUG -w --expt-relaxed-constexpr -I@/include \
        -I@/tools/library/include -I@/tools/library/src -I@/tools/util/include -c @/gemm.cu"
}

hip() {
    need hipcc libamdhip64-dev rocm-device-libs
    timed "$specnix" -C "$repository" prep ck-rocm57-full -o "$work/tree"
    sed '/#cmakedefine/d' tree/include/ck/config.h.in >tree/include/ck/config.h
    unit='A CK unit' compiler=hipcc threads=
    arch_option='--offload-arch=&' arches='gfx908 gfx90a gfx1030' added=gfx906
    command="/usr/bin/hipcc -x hip -std=c++17 -O3 -DNDEBUG -w -include stdexcept -I@/include -I@/library/include -c \
        @/library/src/tensor_operation_instance/gpu/max_pool_bwd/device_max_pool_bwd_f32_instance.cpp"
}

c++() {
    need libfmt-dev
    timed "$specnix" -C "$repository" prep kineto-cpu -o "$work/tree"
    unit='A kineto unit' compiler=g++ threads='' arch_option='' arches='' added=''
    command="/usr/bin/g++ -std=c++17 -O2 -g -w -DKINETO_NAMESPACE=libkineto -DLIBKINETO_NOCUPTI -DLIBKINETO_NOROCTRACER -I@/libkineto/include \
        -I@/libkineto/src -c @/libkineto/src/CuptiActivityProfiler.cpp"
}

# compile COPY TOOL [ARGUMENT...]: in that copy's build folder.
compile() {
    local tree=$top/copy$1 tool=$2 words
    shift 2
    read -ra words <<<"${command//@/$tree} $(sed -E "s/[^ ]+/$arch_option/g" <<<"$arches") $* -o $tool.o"
    cd "$tree/build"
    case $tool in
    plain) "${words[@]}" ;;
    specnix) SPECNIX_STORE=$top/store "$specnix" cc "${words[@]}" ;;
    one-slot) "$specnix" --store "$top/one-slot" cached -j1 -- "$specnix" cc "${words[@]}" ;;
    *) "$top/peers/bin/$tool" "${words[@]}" ;;
    esac
}

# measure CASE COPY TOOL [ARGUMENT...]: adds `WALL CPU` to the file TOOL.CASE.
measure() {
    local name=$3.$1 before
    mkdir -p "$work/timing/$name"
    before=$(server_ticks "$3")
    work=$work/timing/$name timed compile "${@:2}"
    awk "BEGIN { print $wall, $cpu + ($(server_ticks "$3") - $before) / 100 }" >>"$work/times/$name"
}

# sccache's work is done by its server.
server_ticks() {
    if [ "$1" = sccache ]; then awk '{ print $14 + $15 + $16 + $17 }' "/proc/$server/stat"; else echo 0; fi
}

# figure TOOL.CASE COLUMN: the median.
figure() {
    cut -d' ' -f"$2" "$work/times/$1" | sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'
}

# side_by_side CASE TOOL TOOL
side_by_side() {
    (measure "$1" 0 "$2") &
    (measure "$1" 0 "$3")
    wait $!
}

run() {
    local copy tool best title="$unit behind \`cc\`"
    rm -rf times copy* tree/.git
    mkdir times tree/build
    for copy in $(seq 0 $copies); do cp -R tree "copy$copy"; done
    rm -rf tree
    # The peers take no file that is only just written.
    sleep 2

    side_by_side cold one-slot plain
    row "$title, cold, CPU" "$compiler" "$(figure one-slot.cold 2)" "$(figure plain.cold 2)" s '≤ 1.05'
    side_by_side cold ccache sccache
    measure cold 0 specnix
    if [ -n "$threads" ]; then
        measure threads 0 plain "$threads"
        row "$title, cold, wall" "\`nvcc $threads\`" "$(figure specnix.cold 1)" "$(figure plain.threads 1)" s '≤ 1.05'
    fi
    for copy in $(seq $copies); do
        for tool in specnix ccache; do measure unchanged 0 "$tool" && measure unchanged 0 "$tool"; done
    done
    row "$title, unchanged, wall" ccache "$(figure specnix.unchanged 1)" "$(figure ccache.unchanged 1)" s '≤ 1'

    for copy in $(seq $copies); do
        for tool in specnix ccache; do measure elsewhere "$copy" "$tool"; done
    done
    measure elsewhere 1 sccache
    best=$(for tool in ccache sccache; do echo "$(figure $tool.elsewhere 1) $tool"; done | sort -g | sed -n 1p)
    row "$title, another folder, wall" "${best#* }" "$(figure specnix.elsewhere 1)" "${best% *}" s '≤ 1'

    [ -n "$added" ] || return 0
    arches+=" $added"
    side_by_side added one-slot sccache
    row "$title, a new arch, CPU" sccache "$(figure one-slot.added 2)" "$(figure sccache.added 2)" s '≤ 0.6'
}

micromamba create -qy -p "$work/peers" -c conda-forge ccache sccache >/dev/null
peers/bin/ccache --version | sed -n 1p >&2
peers/bin/sccache --version >&2
SCCACHE_BASEDIRS=$(seq -s: -f "$work/copy%g" 0 $copies) SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 peers/bin/sccache &
server=$!
servers+=("$server")
until [ -S socket ]; do kill -0 "$server" && sleep 0.1; done
for language in ${2:-cuda hip c++}; do
    case $language in
    cuda) cuda ;;
    hip) hip ;;
    c++) c++ ;;
    *) echo "$language is none of cuda, hip and c++" >&2 && exit 2 ;;
    esac
    run
    cd "$work"
done
