# shellcheck shell=bash
# Runs each case as plain Nix would or through the engine, and keeps all that each run gave.
# Usage: compare.sh RESULTS WAYS, with the calls of `compare NAME COMMAND...` appended.
results=$1 ways=$2

compare() {
	local name=$1 way
	shift
	for way in $ways; do
		mkdir out
		SPECNIX_COMPILE=${way#engine} "$@" >out/stdout 2>out/stderr
		echo $? >out/status
		[[ ! -e internal.o ]] || mv internal.o out
		# As text, so that packaging does not strip it.
		for object in out/*.o; do [[ ! -e $object ]] || { base64 "$object" >"$object.txt" && rm "$object"; }; done
		mkdir -p "$results/$way"
		mv out "$results/$way/$name"
		# The source's time must not reach the object.
		touch -d '+1 hour' ./*.*
	done
}
