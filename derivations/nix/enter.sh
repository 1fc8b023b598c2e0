# shellcheck shell=dash disable=SC2154 # use.nix and launcher.sh put the settings before this text
# Becomes a command in a target's root, as `specnix run` does. usage: enter [COMMAND [ARGUMENT…]]
#
# Names start with _ or are set in a subshell, so that none of the user's variables is written over.

if [ "${1-}" != --inside ]; then
    # In a user namespace root would lose others' files, and the GPU's counters.
    ! "$_applets/unshare" -m "$_applets/true" 2>/dev/null ||
        exec "$_applets/unshare" -m "$0" --inside '' '' "$@"
    exec "$_applets/unshare" -Urm "$0" --inside "$("$_applets/id" -u)" "$("$_applets/id" -g)" "$@"
fi
_user=$2 _group=$3 _host_path=${PATH-}
shift 3
PATH=$_applets

if [ $# -eq 0 ]; then
    if [ "$(wc -l <"$_programs")" -ne 1 ]; then
        echo "error: name a command after --. The target's programs are: $(xargs <"$_programs")" >&2
        exit 1
    fi
    set -- "$(cat "$_programs")"
fi

is_taken() {
    [ -n "$(find "$_layers"/*"$1"/ -mindepth 1 -maxdepth 1 2>/dev/null | head -n 1)" ]
}

# show SOURCE PLACE: makes the mount point now, and notes the mount for when the overlay is there.
show() {
    mkdir -p "$_stage/top${2%/*}"
    if [ -d "$1" ]; then mkdir -p "$_stage/top$2"; else : >"$_stage/top$2"; fi
    printf '%s\n' "$1" "$2" >>"$_stage/mounts"
}

# files_in FOLDERS GLOBS: an empty item of the list stands for the current folder.
files_in() {
    [ -z "$1" ] || printf '%s\n' "$1" | tr ':;' '\n' | while IFS= read -r folder; do
        (cd "${folder:-.}" 2>/dev/null || exit 0; for name in $2; do printf '%s\n' "$PWD/$name"; done)
    done
}

# The host's ld.so.cache in the loader's order. The root's ldconfig is static, so it runs anywhere.
files_in_cache() {
    set -- "$_layers"/*/usr/sbin/ldconfig
    [ ! -e /etc/ld.so.cache ] || "$1" -p | sed -n 's/^[^/]* => //p'
}

# show_driver KIND GLOBS: of the files on standard input, the first of each of these names that is
# for 64 bits and is no stub.
show_driver() (
    set -f
    while IFS= read -r path; do
        place=/run/gpu-driver/$1/${path##*/}
        for glob in $2; do
            # shellcheck disable=SC2254 # it is a glob
            case ${path##*/} in $glob) ;; *) continue ;; esac
            if [ ! -f "$path" ] || [ -e "$_stage/top$place" ]; then continue; fi
            file=$(realpath "$path")
            case $file in */stubs/*) continue ;; esac
            [ "$(od -An -tx1 -N5 "$file")" != ' 7f 45 4c 46 02' ] || show "$file" "$place"
        done
    done
)

_here=$(pwd -P) _cwd=$_here
if is_taken "$_here"; then
    _cwd=/mnt
    echo "the root has its own $_here, so yours is at $_cwd" >&2
fi

(
    set -e
    mount -t tmpfs -o mode=755 tmpfs "$_stage"
    mkdir "$_stage/top" "$_stage/root"
    case ${HOME-} in /?*) [ ! -d "$HOME" ] || is_taken "$HOME" || show "$(realpath "$HOME")" "$HOME" ;; esac
    for path in $_host_paths /nix/store; do
        [ ! -e "$path" ] || show "$(realpath "$path")" "$path"
    done
    show "$_here" "$_cwd"
    {
        files_in "${LD_LIBRARY_PATH-}" "$_driver_libraries"
        files_in_cache
        files_in "$_driver_folders" "$_driver_libraries"
    } | show_driver lib "$_driver_libraries"
    files_in "$_host_path" "$_driver_programs" | show_driver bin "$_driver_programs"

    cd "$_layers"
    mount -t overlay -o "ro,lowerdir=$_stage/top$_lower" overlay "$_stage/root"
    while IFS= read -r source && IFS= read -r place; do
        [ -e "$_stage/root$place" ] || mkdir -p "$_stage/root$place"
        mount -o rbind "$source" "$_stage/root$place"
    done <"$_stage/mounts"
)
# shellcheck disable=SC2181 # in a condition, the subshell's `set -e` would count for nothing
[ $? -eq 0 ] || exit 1

_series=$(sed -n 's|.*/libcuda\.so\.\([0-9]\{2,\}\)\..*|\1|p' "$_stage/mounts" | head -n 1)
if [ -n "$_series" ] && [ "$_series" -lt "$_oldest_driver" ]; then
    echo "warning: this machine's NVIDIA driver is of series $_series, and this target's CUDA needs $_oldest_driver or later" >&2
fi

set -f
for _name in $(env | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
    for _glob in $_dropped_variables; do
        # shellcheck disable=SC2254 # it is a glob
        case $_name in $_glob) unset "$_name" ;; esac
    done
done

cd "$_stage/root" && pivot_root . . && umount -l . && cd "$_cwd" || exit
set_variables
export PATH="/run/gpu-driver/bin:$PATH" LD_LIBRARY_PATH="/run/gpu-driver/lib:$LD_LIBRARY_PATH"
[ -z "$_user" ] || exec /usr/bin/unshare "--map-user=$_user" "--map-group=$_group" -- "$@"
# By its name alone, this shell would take a command from among its own applets.
exec /usr/bin/env -- "$@"
