# shellcheck shell=bash disable=SC2154 # pairs.spec sets `out`
# Pairs from clang. `clang.real` is the compiler without the wrapper that makes it deterministic.

bin=$(echo /usr/lib/llvm-*/bin)
clang() { "$bin/clang.real" "$@"; }
hip() { clang -x hip -nogpuinc -nogpulib -O2 -fPIC -c "$@"; }

six_arches() {
    hip --offload-arch=gfx900,gfx908,gfx90a,gfx942,gfx1030,gfx1100 -cuid=six \
        -DFIRST -DSECOND -DTHIRD -D"$(pick SAME CHANGED)" /tmp/kernels.cu -o six.o "$@"
    g++ -shared -o "$out" six.o
}
constant() { six_arches; }
constant_compressed() { six_arches --offload-compress; }

one_arch() { cp /tmp/kernels.cu . && hip --offload-arch=gfx90a -DFIRST "$PWD/kernels.cu" -o "$out" "$@"; }
unit_id() { one_arch; }
unit_id_compressed() { one_arch --offload-compress; }
unit_id_fixed() { one_arch -cuid=kernels; }

# As Tensile links them: one code object from many kernels' objects.
for unit in FIRST SECOND THIRD; do
    hip --offload-arch=gfx90a -cuid=$unit -D$unit /tmp/kernels.cu -o /tmp/$unit.o
    hip --offload-arch=gfx90a -cuid=$unit -D$unit --offload-device-only -S /tmp/kernels.cu \
        --no-gpu-bundle-output -o /tmp/$unit.s
    clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -c /tmp/$unit.s -o /tmp/$unit.device.o
    # Generated assembly states no sizes.
    sed '/^\s*\.size\s*_Z/d' /tmp/$unit.s >/tmp/unsized.s
    clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -c /tmp/unsized.s -o /tmp/$unit.unsized.o
done
units() { pick "FIRST SECOND THIRD" "THIRD FIRST SECOND" | tr ' ' '\n' | sed "s|.*|/tmp/&.$1|"; }
order() { units device.o | xargs "$bin/ld.lld" -shared -o "$out"; }
order_unsized() { units unsized.o | xargs "$bin/ld.lld" -shared -o "$out"; }
order_fixed() { units device.o | sort | xargs "$bin/ld.lld" -shared -o "$out"; }
order_of_units() { units o | xargs g++ -shared -o "$out"; }

for name in constant{,_compressed} unit_id{,_compressed,_fixed} order{,_unsized,_fixed,_of_units}; do
    pair "$name"
done
