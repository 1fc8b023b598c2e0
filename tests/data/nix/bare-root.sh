#!/bin/bash
# Runs a command as a plain user in a root like NixOS's: with no /lib64 and no /usr/lib.
#
# usage: bare-root.sh BUSYBOX COMMAND...
#
# /nix is the store below $NIX_REMOTE, and the `nix` on PATH is one from tests/tools/get-nix.sh.
# $BARE_HOME, if set, is a home around the current folder, and the host's ld.so.cache is there too.
set -euo pipefail
[ -n "${in_namespaces-}" ] || in_namespaces=1 exec unshare --map-root-user --mount "$0" "$@"
busybox=$1
shift
nix=$(dirname "$(dirname "$(realpath "$(command -v nix)")")")

root=$NIX_REMOTE.bare
mkdir -p "$root"
mount -t tmpfs tmpfs "$root"
mkdir -p "$root"/{bin,etc,host,nix,run/opengl-driver/lib}
# The flakes that `init` writes take their input from the store that busybox lies in.
for folder in /dev /proc /sys /tmp "$nix" "${BARE_HOME-$PWD}" "${busybox%/paths/*}/cache"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
done
mount --rbind "$NIX_REMOTE/nix" "$root/nix"
echo 'user:x:1000:1000::/tmp:/bin/sh' >"$root/etc/passwd"
[ -z "${BARE_HOME-}" ] || cp /etc/ld.so.cache "$root/etc"
printf '\177ELF\002 driver' >"$root/run/opengl-driver/lib/libcuda.so.1"

cp "$busybox" "$root/bin/busybox"
for applet in cat env ls mktemp rm sh; do
    ln -s busybox "$root/bin/$applet"
done
# As on NixOS, these programs bring their own loader.
for program in bash unshare; do
    # shellcheck disable=SC2046 # the paths of the system's libraries hold no space
    cp "$(command -v $program)" $(ldd "$(command -v $program)" | grep -o '/[^ ]*') "$root/host"
    printf '#!/bin/sh\nexec /host/ld-linux-x86-64.so.2 --library-path /host /host/%s "$@"\n' \
        $program >"$root/bin/$program"
    chmod +x "$root/bin/$program"
done

here=$PWD
cd "$root"
"$busybox" pivot_root . .
/bin/busybox umount -l .
cd "$here"
unset NIX_REMOTE in_namespaces
PATH=$nix/bin:/bin HOME=${BARE_HOME-/tmp} exec /bin/unshare --map-user=1000 --map-group=1000 "$@"
