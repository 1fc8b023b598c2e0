# shellcheck shell=dash disable=SC2154 # the executor sets `out`
# A root's topmost layer: mount points, and what maintainer scripts would have set up.
# The plan appends the calls.

# link PATH TARGET
link() {
    mkdir -p "$(dirname "$out/$1")"
    ln -sfn -- "$2" "$out/$1"
}

for folder in build dev etc out proc run step tmp; do
    mkdir -p "$out/$folder"
done
for folder in bin sbin lib lib64; do
    link "$folder" "usr/$folder"
done
# Specs and their makefiles expect bash as sh.
link usr/bin/sh bash

printf '%s\n' 'root:x:0:0:root:/:/bin/bash' 'builder:x:1000:1000:builder:/build:/bin/bash' \
    'nobody:x:65534:65534:nobody:/:/bin/false' >"$out/etc/passwd"
printf '%s\n' 'root:x:0:' 'builder:x:1000:' 'nogroup:x:65534:' >"$out/etc/group"
printf '%s\n' '127.0.0.1 localhost' '::1 localhost' >"$out/etc/hosts"
