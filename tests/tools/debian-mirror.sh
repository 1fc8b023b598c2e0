#!/bin/bash
# Prints $DEBIAN_MIRROR, or else the Debian archive that this machine's apt uses.
set -euo pipefail

# shellcheck disable=SC1091,SC2016 # os-release is the machine's; apt expands the $(…) fields
mirror=${DEBIAN_MIRROR:-$(
    . /etc/os-release
    apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        "Release: $VERSION_CODENAME" 'Component: main' | sed -n 1p
)}
echo "${mirror:?apt lists no Debian archive; set DEBIAN_MIRROR}"
