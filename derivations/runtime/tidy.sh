# shellcheck shell=bash disable=SC2154
# What rpm does to the build root after %install. Each function is one step, run from that folder.
# Needs step.sh.

# Reads the start of each installed file, once, and lists those that the other steps work on.
classify_files() {
  local LC_ALL=C paths path start
  elf_files=() archives=() libtool_archives=()
  shopt -s globstar dotglob nullglob
  paths=(**)
  shopt -u globstar dotglob nullglob
  for path in "${paths[@]}"; do
    [[ -f $path && ! -L $path && -s $path ]] || continue
    if [[ -r $path ]]; then read_start "$path"; else with_mode u+r "$path" read_start; fi
    case $start in
      "$lfs_header"*) fail check '' "/$path is a Git LFS pointer: $lfs_fix" ;;
      $'\177ELF'*) [[ ! -r $path ]] || elf_files+=("$path") ;;
      '!<arch>'*) [[ ! -r $path ]] || archives+=("$path") ;;
      *) [[ $path != *.la || $(<"$path") != *'a libtool library file'* ]] || libtool_archives+=("./$path") ;;
    esac
  done
}

# GPU code objects are ELF files too, and the host's binutils would damage or refuse them.
is_host_code() {
  local - IFS=$'\n' line
  set -f
  for line in $1; do
    [[ $line != *Machine:* || $line == *X86-64* ]] || return 1
  done
  [[ $1 == *Machine:* ]]
}

# with_mode MODE FILE COMMAND...: runs a command on a file, which may be read-only or setuid.
with_mode() {
  local needed=$1 path=$2 mode
  shift 2
  mode=$(stat --format=%a "./$path")
  chmod "$needed" "./$path"
  "$@" "./$path" || fail %install '' "$1 could not process /$path"
  chmod "$mode" "./$path"
}

# Calls a function with each program and shared library that still has symbols. The execute bit is
# not asked for, since Debian's tools install libraries without it.
each_unstripped() {
  local path facts
  for path in "${elf_files[@]}"; do
    facts=$(readelf --file-header --sections --notes --wide "./$path" 2>&1) || continue
    if is_host_code "$facts" && [[ $facts =~ Type:\ +(EXEC|DYN) && $facts =~ \ \.(symtab|debug_info)\  ]]; then
      "$@" "$path" "$facts"
    fi
  done
}

# split_debug_info PACKAGE
split_debug_info() {
  mkdir -p "/out/packages/$1"
  each_unstripped split_one "/out/packages/$1/usr/lib/debug"
}

split_one() {
  local folder=$1 path=$2 debug=$1/$2.debug link
  mkdir -p "${debug%/*}"
  objcopy --only-keep-debug "./$path" "$debug" || fail %install '' "objcopy could not read /$path"
  chmod 644 "$debug"
  with_mode u+w "$path" objcopy --strip-all --remove-section=.gnu_debuglink --add-gnu-debuglink="$debug"
  if [[ $3 =~ Build\ ID:\ ([0-9a-f]{2})([0-9a-f]+) ]]; then
    link=$folder/.build-id/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}.debug
    mkdir -p "${link%/*}"
    ln -sf "../../$path.debug" "$link"
  fi
}

strip_debug_info() {
  each_unstripped strip_one
}

strip_one() {
  with_mode u+w "$1" strip --strip-debug
}

# Also clears the members' times and owners, and drops the compiler's intermediate code, whose
# section names are random. An archive that holds only such code, or foreign code, stays as it is.
strip_archives() {
  local path facts
  for path in "${archives[@]}"; do
    facts=$(readelf --file-header "./$path" 2>&1) || continue
    if is_host_code "$facts" && ! grep -q __gnu_lto_slim "./$path"; then
      with_mode u+w "$path" strip --strip-debug --enable-deterministic-archives -R '.gnu.lto_*' -R '.gnu.debuglto_*'
    fi
  done
}

link_sonames() {
  local folder
  for folder in usr/lib usr/lib64; do
    [[ ! -d $folder ]] || ldconfig -n "$folder"
  done
}

remove_libtool_archives() {
  in_batches libtool_archives rm -f
}

compress_manuals() {
  local folder link target
  [[ ! -e usr/share/info/dir ]] || rm -f usr/share/info/dir
  for folder in usr/share/man usr/share/info; do
    [[ -d $folder ]] || continue
    # Pages that came compressed may carry the time of the build.
    find "$folder" -type f -name '*.gz' -exec gzip --decompress --force {} +
    find "$folder" -type f ! -name '*.png' -exec gzip -9 --no-name --force {} +
    while IFS= read -r -d '' link; do
      target=$(readlink "$link")
      rm "$link"
      ln -sf -- "${target%.gz}.gz" "${link%.gz}.gz"
    done < <(find "$folder" -type l ! -xtype d ! -name '*.png' -print0 | LC_ALL=C sort -z)
  done
}

# add_python_to_names ENDING: Debian's setuptools leaves the Python's version out before it.
add_python_to_names() {
  local path release
  release=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  for path in usr/lib/python3/dist-packages/*"$1"; do
    [[ ! -e $path || $path == *-py[0-9].* ]] || mv -T "$path" "${path%"$1"}-py$release$1"
  done
}

compile_python() {
  local folder=usr/lib/python3/dist-packages
  [[ -d $folder && -x /usr/bin/python3 ]] || return 0
  /usr/bin/python3 -m compileall -q -f -o 0 -o 1 --invalidation-mode checked-hash \
    -s "$PWD" -p / "$PWD/$folder" || fail %install '' 'a Python module does not compile'
}
