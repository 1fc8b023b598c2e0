# shellcheck shell=dash disable=SC2154 # the executor sets `out` and the plan `prefix`
# Merges conda packages below one prefix. The plan appends the calls.

top=$out/$prefix
mkdir -p "$top"

add_package() {
    cp -dRf "$1/." "$top"
    # Folders arrive read-only from the store, and the next package writes into them.
    find "$top" -type d ! -perm -u+w -exec chmod u+w {} +
}
