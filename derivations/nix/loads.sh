# shellcheck shell=bash disable=SC2154 # use.nix sets `from_driver`
# Checks that each program and library of the payloads finds its libraries in the run-time root.
set -euo pipefail
shopt -s extglob

find /step/payloads/ -type f \( -perm -u+x -o -name '*.so*' \) ! -path '*/usr/lib/debug/*' -print0 |
    while IFS= read -r -d '' file; do
        file=/${file#/step/payloads/*/}
        # ldd fails on a script, a static program or GPU code, none of which needs a library.
        needs=$(ldd "$file" 2>&1) || continue
        echo "$file" >>/out/checked
        while read -r name rest; do
            # shellcheck disable=SC2053 # it is a pattern
            if [[ $rest == *'not found'* && $name != $from_driver ]]; then
                echo "error: $file cannot load in the run-time root: $name $rest" >&2
                exit 1
            fi
        done <<<"$needs"
    done
