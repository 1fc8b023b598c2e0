# shellcheck shell=bash
# Fills /out with a layer that puts a wrapper in front of each clang of this root.
set -euo pipefail
template=$(</step/wrapper)

# Every name of clang is a chain of links that ends at one small program, and hipcc runs one of those
# names. So the wrapper takes that program's place. A copy stays beside it, since clang finds its
# headers and its other programs from where it lies.
for name in /usr/lib/llvm-*/bin/clang; do
	program=$(readlink -e "$name")
	mkdir -p "/out${program%/*}"
	cp "$program" "/out$program.real"
	printf '%s\n' "${template/@compiler@/$program.real}" >"/out$program"
	chmod 755 "/out$program" "/out$program.real"
done
