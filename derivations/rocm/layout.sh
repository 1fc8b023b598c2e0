# shellcheck shell=dash disable=SC2154 # the executor sets `out` and the plan `llvm`
# Gives Debian's ROCm the names that it has in Fedora. The plan appends the calls.

programs=usr/lib/llvm-$llvm/bin
mkdir -p "$out/$programs" "$out/usr/bin" "$out/usr/lib64/rocm"

ln -s "../../lib/llvm-$llvm" "$out/usr/lib64/rocm/llvm"
for driver in clang clang++; do
    ln -s $driver "$out/$programs/amd$driver"
    ln -s "/$programs/$driver" "$out/usr/bin/amd$driver"
done

# add_libraries PACKAGE: Fedora's specs look for them in %{_libdir}.
add_libraries() {
    local path
    for path in "$1"/usr/lib/x86_64-linux-gnu/lib*.so*; do
        [ -e "$path" ] || [ -L "$path" ] || continue
        ln -s "../lib/x86_64-linux-gnu/${path##*/}" "$out/usr/lib64/"
    done
}

# add_programs PACKAGE: Debian puts them on PATH only with their version, as clang-17.
add_programs() {
    local path name
    for path in "$1/$programs"/*; do
        name=${path##*/}
        [ -e "$path" ] || [ -L "$path" ] || continue
        [ -e "$1/usr/bin/$name" ] || [ -L "$1/usr/bin/$name" ] || ln -sf "/$programs/$name" "$out/usr/bin/"
    done
}

# Compilers and CMake ask these programs for the machine's GPUs when they are told no architecture.
for probe in amdgpu-arch offload-arch; do
    cat >"$out/$programs/$probe" <<'END'
#!/bin/sh
echo "a build never takes its GPU architecture from the machine: name it in the spec, or with --arch" >&2
exit 1
END
    chmod 755 "$out/$programs/$probe"
done
# hipcc also runs this one for each link. gfx000 is its word for the CPU.
printf '%s\n' '#!/bin/sh' 'echo gfx000' >"$out/usr/bin/rocm_agent_enumerator"
chmod 755 "$out/usr/bin/rocm_agent_enumerator"
