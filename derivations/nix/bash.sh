# shellcheck shell=dash disable=SC2154 # Nix sets the variables
# Writes a bash that runs outside any root, through the loader of its own C library.
libraries=''
for layer in $layers; do
    folder=$layer/usr/lib/x86_64-linux-gnu
    [ ! -e "$layer/usr/bin/bash" ] || bash=$layer/usr/bin/bash
    [ ! -e "$folder/ld-linux-x86-64.so.2" ] || loader=$folder/ld-linux-x86-64.so.2
    [ ! -e "$folder/libc.so.6" ] && [ ! -e "$folder/libtinfo.so.6" ] || libraries=$libraries:$folder
done
mkdir -p "$out/bin"
printf '%s\n' "#!$builder sh" "exec $loader --library-path ${libraries#:} $bash \"\$@\"" >"$out/bin/bash"
chmod +x "$out/bin/bash"
