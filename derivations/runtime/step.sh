# shellcheck shell=bash
# Drives a spec's build. The step's script sources this file and calls its functions in order.

set -euo pipefail
umask 022

export RPM_BUILD_NCPUS=$SPECNIX_JOBS

lfs_header='version https://git-lfs.github.com/spec/v1'
lfs_fix='supply the real file from [sources] in specnix.toml, or run "git lfs pull" in a checkout'
lfs_pointers=()

# fail WHERE LINE MESSAGE: ends the log with the one line that the engine reads.
fail() {
  mention_lfs_pointers
  printf 'specnix: %s failed%s: %s\n' "$1" "${2:+ at line $2}" "${3//$'\n'/ }" >&2
  exit 1
}

# A warning is part of the output, so it must not name a line of the spec.
warn() {
  printf 'warning: %s\n' "$1" >&2
  printf '%s\n' "$1" >>/out/warnings
}

# read_start FILE: sets `start` to its first bytes, up to a NUL. `file` would cost a process.
read_start() {
  local LC_ALL=C
  IFS= read -r -d '' -n 64 start <"$1" || true
}

# Sources get the same modes and times under every executor.
prepare_folders() {
  local sources source start
  mkdir -p "$HOME" "$RPM_SOURCE_DIR" "$RPM_BUILD_DIR"
  [[ -d /step/sources ]] || return 0
  shopt -s dotglob
  sources=(/step/sources/*)
  shopt -u dotglob
  for source in "${sources[@]}"; do
    read_start "$source"
    [[ $start != "$lfs_header"* ]] || fail %prep '' "${source##*/} is a Git LFS pointer: $lfs_fix"
  done
  cp --no-preserve=mode "${sources[@]}" "$RPM_SOURCE_DIR"
  touch --date="@$SOURCE_DATE_EPOCH" "$RPM_SOURCE_DIR" "${sources[@]/#\/step\/sources/"$RPM_SOURCE_DIR"}"
}

# Compiles are cached by their paths, which a new version should leave alone. So the folder NAME of
# %setup gets a constant name, and NAME links to it.
rename_source_folder() {
  local named=$RPM_BUILD_DIR/$1 settings
  [[ -d $named && ! -L $named && ! -e $RPM_BUILD_DIR/source ]] || return 0
  # The project may take its own name or version from the folder's.
  local reads_name='parentdir_prefix|(notdir|basename)[^#]*(CURDIR|pwd)|SOURCE_DIR\}?"? +(NAME|FILENAME)'
  for settings in "$named"/{pyproject.toml,setup.{cfg,py},{GNUm,M,m}akefile,CMakeLists.txt,configure.ac}; do
    [[ ! -f $settings ]] || ! grep -qiE "$reads_name" "$settings" || return 0
  done
  mv -T "$named" "$RPM_BUILD_DIR/source"
  ln -s source "$named"
}

# A Git LFS pointer stands where a file's bytes should. Many are of no use to the build, so only
# reading one is made to fail.
withhold_lfs_pointers() {
  local path start
  while IFS= read -r -d '' path; do
    read_start "$path"
    [[ $start != "$lfs_header"* ]] || lfs_pointers+=("$path")
  done < <(exec find "$RPM_BUILD_DIR" -type f -size -3 -readable -exec grep -lZF "$lfs_header" {} +)
  in_batches lfs_pointers chmod a-r
}

mention_lfs_pointers() {
  local count=${#lfs_pointers[@]} shown=("${lfs_pointers[@]:0:5}")
  ((count == 0)) ||
    printf 'specnix: Git LFS pointers cannot be read, and the sources hold %d, such as %s; if the build needs one, %s\n' \
      "$count" "${shown[*]#"$RPM_BUILD_DIR/"}" "$lfs_fix" >&2
}

# in_batches ARRAY COMMAND...: as xargs, with no process of its own.
in_batches() {
  local -n batched=$1
  local at
  for ((at = 0; at < ${#batched[@]}; at += 1000)); do
    "${@:2}" "${batched[@]:at:1000}"
  done
}

empty_buildroot() {
  [[ ! -e $RPM_BUILD_ROOT && ! -L $RPM_BUILD_ROOT ]] || rm -rf "$RPM_BUILD_ROOT"
  mkdir -p "$RPM_BUILD_ROOT"
}

# A section may have removed it, or made it anew.
enter_buildroot() {
  [[ -d $RPM_BUILD_ROOT ]] || mkdir -p "$RPM_BUILD_ROOT"
  cd "$RPM_BUILD_ROOT"
}

# run_section NAME LINE...: each LINE is the spec's line for one line of the section's script.
run_section() {
  local section=$1 status=0 at=0 command='' line='' syntax
  shift
  printf 'specnix: running %%%s\n' "$section" >&2
  : >/build/.last-command
  if [[ $section == generate_buildrequires ]]; then
    bash -e "/step/sections/$section" </dev/null >/out/requires || status=$?
  else
    bash -e "/step/sections/$section" </dev/null || status=$?
  fi
  ((status)) || return 0

  { read -r at && IFS= read -r -d '' command; } </build/.last-command || true
  # bash runs what comes before a syntax error, so the last command is not to blame for one.
  if ((status == 2)) && ! syntax=$(bash -n -O extglob "/step/sections/$section" 2>&1) &&
    [[ ${syntax%%$'\n'*} =~ line\ ([0-9]+):\ (.*) ]]; then
    at=${BASH_REMATCH[1]} command=${BASH_REMATCH[2]}
  fi
  ((at < 1 || at > $#)) || line=${!at#0}
  command=$(tr -s '[:space:]' ' ' <<<"$command")
  command=${command% }
  ((${#command} <= 200)) || command="${command:0:200} ..."
  mention_lfs_pointers
  printf 'specnix: %%%s failed%s (exit %d): %s\n' \
    "$section" "${line:+ at line $line}" "$status" "$command" >&2
  exit 1
}
