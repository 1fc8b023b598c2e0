#!/bin/bash
# Compiles the last commit of specnix beside the last release: a clean release build, and a debug
# build after an edit to one command.
#
# The crates are downloaded first. BENCH_KEEP names a folder that gets both release programs.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
release=f3dbae3
git -C "$repository" cat-file -e $release || skip "this checkout lacks commit $release"

# Each edit changes a text that the program holds.
rebuild() {
    sed -i "s/\"there is no cache to push to[0-9]*\"/\"there is no cache to push to$SRANDOM\"/" \
        "$(find "$work/$1/src" -name cache_options.rs)"
    cargo build --offline --manifest-path "$work/$1/Cargo.toml" 2>&1 | tee "$work/said"
    grep -q Compiling "$work/said"
}
rebuild_ours() { rebuild HEAD; }
rebuild_theirs() { rebuild $release; }

declare -A clean
for commit in HEAD $release; do
    mkdir "$work/$commit"
    cd "$work/$commit"
    git -C "$repository" archive "$commit" | tar -x
    cargo fetch --quiet --locked
    timed cargo build --release --offline
    clean[$commit]=$wall
    [ -z "${BENCH_KEEP-}" ] || cp target/release/specnix "$BENCH_KEEP/specnix-$commit"
done
row 'Compile specnix, a clean release build' "itself at $release" "${clean[HEAD]}" "${clean[$release]}" s '≤ 0.6'

race 5 rebuild_ours rebuild_theirs
row "Compile specnix, a debug build after an edit in \`src/\`" "itself at $release" "$ours" "$theirs" s '≤ 0.3'
