# shellcheck shell=bash
# Holds made-up commands to three rules, and writes each breach to RESULTS/breaches.
# Usage: property.sh RESULTS, with the calls of `check NAME PREPARE COMPILE LINK` appended.
results=$1
touch "$results"/{breaches,linked,refused}
# shellcheck disable=SC2034 # the commands use them
export INC='inc' WORD=word
PATH=$PATH:/usr/local/cuda/bin

mkdir inc 'inc dir'
echo '#define FROM_HEADER 7' | tee inc/own.h >'inc dir/own.h'
# One source for each element type. It exports nothing, so only its id tells its objects apart.
cat >op.cpp <<'END'
#include <own.h>
#ifdef __HIP__
#include "../tiny.h"
#elif !defined __CUDACC__
#define __global__
#endif
extern "C" void enrol(const char *, const void *);
namespace {
__global__ void twice(ELEM *p) { *p *= FROM_HEADER; }
struct Entry { Entry() { enrol(TEXT, (const void *)twice); } } entry;
}
END

# Compiles both units, and prints all that came of it.
# shellcheck disable=SC2317 # `check` calls it
both() {
	rm -f ./*.o ./*.d ./*.gcno ./*.dwo
	for E in float double; do
		(export E && eval "$prepare" && touch -d @1000 ./*.* && eval "$compile") 2>&1
		echo "status $?"
		[[ ! -e op.o ]] || mv op.o $E.o
	done
	sha256sum ./*.o ./*.d ./*.gcno ./*.dwo 2>/dev/null
}

# The compilers with no wrapper before them.
# shellcheck disable=SC2317
unwrap() {
	nvcc() { nvcc.real "$@"; }
	g++() { (exec -a /usr/bin/g++ "$(readlink -e /usr/bin/g++).real" "$@"); }
	hipcc() { (exec -a clang++ "$(readlink -e /usr/bin/clang++).real" -x hip "$@"); }
}

check() {
	local name=$1 prepare=$2 compile=$3 link=$4 first way
	breach() { printf '%s: %s\n  %s\n  %s\n' "$name" "$1" "$prepare" "$compile" >>"$results/breaches"; }
	mkdir "$name" && cp -r op.cpp inc 'inc dir' "$name" && cd "$name" || exit
	first=$(SPECNIX_COMPILE=whole both)
	for way in whole cold cached; do
		SPECNIX_COMPILE=${way/c*/} both >again
		[[ $first == "$(<again)" ]] || breach "$way differs: $(diff <(echo "$first") again)"
	done
	if eval "$link float.o double.o -o ops.so" 2>refused; then
		echo "$name" >>"$results/linked"
	elif (export SPECNIX_COMPILE=whole && unwrap && both && eval "$link float.o double.o -o ops.so") &>/dev/null; then
		breach "it links only with no wrapper: $first $(<refused)"
	else
		printf '%s\n  %s\n' "$compile" "$(grep -m1 -iE 'error|fatal' - refused <<<"$first")" >>"$results/refused"
	fi
	cd ..
}
