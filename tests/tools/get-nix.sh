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

mirror=$("$(dirname "$0")/debian-mirror.sh")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives}/partial "$dir"/{files,libexec/nix,etc}
touch "$work/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
    >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work"
    -o Debug::NoLocking=true -o Acquire::Languages=none -o Acquire::Retries=3
    -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update --error-on=any
"${apt[@]}" install -y --download-only --no-install-recommends nix-bin patchelf
for package in "$work"/archives/*.deb; do
    dpkg-deb -x "$package" "$dir/files"
done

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
