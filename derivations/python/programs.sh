# shellcheck shell=dash disable=SC2154 # the executor sets `out` and the plan `prefix`
# Puts the programs of wheels on the path, as an installer would. The plan appends the calls.

programs=$out/$prefix/bin
mkdir -p "$programs" "$out/usr/bin"

add_programs() {
    local file name module function
    for file in "$1/$prefix"/bin/*; do
        [ -f "$file" ] || continue
        if [ "$(head -c 8 "$file" | tr -d '\0')" = '#!python' ]; then
            sed '1s|.*|#!/usr/bin/python3|' "$file" | write "${file##*/}"
        fi
        link "${file##*/}"
    done
    for file in "$1/$prefix"/site-packages/*.dist-info/entry_points.txt; do
        [ -f "$file" ] || continue
        tr -d '\r \t' <"$file" |
            sed -n '/^\[console_scripts\]/,/^\[/s/^\([[:alnum:]_][[:alnum:]_.+-]*\)=\([[:alnum:]_.]*\):\([[:alnum:]_.]*\).*/\1 \2 \3/p' |
            while read -r name module function; do
                printf '#!/usr/bin/python3\nimport sys\nfrom %s import %s\nif __name__ == "__main__":\n    sys.exit(%s())\n' \
                    "$module" "${function%%.*}" "$function" | write "$name"
                link "$name"
            done
    done
}

# Wheels come before the base's modules, since some stand in for an older version.
show_to_base_python() {
    local modules=/usr/lib/python3/dist-packages
    mkdir -p "$out$modules"
    printf 'import site, sys; p = "%s"; p in sys.path or (sys.path.insert(sys.path.index("%s"), p), site.addsitedir(p))\n' \
        "/$prefix/site-packages" $modules >"$out$modules/specnix-wheels.pth"
}

write() {
    cat >"$programs/$1"
    chmod 755 "$programs/$1"
}

link() {
    ln -sf "/$prefix/bin/$1" "$out/usr/bin/$1"
}
