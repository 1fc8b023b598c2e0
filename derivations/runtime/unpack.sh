#!/bin/bash
# specnix-unpack [-v] [-C] FILE: unpacks a source into the current folder, as %setup does.
# With -C, an archive's single top folder is left out.
set -euo pipefail

verbose=() flatten=''
while getopts vC option; do
  case $option in
    v) verbose=(-v) ;;
    C) flatten=1 ;;
    *) exit 2 ;;
  esac
done
source=${!OPTIND}

extract() {
  local start
  LC_ALL=C IFS= read -r -d '' -n 4 start <"$source" || true
  case $start in
    $'PK\3\4' | $'PK\5\6') unzip -qq -o "$source" -d "$1" ;;
    $'7z\xbc\xaf') 7za x -y "-o$1" "$source" ;;
    *) tar -x "${verbose[@]}" --no-same-owner -f "$source" -C "$1" ;;
  esac
}

if [[ ! $flatten ]]; then
  extract .
  exit
fi

scratch=$(mktemp -d .unpack.XXXXXX)
extract "$scratch"
shopt -s dotglob nullglob
entries=("$scratch"/*)
if [[ ${#entries[@]} == 1 && -d ${entries[0]} && ! -L ${entries[0]} ]]; then
  entries=("${entries[0]}"/*)
fi
((${#entries[@]} == 0)) || cp -al -- "${entries[@]}" .
chmod -R u+w "$scratch"
rm -rf "$scratch"
