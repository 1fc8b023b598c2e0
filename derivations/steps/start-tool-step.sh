# shellcheck shell=dash
# The engine starts a tool step with this. $0 is busybox, the only program that there is.
# On a disk, the links to its applets would take longer than most steps.
"$0" --install -s /dev/shm
PATH=/dev/shm exec "$0" sh -e /step/script
