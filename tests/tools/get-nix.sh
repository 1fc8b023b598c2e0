#!/bin/bash
# Unpacks Debian's Nix into a folder of its own, with no root and no change to the system.
#
# usage: get-nix.sh SUITE DIR     (bookworm has Nix 2.8, trixie 2.26, sid 2.34)
#
# Packages come from $DEBIAN_MIRROR, or else from the Debian archive that this machine's apt uses.
# DIR/bin then holds nix, nix-store and nix-daemon, set up with the sandbox on and with no
# substituter and no flake registry.
set -euo pipefail
suite=$1
mkdir -p "$2"
dir=$(realpath "$2")
[ -x "$dir/bin/nix" ] && exit

"$(dirname "$0")/unpack-suite.sh" "$suite" "$dir/files" nix-bin patchelf
mkdir -p "$dir"/{libexec/nix,etc}

libraries=$dir/files/usr/lib/x86_64-linux-gnu:$dir/files/lib/x86_64-linux-gnu:$dir/files/usr/lib/nix
loader=$(find "$dir/files" -type f -name ld-linux-x86-64.so.2)
patchelf() { "$loader" --library-path "$libraries" "$dir/files/usr/bin/patchelf" "$@"; }

cp "$dir/files/usr/bin/nix" "$dir/libexec/nix/nix"
patchelf --set-interpreter "$loader" --force-rpath --set-rpath "$libraries" "$dir/libexec/nix/nix"
# A library with a RUNPATH of its own would not search the program's.
if [ -d "$dir/files/usr/lib/nix" ]; then
    find "$dir/files/usr/lib/nix" -type f -name '*.so' | while read -r library; do
        patchelf --remove-rpath "$library"
    done
fi

cat >"$dir/etc/nix.conf" <<CONF
experimental-features = nix-command flakes
substituters =
flake-registry =
build-users-group =
sandbox = true
sandbox-fallback = false
sandbox-paths =
CONF

ln -sf nix "$dir/libexec/nix/build-remote"
mkdir -p "$dir/bin"
for name in nix-store nix-daemon nix; do
    [ "$name" = nix ] || ln -sf nix "$dir/libexec/nix/$name"
    printf '#!/bin/bash\nexport NIX_CONF_DIR=%q NIX_LIBEXEC_DIR=%q\nexec %q "$@"\n' \
        "$dir/etc" "$dir/libexec" "$dir/libexec/nix/$name" >"$dir/bin/$name"
    chmod +x "$dir/bin/$name"
done
