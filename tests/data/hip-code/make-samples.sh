# shellcheck shell=bash
# Fills this folder with AMD code in every kind of file, and with what LLVM's tools find in it.
# The folder holds tiny.h. Usage: make-samples.sh PROCESSOR...
set -eu

unit() { printf '#include "tiny.h"\n%s\n' "$2" >"$1.hip"; }
compile() {
	local name=$1
	shift
	clang++ -nogpuinc -O2 -fPIC "${@/#gfx/--offload-arch=gfx}" -c "$name.hip" -o "$name.o"
}

# As in Composable Kernel, the body is there only for the GPUs that have its instructions.
unit matrix '__global__ void matrix(int *p) {
#ifdef __gfx90a__
  *p += 1;
#endif
}'
unit copy '__device__ __attribute__((noinline)) int twice(int x) { return 2 * x; }
__global__ void copy(int *to, int *from) { *to = twice(*from); } __global__ void idle() {}'
unit trap '__global__ void trap(int *p) { if (p) __builtin_trap(); }'
unit data '__device__ int data = 1;'
unit relocatable '__global__ void relocatable(int *p) { *p = 1; }'
unit every '__global__ void every(int *p) { *p = 1; }'
unit none '__global__ void none(int *p) { if (p) __builtin_trap(); }'

# clang 17 has neither compression nor gfx12.
compress=$(clang --help | grep -o -m1 -e --offload-compress || true)
families=(gfx803 gfx900 gfx942 gfx1030 gfx1100 ${compress:+gfx1200 gfx11-generic})
compile matrix gfx90a:xnack+ gfx1101
compile copy gfx1100 gfx906:sramecc+:xnack- ${compress:+"$compress"}
compile trap gfx1102 ${compress:+"$compress"}
compile data gfx1103
compile relocatable gfx1030 -fgpu-rdc
compile every "${families[@]}"
compile none "${families[@]}"
echo "${families[*]}" >families
ar rc all.a matrix.o copy.o trap.o data.o relocatable.o
clang++ -shared matrix.o copy.o trap.o data.o -o all.so

for name in matrix copy trap data; do
	llvm-objcopy --dump-section ".hip_fatbin=$name.bundle" "$name.o"
	mkdir "$name.dump"
	for id in $(clang-offload-bundler -list -type=o "-input=$name.bundle" | grep amdgcn); do
		file=$name.dump/gfx${id#*gfx}
		clang-offload-bundler -unbundle -type=o "-input=$name.bundle" "-targets=$id" "-output=$file"
		llvm-readelf --symbols --wide "$file" | sed -n '/\.symtab/,$p' | sort -k2,2 |
			awk '$4 == "FUNC" { print $8, $3 }' >"$file.functions"
	done
done
if [[ -n $compress ]]; then
	COMPRESSED_BUNDLE_FORMAT_VERSION=2 clang-offload-bundler -compress -type=o -output=version-2.bundle \
		-targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx1100 -input=/dev/null -input=copy.dump/gfx1100
fi

# The driver alone says what it takes, so the wrapper is left out.
takes() { ! SPECNIX_COMPILE=nested clang++ -### -nogpuinc "--offload-arch=$1" -c data.hip 2>&1 | grep -q 'error: '; }
mkdir processors
for processor; do
	takes "$processor" || continue
	echo s_endpgm | llvm-mc -triple=amdgcn-amd-amdhsa "-mcpu=$processor" -filetype=obj -o "processors/$processor"
	echo "$processor" >>taken
	for arch in "$processor":{sramecc,xnack}+; do
		! takes "$arch" || echo "$arch" >>taken
	done
done
