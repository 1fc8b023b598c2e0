#!/bin/bash
# build-shell COMMAND...: runs it with the folder and the build flags that a section starts with.

if [[ ! -d $RPM_BUILD_DIR ]] && ! specnix-section prep >/build/prep.log 2>&1; then
  tail /build/prep.log >&2
fi

for section in /step/sections/{build,install}; do
  if [[ -e $section ]]; then
    eval "$(sed '\,^\. /step/runtime/section.sh,,$d' "$section")"
    break
  fi
done
export RPM_BUILD_NCPUS=$SPECNIX_JOBS
exec "$@"
