# shellcheck shell=bash disable=SC2154 # the plan sets `prefix`
# Fills /out with a layer in which every name of gcc leads to conda's, which builds for glibc 2.28.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C

target=x86_64-conda-linux-gnu
own=$(echo "$prefix/lib/gcc/$target"/*/)
sysroot=$prefix/$target/sysroot
base_libraries=/usr/lib/x86_64-linux-gnu
mkdir -p "/out$own" "/out$prefix/$target/lib" /out/usr/bin "/out$base_libraries"
install /step/check-symbols /out/usr/bin/

for name in gcc g++; do
    compiler=$prefix/bin/$target-$name
    install -D "$compiler" "/out$compiler.real"
    install /usr/bin/gcc "/out$compiler"
    for program in /usr/bin/x86_64-linux-gnu-"$name"-[0-9]*; do
        [[ $program == *.real ]] || ln -s "$compiler" "/out$program"
    done
done
# They load the plug-in for link-time optimisation, which must be the compiler's own.
for name in ar nm ranlib; do
    ln -s "$prefix/bin/$target-gcc-$name" "/out/usr/bin/gcc-$name"
done

# conda keeps this name in a package that chooses among OpenMP libraries.
ln -s libgomp.so "/out$prefix/lib/libgomp.so.1"

# Build systems that look for these by name must not find the base's, which are newer.
for library in "$sysroot"/usr/lib64/lib{anl,c,dl,m,pthread,resolv,rt,util}.so; do
    ln -s "$library" "/out$base_libraries/"
done

# This takes the place of conda's own, which gives every program a RUNPATH.
cat >"/out$own/specs" <<EOF
$("$prefix/bin/$target-gcc" -dumpspecs)

*cpp:
+ -idirafter /usr/include

*link_libgcc:
+ -L$base_libraries -L/usr/lib64 --exclude-libs libstdc++_newer.a

EOF

# Programs link against a stand-in for libstdc++ that has only its old symbols, and take the newer
# ones from the static library.
readelf --dyn-syms --wide "$prefix/lib/libstdc++.so.6" |
    awk '$7 ~ /^[0-9]+$/ && split($8, name, /@+/) == 2 { print name[2], name[1], $4, $3 }' | sort -V >symbols
cut -d' ' -f1 symbols | uniq | bash /step/check-symbols >versions
awk 'NR == FNR { is_old[$1]; next } $1 in is_old { newest[$2] = $0 } END { for (it in newest) print newest[it] }' \
    versions symbols | sort -V >old
awk '{ section = $3 == "FUNC" ? ".text" : $3 == "TLS" ? ".section .tbss,\"awT\",@nobits" : ".data"
       kind = $3 == "FUNC" ? "function" : $3 == "TLS" ? "tls_object" : "object"
       size = $3 == "FUNC" ? 1 : $4
       printf "%s\n.balign 16\n.globl %s\n.type %s,@%s\n.size %s,%s\n%s: .zero %s\n", section, $2, $2, kind, $2, size, $2, size }' \
    old | as --noexecstack -o old.o
awk '$1 != version { printf "%s%s {\n", version ? "};\n" : "", $1; version = $1 } { print $2 ";" } END { print "};" }' old >old.map
ld -shared -soname libstdc++.so.6 --version-script old.map -o "/out$own/libstdc++_old.so" old.o
ln -s libstdc++.a "/out$own/libstdc++_newer.a"
for folder in "$own" "$prefix/lib" "$prefix/$target/lib"; do
    echo "INPUT($own/libstdc++_old.so $own/libstdc++_newer.a)" >"/out$folder/libstdc++.so"
done
