# shellcheck shell=bash
# Takes the place of %prep in a build with --source.

# use_working_copy FOLDER: its files get the same modes and times under every umask and checkout.
use_working_copy() {
  printf 'specnix: using the working copy in place of %%prep\n' >&2
  mkdir -p "$1"
  cp -R /step/working-copy/. "$1"
  chmod -R u+w "$1"
  find "$1" -exec touch --no-dereference --date="@$SOURCE_DATE_EPOCH" {} +
}
