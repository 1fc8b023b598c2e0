#!/bin/bash
# Stands in for specnix-patch during `specnix prep`, which commits the tree at each note.
set -euo pipefail

# note WHEN PATCH: descriptor 8 leads to specnix, and 7 brings its answer.
note() {
  printf '%s %s\n' "$1" "${2##*/}" >&8
  read -r <&7
}

[[ $1 != git-init && $1 != check ]] || exec /step/bin/specnix-patch "$@"
note before "$2"
/step/bin/specnix-patch "$@"
note after "$2"
