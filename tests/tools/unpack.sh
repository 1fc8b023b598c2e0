#!/bin/bash
# Unpacks a Debian package into a folder. Installing a server would start it on every interface.
#
# usage: unpack.sh PACKAGE DIR
set -euo pipefail
[ -d "$2" ] && exit
mkdir -p "$(dirname "$2")"
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT

apt=(apt-get -qq -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")
download() { (cd "$work" && "${apt[@]}" download "$1"); }
if ! download "$1"; then
    if [ "$(id -u)" = 0 ]; then "${apt[@]}" update; else sudo "${apt[@]}" update; fi
    download "$1"
fi
dpkg-deb -x "$work"/*.deb "$work/files"
mv -T "$work/files" "$2"
