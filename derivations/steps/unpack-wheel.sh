# shellcheck shell=dash disable=SC2154 # the executor sets `out`
# Lays one of NVIDIA's wheels out as conda's package of the same part is. The plan appends the call.

unpack_wheel() {
    local files=$out/wheel target=$out/targets/x86_64-linux part library name
    mkdir -p "$files" "$target"
    unzip -q "$1" -d "$files"
    chmod -R u+rwX "$files"
    for part in "$files"/nvidia/cu*/*; do
        case ${part##*/} in
        bin | nvvm) mv "$part" "$out/" ;;
        include | lib) mv "$part" "$target/" ;;
        esac
    done
    rm -r "$files"

    # A wheel holds no links, so none of the names that a linker looks for.
    for library in "$target"/lib/lib*.so.*; do
        name=${library%.so.*}.so
        [ ! -e "$library" ] || [ -e "$name" ] || ln -s "${library##*/}" "$name"
    done
    # shellcheck disable=SC2016 # nvcc expands it
    [ ! -e "$out/bin/nvcc.profile" ] || sed -i 's|$(TOP)/lib|&64|g' "$out/bin/nvcc.profile"
}
