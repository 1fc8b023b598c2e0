#!/bin/bash
# Usage: make-samples.sh TOOLKIT SOURCES [FLAG...]
# Fills the current folder with GPU code in every kind of file. Beside each FILE, the folder
# FILE.dump holds the cubins and the PTX that cuobjdump extracts from it. Each FLAG goes to the
# compile of packed.o.
set -eu
toolkit=$1
sources=$2
shift 2
# The oldest architecture that the toolkit has.
old=$("$toolkit/bin/nvcc" --list-gpu-arch | grep -qx compute_52 && echo 52 || echo 75)
nvcc() { "$toolkit/bin/nvcc" -Wno-deprecated-gpu-targets -Xcompiler=-fPIC "$@"; }

nvcc -c "$sources/kernels.cu" -o plain.o -Xfatbin=-compress=false \
    -gencode "arch=compute_$old,code=[sm_$old,sm_80,compute_$old]"
nvcc -c "$sources/hopper.cu" -o packed.o -Xfatbin=-compress-all "$@" \
    -gencode 'arch=compute_90,code=[sm_90,compute_90]' -gencode arch=compute_90a,code=sm_90a
nvcc -c "$sources/hopper.cu" -o relocatable.o -rdc=true -gencode arch=compute_90a,code=sm_90a
nvcc -c "$sources/kernels.cu" -o ptx.o -gencode arch=compute_75,code=compute_75
nvcc -c -x cu /dev/null -o empty.o -gencode arch=compute_86,code=sm_86
ar rcD all.a plain.o packed.o ptx.o empty.o
g++ -shared -o all.so plain.o packed.o empty.o
g++ -o program plain.o packed.o -L"$toolkit/lib64" -lcudart

for file in *.o all.a all.so program; do
    mkdir "$file.dump"
    (cd "$file.dump" && "$toolkit/bin/cuobjdump" -all -xelf all -xptx all "../$file")
done

# The toolkit's own limits.
"$toolkit/bin/ptxas" --help | grep -o "'sm_[0-9a-z]*'" | tr -d "'" >arches
sed -n 's/^#if __GNUC__ > \([0-9]*\)$/\1/p' "$toolkit/include/crt/host_config.h" >newest-gcc

if [ "$old" = 75 ]; then
    # Headers of several lengths, for images that are compressed together.
    nvcc -c "$sources/kernels.cu" -o blackwell.o -lineinfo -Xfatbin=-compress-all "$@" \
        -gencode 'arch=compute_100f,code=[sm_100f,compute_100f]' -gencode arch=compute_100a,code=sm_100a \
        -gencode 'arch=compute_120,code=[sm_120,compute_120]' -gencode arch=compute_107,code=sm_107
    mkdir blackwell.o.dump
    cd blackwell.o.dump
    exec "$toolkit/bin/cuobjdump" -all -xelf all -xptx all ../blackwell.o
fi

# Each kernel alone, for each instruction set.
mkdir kernels
nvcc -ptx "$sources/kernels.cu" -o kernels.ptx -arch=compute_52
sed -n 's/.*\.entry \([a-z_]*\).*/\1/p' kernels.ptx | while read -r kernel; do
    nvcc -fatbin kernels.ptx -o "kernels/$kernel" -Xptxas "--entry=$kernel" \
        -gencode 'arch=compute_52,code=[sm_52,sm_61,sm_75,sm_86,sm_90]'
done

# With -G the stack is reached by the same instructions as global memory.
mkdir debug
sed -n 's/^KERNEL(\([a-z_]*\),.*/\1/p' "$sources/debug.cu" | while read -r kernel; do
    sed "/^KERNEL($kernel,/!{/^KERNEL(/d}" "$sources/debug.cu" >one.cu
    nvcc -G -fatbin one.cu -o "debug/$kernel" \
        -gencode 'arch=compute_52,code=[sm_52,sm_61,sm_75,sm_86,sm_90]'
    rm one.cu
done
