# shellcheck shell=bash disable=SC2154
# Holds the installed files to a target's `glibc`. It runs from the build root, and needs tidy.sh.

refuse_newer_symbols() {
  local path found
  for path in "${elf_files[@]}"; do
    found=$(check-symbols "./$path") || fail check '' "/$path $found"
  done
}
