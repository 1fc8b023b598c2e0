# shellcheck shell=bash
# The cases of compare.sh for nvcc and gcc.
nvcc=/usr/local/cuda/bin/nvcc

mkdir system
echo '#define FROM_SYSTEM 1' >system/system.h
echo '#define FROM_OWN 2' >'own header.h'
echo '#define ON_DEVICE 3' >device.h
cat >anonymous.cu <<'END'
#include <system.h>
#include "own header.h"
#ifdef __CUDA_ARCH__
#include "device.h"
#endif
namespace { __global__ void fill(int *p) { int unused; *p = FROM_SYSTEM + FROM_OWN; } }
void launch(int *p) { fill<<<1, 1>>>(p); }
END
cat >internal.cu <<'END'
static __global__ void fill(int *p) { *p = 1; }
static struct Start { Start() { fill<<<1, 1>>>(nullptr); } } start;
END
cat >'dated unit.cu' <<'END'
__device__ const char *date = __DATE__;
__device__ int arches[] = {__CUDA_ARCH_LIST__};
END
echo '__global__ void broken() { missing(); }' >broken.cu
echo 'int host_only() { return 1; }' >host.cpp
echo '-isystem system -rdc=true -lineinfo -MMD -MP' >options

sm() { for arch; do echo "-gencode=arch=compute_$arch,code=sm_$arch"; done; }

mapfile -t two < <(sm 86 75)
compare anonymous env NVVM_FLAGS=-generate-line-info OCG_FLAGS=-maxrregcount=40 \
	"$nvcc" "${two[@]}" -isystem system -MD -MT target -MF out/deps -c anonymous.cu -o out/a.o
compare debug "$nvcc" -keep-device-functions "${two[@]}" -G -g -c internal.cu
compare relocatable "$nvcc" --options-file options -t 2 '-gencode=arch=compute_80,code=[sm_80,sm_86,lto_80]' \
	-c anonymous.cu -o out/a.o
compare ptx "$nvcc" -gencode=arch=compute_75,code=compute_75 -Xcompiler -g3 -c 'dated unit.cu' -o out/a.o
compare broken "$nvcc" -arch=sm_86 -c broken.cu -o out/a.o
compare host "$nvcc" -c host.cpp -o out/a.o
compare gcc g++ -g -O2 -flto -Wmissing-declarations -MD -c host.cpp -o out/a.o
