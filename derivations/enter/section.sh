#!/bin/bash
# specnix-section NAME: runs one section of the spec as the build does, such as `build` for %build.
name=${1#%}

if [[ $name == prep ]]; then
  eval "$(sed -E '/^(rename_source_folder |withhold_lfs_pointers$|run_section (conf|build) |empty_buildroot$)/,$d' /step/script)"
elif call=$(grep "^run_section $name " /step/script); then
  # shellcheck source=derivations/runtime/step.sh
  . /step/runtime/step.sh
  [[ $name != install ]] || empty_buildroot
  eval "$call"
else
  echo "usage: specnix-section NAME; this spec has: $(cd /step/sections && echo *)" >&2
  exit 2
fi
