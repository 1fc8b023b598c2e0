# shellcheck shell=bash disable=SC2154,SC2034 # it follows property.sh, and shares its variables
# The rules for the launcher. A hit in another folder equals a compile there with an empty cache,
# it fails only where the plain compiler does, and what links without it links with it.
touch "$results/hits"
LIBRARY_PATH=$(dirname "$(command -v nvcc)")/../lib
export LIBRARY_PATH

# launched STORE: compiles both units through that store.
launched() {
	export -f both
	prepare=$prepare compile=$compile specnix -q --store "$results/$1" cached --report report -- bash -c both
}

check() {
	local name=$1 prepare=$2 compile=$3 link=${4/clang++ --offload-arch=gfx1100/hipcc --offload-arch=gfx1030} plain hit fresh place
	compile=${compile/gfx1100/gfx1030}
	breach() { printf '%s: %s\n  %s\n  %s\n' "$name" "$1" "$prepare" "$compile" >>"$results/breaches"; }
	for place in "$name" "$name-elsewhere"; do mkdir "$place" && cp -r op.cpp inc 'inc dir' "$place"; done
	(cd "$name" && launched shared >/dev/null)
	cd "$name-elsewhere" || exit
	plain=$(both)
	eval "$link float.o double.o -o ops.so" 2>refused && place=links
	fresh=$(launched "$name-store")
	hit=$(launched shared)
	if grep -q '"compiles":{[^}]*"whole":0' report; then
		[[ $hit == "$fresh" ]] || breach "a hit differs: $(diff <(echo "$fresh") <(echo "$hit"))"
		grep -q '"compiles":{"reused":0' report || echo "$name" >>"$results/hits"
	fi
	[[ $(grep ^status <<<"$hit") == "$(grep ^status <<<"$plain")" ]] || breach "it ends otherwise: $hit"
	if eval "$link float.o double.o -o ops.so" 2>refused; then
		echo "$name" >>"$results/linked"
	elif [[ $place == links ]]; then
		breach "it links only with no launcher: $(<refused)"
	else
		printf '%s\n  %s\n' "$compile" "$(grep -m1 -iE 'error|fatal' - refused <<<"$plain")" >>"$results/refused"
	fi
	cd ..
}
