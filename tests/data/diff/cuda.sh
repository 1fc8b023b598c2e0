# shellcheck shell=bash disable=SC2154 # pairs.spec sets `out`
# Pairs from nvcc. `nvcc.real` is the compiler without the wrapper that makes it deterministic.

toolkit=/usr/local/cuda-12.6
steady() { $toolkit/bin/nvcc -Wno-deprecated-gpu-targets -Xcompiler=-fPIC "$@"; }
bare() { $toolkit/bin/nvcc.real -arch=sm_80 "$@"; }

constant() {
    local arches=()
    for arch in 52 61 75 80 86 90; do
        arches+=(-gencode "arch=compute_$arch,code=[sm_$arch,compute_$arch]")
    done
    steady "${arches[@]}" -DFIRST -DSECOND -DTHIRD -D"$(pick SAME CHANGED)" \
        -Xfatbin=-compress-all -c /tmp/kernels.cu -o /tmp/six.o
    g++ -shared -o "$out" /tmp/six.o
}

temporary_names() { bare -DFIRST -c /tmp/kernels.cu -o "$out"; }
temporary_names_fixed() {
    bare -DFIRST --objdir-as-tempdir -c /tmp/kernels.cu -o /tmp/fixed.o && mv /tmp/fixed.o "$out"
}
process_id_in_names() { bare -DHIDDEN -c /tmp/kernels.cu -o "$out"; }

path_in_names() {
    cp /tmp/kernels.cu . && steady -arch=sm_80 -DFIRST -DHIDDEN -c "$PWD/kernels.cu" -o "$out"
}

for unit in FIRST THIRD; do
    steady -arch=sm_80 -D$unit -c /tmp/kernels.cu -o /tmp/$unit.o
done
order() { g++ -shared -o "$out" /tmp/"$(pick FIRST THIRD)".o /tmp/"$(pick THIRD FIRST)".o; }
order_stripped() { order && strip "$out"; }
other_kernel() { cp /tmp/"$(pick FIRST THIRD)".o "$out"; }

for name in constant temporary_names{,_fixed} process_id_in_names path_in_names \
    order{,_stripped} other_kernel; do
    pair "$name"
done
