# shellcheck shell=bash
# What the benchmarks share. Sourcing it gives `repository`, and a folder `work` that goes at exit.
set -euo pipefail
export LC_ALL=C

repository=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
work=$(mktemp -d)
servers=()

clean_up() {
    [ ${#servers[@]} -eq 0 ] || { kill "${servers[@]}" && wait "${servers[@]}"; } 2>/dev/null || true
    # Stores are read-only.
    chmod -R u+w "$work"
    rm -rf "$work"
}
trap clean_up EXIT

# skip WHY: ends a benchmark that lacks an input. Its rows stay as they are.
skip() {
    echo "skipped: $1" >&2
    exit 77
}

# need PACKAGE...: installs the Debian packages that are missing.
need() {
    "$repository/tests/tools/install.sh" "$@" >/dev/null
}

# use_nix SUITE: puts that Debian suite's Nix on the path, with an empty store of its own.
use_nix() {
    local folder=$repository/target/tmp/nix-$1
    "$repository/tests/tools/get-nix.sh" "$1" "$folder"
    export PATH=$folder/bin:$PATH NIX_REMOTE=$work/nix XDG_CACHE_HOME=$work/nix-cache
    export NIX_CONFIG='max-jobs = auto' NIX_USER_CONF_FILES=
}

# timed COMMAND...: sets `wall` and `cpu` to its seconds. Its output is shown only if it fails.
timed() {
    local TIMEFORMAT='%R %U %S' user system
    { time "$@" >"$work/log" 2>&1; } 2>"$work/time" || { tail -n 30 "$work/log" >&2 && exit 1; }
    # shellcheck disable=SC2034 # for the caller
    read -r wall user system <"$work/time"
    # shellcheck disable=SC2034 # for the caller
    cpu=$(awk "BEGIN { print $user + $system }")
}

# race ROUNDS OURS THEIRS: runs two commands in turn, and sets `ours` and `theirs` to their median
# wall seconds. A first round, which fills caches, does not count.
# shellcheck disable=SC2034 # for the caller
race() {
    local round side start
    for round in $(seq 0 "$1"); do
        for side in "$2" "$3"; do
            start=$EPOCHREALTIME
            "$side" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2 && exit 1; }
            [ "$round" = 0 ] || echo "$start $EPOCHREALTIME" >>"$work/$side.times"
        done
    done
    ours=$(median "$work/$2.times")
    theirs=$(median "$work/$3.times")
}

median() {
    awk '{ print $2 - $1 }' "$1" | sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'
}

# trivial_spec NAME PREAMBLE: prints a spec that installs one file, which holds `%{?content}`.
trivial_spec() {
    cat <<END
$2
Name: $1
Version: 1
Release: 1
Summary: Installs one file
License: MIT
%description
%install
mkdir -p %{buildroot}/usr/share
echo %{?content} >%{buildroot}/usr/share/$1
%files
/usr/share/$1
END
}

# kineto_project: makes and enters a project whose one target is kineto's library, with no lock.
kineto_project() {
    cp -R "$repository/derivations/kineto" "$work/project"
    cp -R "$repository/patches/kineto" "$work/project/patches"
    cd "$work/project"
    sed -n '/^\[sources.kineto\]/,/^$/p' "$repository/specnix.toml" >specnix.toml
    printf '[targets.kineto]\nspec = "kineto.spec"\nsources = { Source0 = "kineto" }\n' >>specnix.toml
}

# cutlass_unit KERNELS: makes the folder `tree`, with CUTLASS's headers and one f16 GEMM as gemm.cu.
# The units of any further kernels are left below `generated`.
cutlass_unit() {
    local kernel=cutlass_tensorop_s16816gemm_f16_128x128_32x3_tn_align8
    pip download -q --no-deps nvidia-cutlass==3.6.0.0
    unzip -q nvidia_cutlass-*.whl
    python3 -m cutlass_library.generator --operations gemm --build-dir . --curr-build-dir . \
        --generator-target library --architectures 80 --kernels "$kernel${1:+,$1}" --cuda-version 12.6.0 2>/dev/null
    mkdir tree
    mv cutlass_library/source/{include,tools} tree
    mv generated/gemm/80/*/"$kernel.cu" tree/gemm.cu
}

# pinned_packages SET: the packages of a set in the lock on standard input.
pinned_packages() {
    sed -n "/^\[pins.$1.packages\]/,/^\$/s/ = {.*//p" | tr -d '"'
}

# row WORK PEER OURS THEIRS UNIT [TARGET]: one line of the table in docs/benchmarks.md.
row() {
    awk -v work="$1" -v peer="$2" -v ours="$3" -v theirs="$4" -v unit="$5" -v target="${6-}" '
        function short(number) { return sprintf(number < 100 ? "%.3g" : "%.0f", number) }
        BEGIN {
            printf "| %s | %s | %s / %s %s | %s | %s |\n",
                work, peer, short(ours), short(theirs), unit, short(ours / theirs), target
        }' | tee -a "${BENCH_ROWS:-/dev/null}"
}
