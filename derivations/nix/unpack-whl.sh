# shellcheck shell=bash
# Unpacks a wheel in the tools root, to the same files as the engine's own unpacker.
set -euo pipefail
shopt -s nullglob
export PATH=/usr/bin LC_ALL=C.UTF-8
prefix=/out/usr/lib/cpython
site=$prefix/site-packages

mkdir -p "$site"
unzip -q /step/archive -d "$site"
chmod -R u+rw "$site"
find "$site" -type l -delete
for part in "$site"/*.data/*/; do
    case $part in
    */data/) place=$prefix ;;
    */headers/) place=$prefix/include/python ;;
    */platlib/ | */purelib/) place=$site ;;
    */scripts/) place=$prefix/bin && chmod -R u+x "$part" ;;
    *) continue ;;
    esac
    mkdir -p "$place"
    cp -RlT "$part" "$place"
    rm -r "$part"
done
find /out -mindepth 1 -type d -empty -delete
