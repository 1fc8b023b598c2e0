#!/bin/bash
# specnix-patch TOOL FILE [OPTION...]: applies a patch, compressed or not, with `patch`, `git` or
# `git_am`. `specnix-patch git-init` first makes the current folder a repository.
# `specnix-patch check FILE` only refuses a patch that would change nothing, as the others do.
set -euo pipefail
# shellcheck source=derivations/runtime/step.sh
. /step/runtime/step.sh

export GIT_AUTHOR_DATE="@$SOURCE_DATE_EPOCH +0000" GIT_COMMITTER_DATE="@$SOURCE_DATE_EPOCH +0000"

if [[ $1 == git-init ]]; then
  git init --quiet --initial-branch=master
  git config user.name rpm-build
  git config user.email rpm-build@localhost
  git config gc.auto 0
  git add --force .
  git commit --quiet --allow-empty --message "$RPM_PACKAGE_NAME-$RPM_PACKAGE_VERSION base"
  git checkout --quiet --track -b rpm-build
  exit
fi

tool=$1 file=$2 name=${2##*/}
shift 2

read_start "$file"
case ${start?} in
  $'\x1f\x8b'*) decoder=gzip ;;
  BZh*) decoder=bzip2 ;;
  $'\xfd7zXZ' | ']') decoder=xz ;;
  $'\x28\xb5\x2f\xfd'*) decoder=zstd ;;
  *) decoder='' ;;
esac
if [[ $decoder ]]; then
  "$decoder" -dc <"$file" >/build/.patch
  file=/build/.patch
fi

# The start of a unified, context, normal or ed hunk, or a change that git writes without one.
change='@@ -[0-9]|\*\*\* [0-9]+(,[0-9]+)? \*\*\*\*|[0-9]+(,[0-9]+)?[acd][0-9,]*[[:space:]]*$'
change+='|(rename|copy) from |(new|new file|deleted file) mode [0-7]|GIT binary patch'
if ! LC_ALL=C grep -aqE "^[[:space:]]*($change)" "$file"; then
  echo "$name is empty or holds no hunk, so it would change nothing; restore it, or take it out of the spec" >&2
  exit 1
fi

case $tool in
  git)
    git apply --index --reject "$@" - <"$file"
    git commit --quiet --allow-empty --message "$name"
    ;;
  git_am) git am --quiet --reject "$@" <"$file" ;;
  patch)
    status=0
    report=$(patch --force --no-backup-if-mismatch "$@" <"$file") || status=$?
    printf '%s\n' "$report"
    ((status == 0)) || exit "$status"
    while IFS= read -r line; do
      case $line in
        'patching file '*) patched=${line#patching file } ;;
        'Hunk '*' with fuzz '*) warn "$name may have landed in the wrong place in $patched: $line" ;;
      esac
    done <<<"$report"
    ;;
esac
