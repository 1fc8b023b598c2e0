# shellcheck shell=dash disable=SC2154 # the executor sets `out` and the plan `prefix`
# Lays conda's CUDA packages out as NVIDIA's own installer does. The plan appends the calls.

toolkit=$out/$prefix
target=targets/x86_64-linux

# copy FROM TO: merges one folder, if the package has it.
copy() {
    [ -d "$1" ] || return 0
    mkdir -p "$2"
    cp -dRf "$1/." "$2"
    # Folders arrive read-only from the store, and the next package writes into them.
    find "$2" -type d -exec chmod u+w {} +
}

add_package() {
    local folder
    for folder in bin nvvm targets; do
        copy "$1/$folder" "$toolkit/$folder"
    done
    # With `targets`, the top-level folders only link into it. cuDNN has nothing but them.
    if [ ! -d "$1/targets" ]; then
        copy "$1/lib" "$toolkit/$target/lib"
        copy "$1/include" "$toolkit/$target/include"
        # Such a package may look for its files below PREFIX/lib.
        [ ! -d "$1/lib" ] || ln -sfn "$target/lib" "$toolkit/lib"
    fi
}

finish() {
    ln -s "$target/include" "$toolkit/include"
    ln -s "$target/lib" "$toolkit/lib64"
    # nvcc looks for cicc below the target's folder.
    [ ! -d "$toolkit/nvvm" ] || ln -sfn ../../nvvm "$toolkit/$target/nvvm"
    # A higher layer of the root puts its wrapper in the link's place.
    if [ -e "$toolkit/bin/nvcc" ]; then
        mv "$toolkit/bin/nvcc" "$toolkit/bin/nvcc.real"
        ln -s nvcc.real "$toolkit/bin/nvcc"
    fi
}

mkdir -p "$toolkit/$target/include" "$toolkit/$target/lib"
