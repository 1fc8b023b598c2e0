# shellcheck shell=dash disable=SC2154 # prefix.sh sets `top`, and the plan the others
# Makes conda's CPython the root's python3, with no version in any path that reaches a compiler.

library=$(dirname "$(find "$top/lib" -maxdepth 2 -name os.py)")
name=${library##*/}

mv "$top/include/$name" "$top/include/python"
ln -s python "$top/include/$name"
mkdir -p "$library/site-packages" "$top/site-packages" "$out/usr/bin"
cat "$sitecustomize" >"$library/site-packages/sitecustomize.py"
for settings in "$library"/_sysconfigdata_*.py; do
    chmod u+w "$settings"
    cat "$sysconfigdata" >>"$settings"
done
rm -f "$library"/__pycache__/_sysconfigdata_*
# Unpacking has put a toolkit's prefix in the place of conda's placeholder.
for file in "$library"/_sysconfigdata_*.py "$top"/lib/pkgconfig/python*.pc "$top/bin/$name-config"; do
    [ -L "$file" ] || [ ! -e "$file" ] || sed -i "s|/usr/local/cuda|/$prefix|g; /^Cflags:/s|/$name|/python|" "$file"
done

for program in python python3 "$name"; do
    ln -s "/$prefix/bin/$name" "$out/usr/bin/$program"
done
ln -s "/$prefix/bin/$name-config" "$out/usr/bin/python3-config"
