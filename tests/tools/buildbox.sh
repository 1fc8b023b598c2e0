#!/bin/bash
# Runs Debian's buildbox as a Remote Execution cluster on loopback, with no root and no change to
# the system.
#
# usage: buildbox.sh PROGRAMS STORAGE PORT [JOBS]
#
# It is installed into the folder PROGRAMS, if need be. All its processes are in one namespace, so
# killing this one is like pulling its plug.
set -euo pipefail
mkdir -p "$1/bin" "$2"
programs=$(realpath "$1")

exec 9>"$programs/lock"
flock 9
if [ ! -x "$programs/bin/buildbox-casd" ]; then
    "$(dirname "$0")/unpack-suite.sh" sid "$programs/files" buildbox >&2
    libraries=$programs/files/usr/lib/x86_64-linux-gnu
    for name in buildbox-{run-hosttools,worker,casd}; do
        printf '#!/bin/bash\nexec %q --library-path %q %q "$@"\n' "$libraries/ld-linux-x86-64.so.2" \
            "$libraries" "$programs/files/usr/bin/$name" >"$programs/bin/$name"
        chmod +x "$programs/bin/$name"
    done
fi
exec 9>&-

# Its other way to stage files needs FUSE.
export BUILDBOX_STAGER=copy-or-link
exec unshare --map-current-user --mount-proc --pid --kill-child "$programs/bin/buildbox-casd" \
    --bind "127.0.0.1:$3" --buildbox-run "$programs/bin/buildbox-run-hosttools" --jobs "${4:-2}" "$2"
