# shellcheck shell=bash
# Fills /out with a layer that puts the wrapper in the place of each compiler of this root.
set -euo pipefail
shopt -s nullglob

# Every name of a compiler is a chain of links that ends at one of these programs. They find their
# parts from where they lie, so each stays in its folder.
host=(/usr/bin/x86_64-linux-gnu-g{cc,++,fortran}-[0-9]* /usr/lib/llvm-*/bin/clan[g])
((${#host[@]})) || exit 0
mapfile -t host < <(readlink -e "${host[@]}")

if [[ ! -e /usr/include/stdio.h ]]; then
	echo "this root has a compiler but no C library to build with: add glibc-devel to BuildRequires" >&2
	exit 1
fi
cd /step
compile() { "${host[0]}" -O1 -s "$@"; }
compile -o /build/wrapper wrapper.c settings.c words.c unit-id.c

for compiler in "${host[@]}"; do
	install -D "$compiler" "/out$compiler.real"
	install /build/wrapper "/out$compiler"
done

for compiler in /usr/local/cuda-*/bin/nvcc.real; do
	[[ ! -L ${compiler%/bin/*} ]] || continue
	install -D /build/wrapper "/out${compiler%.real}"
	mkdir -p /out/usr/lib/specnix
	compile -shared -fPIC -o /out/usr/lib/specnix/libsteady.so steady.c
done
