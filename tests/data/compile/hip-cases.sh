# shellcheck shell=bash
# The cases of compare.sh for hipcc and clang. The folder holds tiny.h.

mkdir system
echo '#define FROM_SYSTEM 1' >system/system.h
echo '#define ON_DEVICE 3' >'device header.h'
cat >anonymous.hip <<'END'
#include <system.h>
#include "tiny.h"
#ifdef __HIP_DEVICE_COMPILE__
#include "device header.h"
#endif
namespace { __device__ int counter; __global__ void fill(int *p) { int unused; *p = FROM_SYSTEM + counter++; } }
const void *kernel() { return (void *)fill; }
const void *variable() { return &counter; }
END
cat >real.cpp <<'END'
#include <hip/hip_runtime.h>
__global__ void wave(float *p) { p[threadIdx.x] = sinf(p[threadIdx.x]); }
END
printf '%s\n' '#include "tiny.h"' '__global__ void date(char *p) { *p = __DATE__[0]; }' >'dated unit.hip'
printf '%s\n' '#include "tiny.h"' '__global__ void broken() { missing(); }' >broken.hip
echo 'const char *file() { return __FILE__; }' | tee host.c >host.cpp
echo 's_endpgm' >kernel.s
echo '-nogpuinc -isystem system --offload-arch=gfx1100,gfx90a:xnack+' >options
one=(-nogpuinc --offload-arch=gfx1100)
# Only ROCm's own clang has AMD's name too.
amd=${HIP_CLANG_PATH:+clang} amd=${amd:-amdclang}
# clang 17 cannot compress.
compress=$(clang --help | grep -o -m1 -e --offload-compress)

compare hipcc hipcc --offload-arch=gfx1100 -g -c real.cpp -o out/a.o
compare anonymous "$amd++" @options -O2 -Wall -MD -MT target -MF out/deps -c anonymous.hip -o out/a.o
compare debug clang++ @options ${compress:+"$compress"} -g -O1 -c "$PWD/anonymous.hip" -o out/b.o
compare recorded clang++ "${one[@]}" -isystem system -g3 -fdebug-macro -{f,g}record-command-line -flto=thin \
	-c anonymous.hip -o out/a.o
compare dated "$amd" "${one[@]}" -c 'dated unit.hip' -o out/a.o
compare broken clang++ "${one[@]}" -c broken.hip -o out/a.o
compare relocatable clang++ @options -fgpu-rdc -c anonymous.hip -o out/a.o
compare relocatable-dated clang++ "${one[@]}" -fgpu-rdc -g -MD -c 'dated unit.hip' -o out/a.o
# clang 17 takes the option, and keeps to its old driver unless it is given -fgpu-rdc.
compare new-driver clang++ @options --offload-arch=gfx90a:xnack-,gfx1030 --offload-new-driver ${compress:+"$compress"} \
	-O2 -g -MD -c anonymous.hip -o out/a.o
compare new-relocatable clang++ @options --offload-new-driver -fgpu-rdc -c anonymous.hip -o out/a.o
compare no-arch hipcc -nogpuinc -c host.cpp -o out/a.o
compare c clang -g -O2 -Wmissing-prototypes -Lunused -MMD -c host.c -o out/a.o
compare assembly "$amd" -target amdgcn-amd-amdhsa -mcpu=gfx1100 -c kernel.s -o out/a.o
