#!/bin/bash
# Runs Debian's Ceph in memory, with its S3 gateway on loopback, with no root and no change to the system.
#
# usage: ceph.sh PROGRAMS DATA PORT MONITOR-PORT
#
# It is installed into the folder PROGRAMS, if need be. Its one user has the key in AWS_ACCESS_KEY_ID
# and AWS_SECRET_ACCESS_KEY. All its processes are in one namespace, and end with the gateway.
set -euo pipefail
programs=$1 data=$2
libraries=$programs/usr/lib/x86_64-linux-gnu

if [ $$ != 1 ]; then
    if [ ! -d "$programs" ]; then
        "$(dirname "$0")/unpack-suite.sh" bookworm "$programs.partial" ceph-mon ceph-osd radosgw >&2
        mv -T "$programs.partial" "$programs"
    fi
    exec unshare --map-current-user --mount-proc --pid --kill-child "$0" "$@"
fi

run() {
    "$programs/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path \
        "$libraries:$libraries/ceph:$programs/usr/lib:$programs/lib/x86_64-linux-gnu" \
        "$programs/usr/bin/$1" "${@:2}"
}

mkdir -p "$data"/{mon,osd}
export CEPH_CONF=$data/ceph.conf
cat >"$CEPH_CONF" <<END
[global]
fsid = $(cat /proc/sys/kernel/random/uuid)
mon host = v2:127.0.0.1:$4
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
admin socket =
log file =
mon cluster log to file = false
run dir = $data
crash dir = $data
mon data = $data/mon
osd data = $data/osd
erasure code dir = $libraries/ceph/erasure-code
plugin dir = $libraries/ceph
osd class dir = $libraries/rados-classes
osd objectstore = memstore
osd pool default size = 1
osd crush chooseleaf type = 0
mon data avail crit = 0
paxos propose interval = 0.01
rgw frontends = beast endpoint=127.0.0.1:$3
[osd]
public addr = 127.0.0.1
cluster addr = 127.0.0.1
END

run ceph-mon --mkfs --id a
run ceph-mon -f --id a &
PYTHONHOME=$programs/usr PYTHONPATH=$programs/usr/lib/python3/dist-packages \
    run python3 "$programs/usr/bin/ceph" --connect-timeout 120 osd create
run ceph-osd --mkfs --id 0
run ceph-osd -f --id 0 &
run radosgw-admin user create --uid test --display-name test \
    --access-key "$AWS_ACCESS_KEY_ID" --secret "$AWS_SECRET_ACCESS_KEY"
run radosgw -f
