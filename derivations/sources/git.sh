#!/bin/bash
# Stands in for git in a build whose %prep clones. It answers for the pinned trees in /step/git,
# with no network and no .git folder. All that concerns no pinned tree goes to the real git.
set -euo pipefail

inputs=$(cd "${BASH_SOURCE[0]%/*}/../git" && pwd)
# One line for each clone that was made: the number of its pin, and its folder.
made=${RPM_BUILD_DIR:?}/../.git-clones

urls=() commits=() revs=() branches=() times=() notes=()
pin() {
  urls+=("$1") commits+=("$2") revs+=("$3") branches+=("$4")
  times+=("${5:-$SOURCE_DATE_EPOCH}") notes+=("$6")
}
# shellcheck source=/dev/null
source "$inputs/pins"

fail() {
  printf 'git (specnix): %s\n' "$1" >&2
  exit 128
}

real_git() {
  [[ -x /usr/bin/git ]] || fail "\`git $verb\` needs the real git: add BuildRequires: git"
  /usr/bin/git "${git_options[@]}" "$@"
}

# Sets `top` and `n` to the folder and the pin of the clone that holds the current folder, and
# `has_repository` if a real repository is at least as near.
locate() {
  local folder number place
  folder=$(pwd -P) top='' has_repository=''
  while [[ $folder && ! $top ]]; do
    [[ ! -e $folder/.git ]] || has_repository=1
    [[ ! -f $made ]] || while read -r number place; do
      [[ ! $place -ef $folder ]] || top=$folder n=$number
    done <"$made"
    folder=${folder%/*}
  done
}

# Sets `options`, `operands` and `paths`, which are the words after `--`.
sort_arguments() {
  options=() operands=() paths=()
  while (($#)); do
    case $1 in
      --) paths=("${@:2}") && break ;;
      -[bBcjo] | --branch | --config | --depth | --filter | --jobs | --origin | --reference | \
        --revision | --shallow-since) shift ;;
      -n) [[ $verb == clone ]] || shift ;;
      -*) options+=("$1") ;;
      *) operands+=("$1") ;;
    esac
    shift || break
  done
}

has_option() {
  local option
  for option in "${options[@]}"; do
    [[ ${option%%=*} != "$1" ]] || return 0
  done
  return 1
}

require_pinned() {
  local rev=${1%'^{commit}'}
  case ${rev#origin/} in
    HEAD | FETCH_HEAD | "${revs[n]}" | "${branches[n]}") ;;
    *)
      [[ ${#rev} -ge 4 && ${commits[n]} == "$rev"* ]] ||
        fail "$1 is not pinned, only ${revs[n]}: a build has no network, and a clone has one commit"
      ;;
  esac
}

submodule_paths() {
  [[ ! -f $inputs/$n/.gitmodules ]] ||
    sed -n 's/\r$//; s/^[[:space:]]*path[[:space:]]*=[[:space:]]*//p' "$inputs/$n/.gitmodules"
}

# copy PATH [TAR-OPTION...]: the modes and times are the same under every executor.
copy() {
  tar -c -C "$inputs/$n/" --hard-dereference --mode=a=rX,u+w --mtime="@$SOURCE_DATE_EPOCH" \
    --anchored --no-wildcards "${@:2}" "./$1" | tar -x -C "$top" --no-same-owner
}

# As with git, a submodule is an empty folder until it is asked for.
copy_own_files() {
  local path submodules
  mapfile -t submodules < <(submodule_paths)
  copy '' "${submodules[@]/#/--exclude=./}"
  for path in "${submodules[@]}"; do mkdir -p "$top/$path"; done
}

clone() {
  local url=${operands[0]%/} number
  n=''
  for number in "${!urls[@]}"; do
    [[ ${urls[number]%/} == "$url" ]] || continue
    n=$number
    grep -qs "^$n " "$made" || break
  done
  [[ $n ]] || fail "this repository is not pinned: a build has no network, and only a URL that is \
written out in %prep gets a pin"
  top=${operands[1]:-$(basename "$url" .git)}
  mkdir -p -- "$top"
  top=$(realpath -- "$top")
  [[ ! $(ls -A "$top") ]] || fail "$top exists and is not an empty folder"
  echo "$n $top" >>"$made"
  if has_option --recursive || has_option --recurse-submodules; then copy ''; else copy_own_files; fi
}

from_top() {
  realpath --canonicalize-missing --no-symlinks --relative-to="$top" -- "$1"
}

checkout() {
  local path
  if [[ ${operands[0]-} == . ]]; then paths+=(.); else require_pinned "${operands[0]:-HEAD}"; fi
  for path in "${operands[@]:1}" "${paths[@]}"; do copy "$(from_top "$path")"; done
}

submodule() {
  local path wanted known
  case ${operands[0]:-status} in
    init | sync | status) return ;;
    update) ! has_option --remote || fail "a submodule's newest commit is not pinned" ;;
    *) fail "\`git submodule ${operands[0]}\` needs a repository, and a pinned clone has none" ;;
  esac
  mapfile -t known < <(submodule_paths)
  paths+=("${operands[@]:1}")
  for wanted in "${paths[@]:-$top}"; do
    wanted=$(from_top "$wanted")
    require_submodule "$wanted"
    for path in "${known[@]}"; do
      [[ $wanted == . || $path/ == "$wanted"/* ]] || continue
      require_submodule "$path"
      # One that is there already may have been edited.
      [[ -d $top/$path && $(ls -A "$top/$path") ]] || copy "$path"
    done
  done
}

require_submodule() {
  [[ -d $inputs/$n/$1 ]] || fail "the pinned tree lacks the submodule $1. ${notes[n]}"
}

log() {
  local option format=$'commit %H\nDate:   %ci\n\n    %s' style=iso
  require_pinned "${operands[0]:-HEAD}"
  for option in "${options[@]}"; do
    case $option in
      --format=*%* | --pretty=*%*) format=${option#*=} format=${format#format:} format=${format#tformat:} ;;
      --oneline | --*=oneline) format='%h %s' ;;
      --date=*) style=${option#*=} ;;
    esac
  done
  case $style in
    format:*) style=${style#format:} ;;
    short) style=%F ;;
    unix) style=%s ;;
    *) style='%F %T %z' ;;
  esac
  local -A fields=([H]=${commits[n]} [h]=${commits[n]:0:7} [s]=${notes[n]} [n]=$'\n' [%]=%)
  for option in t=%s 'i=%F %T %z' I=%FT%TZ s=%F "d=$style"; do
    fields[c${option:0:1}]=$(date --utc --date="@${times[n]}" "+${option:2}")
  done
  while [[ $format =~ ^([^%]*)%(c?.)(.*)$ ]]; do
    [[ ${fields[${BASH_REMATCH[2]}]-} ]] || fail "a pin does not hold what %${BASH_REMATCH[2]} asks for"
    printf %s "${BASH_REMATCH[1]}${fields[${BASH_REMATCH[2]}]}"
    format=${BASH_REMATCH[3]}
  done
  printf '%s\n' "$format"
}

rev_parse() {
  local option rev answer=${commits[n]}
  for option in "${options[@]}"; do
    case $option in
      --short) answer=${answer:0:7} ;;
      --short=*) answer=${answer:0:$((10#${option#*=}))} ;;
      --abbrev-ref) answer=HEAD ;;
      --show-toplevel) echo "$top" ;;
      --is-inside-work-tree) echo true ;;
      --verify | --quiet | -q) ;;
      *) fail "\`git rev-parse $option\` needs a repository, and a pinned clone has none" ;;
    esac
  done
  for rev in "${operands[@]}"; do
    require_pinned "$rev"
    echo "$answer"
  done
}

# Committing needs a repository. Its first commit is the same in every build.
make_repository() (
  cd "$top"
  export GIT_{AUTHOR,COMMITTER}_NAME=specnix GIT_{AUTHOR,COMMITTER}_EMAIL=specnix@localhost
  export GIT_{AUTHOR,COMMITTER}_DATE="@${times[n]} +0000"
  real_git init --quiet --initial-branch=master
  mapfile -t submodules < <(submodule_paths)
  real_git --work-tree="$inputs/$n/" add --force -- . "${submodules[@]/#/:(exclude,literal)}"
  real_git commit --quiet --allow-empty --message "${notes[n]}"
  real_git update-index -q --refresh || true
)

git_options=()
while [[ ${1-} == -* ]]; do
  case $1 in
    -C) cd "$2" && shift ;;
    -c) git_options+=("$1" "$2") && shift ;;
    *) git_options+=("$1") ;;
  esac
  shift
done
verb=${1-}
sort_arguments "${@:2}"
locate

if [[ $verb == clone ]]; then
  operands+=("${paths[@]}")
  if [[ -e ${operands[0]:-.} ]]; then real_git "$@"; else clone; fi
elif [[ $top && $verb == submodule ]]; then
  submodule
elif [[ ! $top || $has_repository ]]; then
  real_git "$@"
else
  case $verb in
    fetch | pull)
      [[ ${operands[0]:-origin} == origin || ${operands[0]} == "${urls[n]}" ]] ||
        fail "only the repository that was cloned is pinned"
      for rev in "${operands[@]:1}"; do [[ $rev == tag ]] || require_pinned "${rev%%:*}"; done
      ;;
    reset)
      require_pinned "${operands[0]:-HEAD}"
      ! has_option --hard || copy_own_files
      ;;
    checkout | switch) checkout ;;
    log | show) log ;;
    rev-parse) rev_parse ;;
    add | am | commit) make_repository && real_git "$@" ;;
    config) real_git config --global "${@:2}" ;;
    *) real_git "$@" ;;
  esac
fi
