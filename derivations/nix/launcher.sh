# shellcheck shell=dash disable=SC2154 # Nix sets the variables
# Writes the program `enter` of one root, and what it needs beside it.
mkdir -p "$out/bin" "$out/applets" "$out/layers" "$out/stage"
"$builder" --install -s "$out/applets"

# Short names keep the overlay's options within a page.
count=0 lower=''
for layer in $layers; do
    count=$((count + 1)) lower=$lower:$count
    ln -s "$layer" "$out/layers/$count"
done
if [ $count -ge 500 ]; then
    echo "error: this root has $count layers, and the flake enters at most 499; use specnix run" >&2
    exit 1
fi

for payload in $payloads; do
    [ ! -d "$payload/usr/bin" ] || ls "$payload/usr/bin"
done >"$out/programs"

{
    echo "#!$builder sh"
    echo "_applets=$out/applets _layers=$out/layers _stage=$out/stage _programs=$out/programs _lower=$lower"
    cat "$settingsPath" "$script"
} >"$out/bin/enter"
chmod +x "$out/bin/enter"
