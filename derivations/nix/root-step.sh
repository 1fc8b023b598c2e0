# shellcheck shell=dash disable=SC2154,SC3040 # Nix sets the variables; busybox has pipefail
# Runs $script in an overlay of package layers, as the engine's sandbox does.
# usage: root-step.sh [NAME=VALUE…]

# Nix leaves the network on for a step with a recorded result, so it is cut here.
if [ -z "$in_namespaces" ]; then
    in_namespaces=1 exec unshare -Urmnpfi sh -e "$0" "$@"
fi

work=$PWD
mkdir layers root step build tmp "$out"

bind_read_only() {
    mount -o rbind "$1" "$2"
    mount -o remount,bind,ro "$2"
}

bind_input() {
    mkdir -p "$(dirname "step/$2")"
    if [ -d "$1" ]; then mkdir "step/$2"; else : >"step/$2"; fi
    bind_read_only "$1" "$work/step/$2"
}

copy_input() {
    install -D -m 555 "$1" "step/$2"
}

copy_input "$script" script
# shellcheck disable=SC1090 # calls of the two functions above, written by nodes.nix
. "$placeInputsPath"

jobs=$NIX_BUILD_CORES
[ "$jobs" -gt 0 ] || jobs=$(nproc)

# `specnix cache nix` makes that folder. Its engine has the compile cache, and gives the same bytes.
if [ -e /specnix/run ] && printf '%s\n' "$@" | grep -q '^RPM_PACKAGE_NAME='; then
    mount -t proc proc /proc
    status=0
    sh /specnix/run "$name" "$jobs" "$layersPath" "$out" "$@" || status=$?
    # With this status it has run nothing, and has said why.
    [ $status -eq 111 ] || exit $status
fi

most_layers=500
count=0
# Mounts the layers read from standard input at $1. Short names keep the options within a page.
overlay() {
    local lower='' layer
    while read -r layer; do
        count=$((count + 1))
        ln -s "$layer" "$work/layers/$count"
        lower=$lower:$count
    done
    cd "$work/layers" || exit
    case $lower in
    :*:*) mount -t overlay -o "ro,lowerdir=${lower#:}" overlay "$1" ;;
    *) mount -o bind "$count" "$1" ;;
    esac
    cd "$work" || exit
}

if [ "$(wc -l <"$layersPath")" -le $most_layers ]; then
    overlay "$work/root" <"$layersPath"
else
    split -l $most_layers "$layersPath" group-
    for group in "$work"/group-*; do
        mkdir "$group.d"
        overlay "$group.d" <"$group"
        echo "$group.d" >>groups
    done
    overlay "$work/root" <groups
fi

bind_read_only "$work/step" "$work/root/step"
mount -o bind build root/build
mount -o bind tmp root/tmp
mount -o bind "$out" root/out
mount -o rbind /dev root/dev
mount -t proc proc root/proc
ip link set lo up

# After chroot, the kernel would refuse the user namespace that maps user 1000.
pivot_root root root/run
cd /build || exit
"/run$builder" umount -l /run
# Nix gives a terminal, on which tools behave otherwise than in the engine.
set -o pipefail
/usr/bin/unshare --map-user=1000 --map-group=1000 \
    /usr/bin/env -i "$@" "SPECNIX_JOBS=$jobs" /bin/bash /step/script </dev/null 2>&1 | /bin/cat
