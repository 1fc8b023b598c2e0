# shellcheck shell=bash
# Assembles one tree from parts. A step calls `open_part` and `take` for each part, in order, and
# then `give_tree` or `give_file`.

set -euo pipefail
shopt -s nullglob dotglob
umask 022
export LC_ALL=C

tree=/build/tree
mkdir "$tree"

fail() {
  printf 'specnix: %%sources failed: %s; see [sources] in specnix.toml\n' "$1" >&2
  exit 1
}

# find_paths GLOB: sets `paths` to its matches in the current folder, of which there must be one.
find_paths() {
  local IFS=''
  # shellcheck disable=SC2206 # It is a glob, and the empty IFS keeps it in one piece.
  paths=(./$1)
  [[ -e ${paths[0]-} || -L ${paths[0]-} ]] || fail "$part holds no $1"
}

# open_part INPUT NAME FROM: enters the folder FROM of a part. A file that is no archive counts as
# a folder that holds just that file.
open_part() {
  part=$2
  if [[ -d $1 ]]; then
    cd "$1"
  else
    cd "$(mktemp -d /build/part.XXXXXX)"
    case $part in
      *.tar | *.tar.* | *.tgz | *.tbz2 | *.txz | *.crate)
        tar -x --no-same-owner --delay-directory-restore -f "$1"
        ;;
      *.zip | *.whl) unzip -qq "$1" ;;
      *.conda) unzip -p "$1" 'pkg-*.tar.zst' | tar -x --zstd --no-same-owner ;;
      *) install -m 644 "$1" "./$part" ;;
    esac
    chmod -R u+rwX .
  fi
  find_paths "$3"
  [[ ${#paths[@]} == 1 && -d ${paths[0]} ]] || fail "$3 is not one folder of $part"
  cd "${paths[0]}"
}

# take GLOB PLACE: a PLACE that ends in a slash is the folder to put the matches in. Folders
# merge, and a later file takes the place of an earlier one.
take() {
  local path place
  find_paths "$1"
  [[ ${#paths[@]} == 1 || $2 == */ ]] || fail "$1 matches several paths, so $2 must end in a slash"
  for path in "${paths[@]}"; do
    path=${path%/} place=$tree/$2
    [[ $2 != */ ]] || place+=${path##*/}
    [[ -d $path || ! -d $place ]] || fail "$2 is a folder: end it in a slash to put $1 in it"
    mkdir -p "$(dirname "$place")"
    cp -RPT --remove-destination "$path" "$place"
    [[ -L $place ]] || chmod -R a=rX,u+w "$place"
  done
}

give_tree() {
  cp -RPT "$tree" /out
}

# give_file NAME TOP: writes /out/file. That is the tree, packed under the folder TOP, if NAME is
# a tar archive's, and otherwise the tree's own file of that name.
give_file() {
  local compress
  case $1 in
    *.tar) compress=(cat) ;;
    *.tar.gz | *.tgz | *.crate) compress=(gzip -1 --no-name) ;;
    *.tar.bz2 | *.tbz2) compress=(bzip2) ;;
    *.tar.xz | *.txz) compress=(xz -0 --threads=1) ;;
    *.tar.zst) compress=(zstd --single-thread) ;;
    *)
      [[ -f $tree/$1 ]] || fail "$1 is no tar archive, so \`take\` must give a file of that name"
      install -m 644 "$tree/$1" /out/file
      return
      ;;
  esac
  mkdir -p "/build/packed/$2"
  cp -RPT --link "$tree" "/build/packed/$2"
  # The year 2000, since zip files, which wheels are, hold no date before 1980.
  tar -c --format=gnu --sort=name --mtime=@946684800 --owner=0 --group=0 --numeric-owner \
    --hard-dereference -C /build/packed --add-file="$2" | "${compress[@]}" >/out/file
}
