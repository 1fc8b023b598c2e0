#!/bin/bash
# specnix-unpack [-v] [-C | -n FOLDER] FILE: unpacks a source into the current folder, as %setup does.
# With -C, an archive's single top folder is left out. With -n, it becomes FOLDER.
set -euo pipefail

verbose=() flatten='' wanted=''
while getopts vCn: option; do
  case $option in
    v) verbose=(-v) ;;
    C) flatten=1 ;;
    n) wanted=$OPTARG ;;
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

# Distributions and forges pack one tree under several names. Another version is another tree.
rename_top_folder() {
  local entry added=()
  [[ $wanted && ! -e $wanted && $wanted != */* ]] || return 0
  for entry in *; do
    [[ /$before/ == *"/$entry/"* ]] || added+=("$entry")
  done
  [[ ${#added[@]} == 1 && -d ${added[0]} ]] || return 0
  [[ ! ${added[0]} =~ [0-9]+(\.[0-9]+)+ || "-$wanted-$RPM_PACKAGE_VERSION-" == *[!0-9.]"${BASH_REMATCH[0]}"[!0-9.]* ]] || return 0
  mv -T -- "${added[0]}" "$wanted"
  echo "${source##*/} unpacks to ${added[0]}, which was taken for the $wanted that the spec expects" >>/out/warnings
}

shopt -s dotglob nullglob
if [[ ! $flatten ]]; then
  before=$(printf '%s/' *)
  extract .
  rename_top_folder
  exit
fi

scratch=$(mktemp -d .unpack.XXXXXX)
extract "$scratch"
entries=("$scratch"/*)
if [[ ${#entries[@]} == 1 && -d ${entries[0]} && ! -L ${entries[0]} ]]; then
  entries=("${entries[0]}"/*)
fi
((${#entries[@]} == 0)) || cp -al -- "${entries[@]}" .
chmod -R u+w "$scratch"
rm -rf "$scratch"
