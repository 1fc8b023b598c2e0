# shellcheck shell=dash disable=SC2154 # Nix sets the variables
# Some releases of Nix fetch a git tree with CRLF where its attributes ask for that. The pin is of
# the commit's own bytes, so this undoes it, and Nix checks the outcome.
echo "Nix has fetched other bytes than the commit's. If they cannot be mended, run \`specnix fetch --nix TARGET\`." >&2
cp -R "$tree" "$out"
chmod -R u+w "$out"
set -f
find "$out" -name .gitattributes -type f | while IFS= read -r file; do
    folder=${file%/*}
    awk '!/^#/ && /[ \t]eol=crlf/ { print $1 }' "$file" | while IFS= read -r pattern; do
        case $pattern in
        */*) set -- -path "$folder/$(echo "${pattern#/}" | sed 's,\*\*/,*,g')" ;;
        *) set -- -name "$pattern" ;;
        esac
        find "$folder" -type f "$@" | while IFS= read -r text; do
            # As for git, a file with a NUL is no text.
            [ "$(tr -cd '\000' <"$text" | wc -c)" -gt 0 ] || sed -i 's/\r$//' "$text"
        done
    done
done
