#!/bin/bash
# Installs NVIDIA's compiler from PyPI into a folder, unless it is there. usage: get-cuda.sh DIR
set -euo pipefail
folder=${1:?usage: get-cuda.sh DIR}

mkdir -p "$folder"
exec 3<"$folder"
flock 3
[ ! -e "$folder/done" ] || exit 0
python3 -m venv "$folder/venv"
"$folder/venv/bin/pip" install --quiet --upgrade --target "$folder" 'cuda-toolkit[nvcc,cccl,crt,nvvm,cudart]==13.0.2'
touch "$folder/done"
