# shellcheck shell=bash disable=SC2154
# What must hold of the installed files. The functions run from the build root, and need tidy.sh
# and globs.sh.

# dynamic_entries FILE TAGS: sets `entries` to the values of those entries of the dynamic section.
dynamic_entries() {
  local line pattern="\\(($2)\\).*\\[(.*)\\]\$"
  entries=()
  while IFS= read -r line; do
    [[ ! $line =~ $pattern ]] || entries+=("${BASH_REMATCH[2]}")
  done < <(exec readelf --dynamic --wide "$1" 2>/dev/null)
}

# The stub driver is for linking. Found at run time, it hides the machine's real one.
refuse_stub_driver() {
  local path entries IFS=:
  for path in "${elf_files[@]}"; do
    dynamic_entries "./$path" 'RPATH|RUNPATH'
    if [[ ${entries[*]} =~ [^:]*/stubs/*(:|$) ]]; then
      fail check '' "stub driver: /$path searches ${BASH_REMATCH[0]%:} at run time; link with -L, not -rpath, for that folder"
    fi
  done
}

# expect_links GLOB LIBRARY...: every file that matches needs a soname that starts with each LIBRARY.
expect_links() {
  local glob=$1 matches path library entries needed part
  shift
  find_matches ".$glob"
  ((${#matches[@]})) || fail check '' "expect.links names $glob, but no such file is installed"
  for path in "${matches[@]}"; do
    # An absolute link means the build root, not the root that the build runs in.
    if [[ -L $path && $(readlink "$path") == /* ]]; then
      path=.$(readlink "$path")
    fi
    dynamic_entries "$path" NEEDED
    needed=${entries[*]}
    for library; do
      if [[ " $needed" != *" $library"* ]]; then
        part=${library#lib}
        part=${part%%.*}
        fail check '' "no ${part^^}: ${path#.} does not link $library (it links ${needed:-nothing})"
      fi
    done
  done
}
