# shellcheck shell=bash disable=SC2034,SC2154
# Cuts the build root into packages. Needs step.sh, globs.sh and files-syntax.sh.
#
# /step/files has tab-separated records: `macro NAME VALUE` for the macros that a list may use,
# then for each package `package LINE NAME`, `doc LINE FOLDER`, `license LINE FOLDER`,
# `entry LINE TEXT`, `list LINE FILE` and `end`. No process is started for a single file.

# each_entry FUNCTION [FOLDER]: calls it with the text of each line. Lists are read from FOLDER,
# and skipped without one.
each_entry() {
  local kind line value origin package defaults document_folders
  local -A macros=() folders=()
  while IFS=$'\t' read -r -u 3 kind line value; do
    origin=''
    case $kind in
      macro) macros[$line]=$value ;;
      package)
        package=$value defaults=(- root root -)
        document_folders=("${macros[_docdir]}" "${macros[_mandir]}" "${macros[_infodir]}")
        ;;
      doc | license) folders[$kind]=$value ;;
      entry) "$1" "$value" ;;
      list) [[ ! ${2-} ]] || each_list_entry "$1" "$2" "$value" ;;
      end) [[ $1 != select_entry ]] || write_package ;;
    esac
  done 3</step/files
}

each_list_entry() {
  local list=$3 text number=0 name
  [[ $list == /* ]] || list=$2/$list
  [[ -f $list ]] || files_error "the build did not write the list $3"
  [[ -s $list ]] || files_error "the list $3 is empty"
  while IFS= read -r -u 4 text || [[ $text ]]; do
    number=$((number + 1))
    origin="$3:$number"
    if [[ $text == *'%{'* ]]; then
      for name in "${!macros[@]}"; do
        text=${text//"%{$name}"/"${macros[$name]}"}
      done
    fi
    "$1" "${text//\%\%/%}"
  done 4<"$list"
}

# A mistyped line is better found before the build than after it.
check_files_syntax() {
  each_entry read_entry
}

# Sets `documents` to what a relative %doc or %license names, and `folder` to where that goes.
find_documents() {
  local kind=doc
  [[ ,$flags != *,license,* ]] || kind=license
  folder=${folders[$kind]}
  cd "$sources" || files_error "the source folder $sources is gone"
  find_matches "./$1"
  cd "$RPM_BUILD_ROOT" || exit
  documents=("${matches[@]%/}")
}

copy_documents() {
  local glob documents folder
  [[ $1 == *%doc* || $1 == *%license* ]] || return 0
  read_entry "$1"
  for glob in "${globs[@]}"; do
    [[ $glob != /* ]] || continue
    find_documents "$glob"
    [[ -d .$folder ]] || mkdir -p ".$folder"
    if ((${#documents[@]})); then
      cp -pPR --remove-destination "${documents[@]/#/"$sources/"}" ".$folder/" || files_error "could not copy $glob"
    elif [[ $missing_documents == warn ]]; then
      warn "the document $glob is not in the sources"
    else
      files_error "document not found in the sources: $glob"
    fi
  done
}

# Numbers the build root's paths so that a folder's contents follow it.
scan_buildroot() {
  local kind permissions path count=0 is_open=1
  while IFS= read -r -d '' path; do
    kind=${path:0:1} permissions=${path:1:4} path=${path:5}
    [[ $path != *$'\n'* ]] || files_error "a file's name holds a line break: $path"
    path_at[$count]=$path number_of[$path]=$count kind_of[$path]=$kind mode_of[$path]=$permissions
    count=$((count + 1))
    [[ $kind$permissions == @(d?7|[!d]?[67])?? ]] || is_open=''
  done < <(exec find . -printf '%y%04m/%P\0')
  [[ $is_open ]] || chmod -R u+rwX .
}

select_entry() {
  local glob path documents folder
  read_entry "$1"
  if [[ ,$flags == *,docdir,* ]]; then
    document_folders+=("${globs[@]%/}")
    return
  fi
  for glob in "${globs[@]}"; do
    if [[ $glob != /* ]]; then
      find_documents "$glob"
      flags=dir, mode=- select_path "$folder"
      for path in "${documents[@]}"; do
        select_path "$folder/${path##*/}"
      done
      continue
    fi
    find_matches ".$glob"
    for path in "${matches[@]}"; do
      select_path "${path#.}"
    done
    if ((${#matches[@]})) || [[ ,$flags == *,exclude,* || ,$flags == *,missingok,* ]]; then
      continue
    fi
    unescape "$glob"
    [[ ,$flags == *,ghost,* ]] || files_error "file not found: $literal"
    kind_of[$literal]=f mode_of[$literal]=0644
    select_one "$literal"
  done
}

# Selects a path and, unless the line has %dir, all that is below it.
select_path() {
  local path=$1 at
  if [[ ! ${number_of[$path]-} ]]; then
    # It has doubled or trailing slashes, or leads through a link.
    path=$(realpath -m --relative-to=. "$(dirname ".$1")")/$(basename "$1")
    path=$(realpath -ms "/$path")
    [[ ${number_of[$path]-} ]] || files_error "$1 leads out of the build root"
  fi
  select_one "$path"
  [[ ${kind_of[$path]} == d && ,$flags != *,dir,* ]] || return 0
  for ((at = ${number_of[$path]} + 1; ; at++)); do
    [[ ${path_at[$at]-} == "${path%/}"/* ]] || break
    select_one "${path_at[$at]}"
  done
}

select_one() {
  local permissions=$mode kind=${kind_of[$1]} marks=${flags/dir,/} record parent
  claimed[$1]=1
  if [[ ,$flags == *,exclude,* ]]; then
    excluded[$1]=1
    return
  fi
  for parent in "${document_folders[@]}"; do
    [[ $1 != "$parent"/* || ,$marks == *,doc,* || ,$marks == *,license,* ]] || marks+=doc,
  done
  case $kind in
    d)
      marks=dir,${marks/doc,/}
      marks=${marks/license,/}
      [[ $permissions != - ]] || permissions=${defaults[3]}
      ;;
    f) [[ $permissions != - ]] || permissions=${defaults[0]} ;;
    l) permissions=- ;;
    *) files_error "a store cannot hold the pipe, socket or device $1" ;;
  esac
  [[ $permissions != - ]] || permissions=${mode_of[$1]}
  marks=${marks%,}
  printf -v record '%04o\t%s\t%s\t%s' "$((8#$permissions))" \
    "${user/#-/"${defaults[1]/#-/root}"}" "${group/#-/"${defaults[2]/#-/root}"}" "${marks:--}"
  selected[$1]=$record
}

# Copies what was selected. Of a mode, a store keeps only the execute bit, so modes, owners and
# marks such as %config go to /out/attributes.
write_package() {
  local tree=/out/packages/$package path attributes merged
  local new_folders=("$tree" /out/attributes) moved=() in_place=() executable=() records=()
  for path in "${!selected[@]}"; do
    [[ ! ${excluded[$path]-} ]] || continue
    attributes=${selected[$path]} merged=$path
    case $path/ in /bin/* | /sbin/* | /lib/* | /lib64/*) merged=/usr$path ;; esac
    records+=("$merged"$'\t'"$attributes")
    if [[ ${attributes##*$'\t'} == *ghost* ]]; then
      continue
    elif [[ ${kind_of[$path]} == d ]]; then
      new_folders+=("$tree$merged")
    elif [[ $merged == "$path" ]]; then
      in_place+=(".$path")
    else
      moved+=(".$path")
    fi
    [[ ${kind_of[$path]}${attributes:1:1} != f[1357] ]] || executable+=("$tree$merged")
  done
  ((${#moved[@]} == 0)) || new_folders+=("$tree/usr")
  in_batches new_folders mkdir -p
  local copy=(cp --parents --no-dereference --no-preserve=mode --remove-destination -t)
  # Where /bin and /usr/bin have one name, the latter's file stays.
  in_batches moved "${copy[@]}" "$tree/usr"
  in_batches in_place "${copy[@]}" "$tree"
  in_batches executable chmod 755
  local list=/out/attributes/$package
  : >"$list"
  if ((${#records[@]})); then
    printf '%s\n' "${records[@]}" >"$list"
    sort -o "$list" "$list"
  fi
  selected=() excluded=()
}

report_unpackaged() {
  local path left=()
  for path in "${!number_of[@]}"; do
    [[ ${kind_of[$path]} == d || ${claimed[$path]-} ]] || left+=("$path")
  done
  ((${#left[@]})) || return 0
  mapfile -t left < <(printf '%s\n' "${left[@]}" | sort)
  printf 'not in any %%files: %s\n' "${left[@]}" >&2
  local summary="installed but not packaged: ${left[0]}"
  ((${#left[@]} == 1)) || summary+=" and $((${#left[@]} - 1)) more"
  [[ $1 == warn ]] || fail %files "$2" "$summary"
  warn "$summary"
}

# cut_packages SOURCES MISSING_DOCUMENTS UNPACKAGED LINE: the middle two are `fail` or `warn`, and
# LINE is that of the first %files.
cut_packages() {
  local sources=$1 missing_documents=$2
  local -x LC_ALL=C
  local -A path_at=() number_of=() kind_of=() mode_of=() claimed=() selected=() excluded=()
  enter_buildroot
  each_entry copy_documents "$sources"
  scan_buildroot
  each_entry select_entry "$sources"
  report_unpackaged "$3" "$4"
}
