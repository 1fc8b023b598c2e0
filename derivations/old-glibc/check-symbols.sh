#!/bin/bash
# check-symbols FILE: fails if the file needs a symbol version that manylinux_2_28 lacks.
# check-symbols: passes on those of the versions on standard input that it has.
set -euo pipefail

# having 1|0: the versions that are, or are not, within the limits.
having() {
    awk -v wanted="$1" '
        BEGIN { split("GLIBC 2.28 GLIBCXX 3.4.24 CXXABI 1.3.11 GCC 7.0.0", words)
                for (at = 1; at in words; at += 2) newest[words[at]] = words[at + 1] }
        function number(text, parts) { split(text, parts, "."); return parts[1] * 1e6 + parts[2] * 1e3 + parts[3] }
        { split($0, name, "_")
          is_newer = name[1] in newest && (number(name[2]) > number(newest[name[1]]) || name[2] == "ABI")
          if (is_newer != wanted) print }'
}

if (($# == 0)); then
    having 1
    exit
fi
newer=$(readelf --version-info --wide "$1" | sed -n 's/.* Name: \([^ ]*\) .* Version: .*/\1/p' | having 0 | sort -uV)
if [[ $newer ]]; then
    echo "needs ${newer//$'\n'/, }, which a machine with glibc 2.28 lacks; something in it was not built by gcc here"
    exit 1
fi
