# shellcheck shell=dash disable=SC2154 # the executor sets `out`
# Joins the payloads that one package has for single architectures. The plan appends the calls.
# Every file goes in, whatever its name, and none takes the place of another.

# merge FROM TO: adds the folder FROM at TO in the output.
merge() (
    mkdir -p "$out$2"
    for path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        place=$2/${path##*/}
        case $(kind "$path"):$(kind "$out$place") in
        absent:*) ;;
        folder:absent | folder:folder) merge "$path" "$place" ;;
        *:absent) cp -d "$path" "$out$place" ;;
        link:link) [ "$(readlink "$path")" = "$(readlink "$out$place")" ] || clash "$place" ;;
        file:file | program:program) cmp -s "$path" "$out$place" || clash "$place" ;;
        *) clash "$place" ;;
        esac
    done
)

kind() {
    if [ -L "$1" ]; then
        echo link
    elif [ -d "$1" ]; then
        echo folder
    elif [ -x "$1" ]; then
        echo program
    elif [ -e "$1" ]; then
        echo file
    else
        echo absent
    fi
}

clash() {
    echo "error: two architectures give different files at $1; have the spec put the architecture in that name" >&2
    exit 1
}

add_payload() {
    merge "$1" ''
}
