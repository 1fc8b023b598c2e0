#!/bin/bash
# Installs the Python packages that NAME.txt pins into a folder of their own.
# usage: get-python-tool.sh NAME DIR
set -euo pipefail
pins=$(dirname "$0")/$1.txt
shift
cmp -s "$pins" "$1/installed.txt" && exit

python3 -c 'import ensurepip' 2>/dev/null || "$(dirname "$0")/install.sh" python3-venv
python3 -m venv --clear "$1"
"$1/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$pins"
cp "$pins" "$1/installed.txt"
