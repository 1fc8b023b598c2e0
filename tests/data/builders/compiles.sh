# shellcheck shell=bash
# Compiles through the engine and then whole, and fails unless both give the same files.
mkdir include
ln -s include linked
echo '__device__ int twice(int n) { int unused; return 2 * n; }' >include/twice.h
printf '%s\n' '#include "twice.h"' '__global__ void k(int *p) { *p = twice(*p); }' >k.cu
echo 'static int one(void) { return 1; }' >include/one.h
printf '%s\n' '#include "one.h"' 'int f(void) { return one(); }' >plain.c
echo 'some data' >data
printf '%s\n' '__asm__(".data; .incbin \"data\"");' >embeds.c

compile() {
    /usr/local/cuda/bin/nvcc -lineinfo -Ilinked -MD -c k.cu -o k.o \
        -gencode arch=compute_75,code=sm_75 -gencode arch=compute_86,code=sm_86
    gcc -g -Iabsent -Ilinked -MD -c plain.c -o plain.o
    gcc -c embeds.c -o embeds.o
    sha256sum ./*.o ./*.d
    rm ./*.o ./*.d
}
set +x
compile >engine 2>&1
SPECNIX_COMPILE=whole compile >direct 2>&1
grep 'never referenced' engine
diff direct engine
