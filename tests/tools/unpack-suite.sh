#!/bin/bash
# Unpacks packages of any Debian suite into a folder, with all that they depend on. It needs no root.
#
# usage: unpack-suite.sh SUITE DIR PACKAGE...
set -euo pipefail
suite=$1 dir=$2
mirror=$("$(dirname "$0")/debian-mirror.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives}/partial "$dir"
touch "$work/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
    >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work"
    -o Debug::NoLocking=true -o Acquire::Languages=none -o Acquire::Retries=3
    -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update --error-on=any
"${apt[@]}" install -y --download-only --no-install-recommends "${@:3}"
for package in "$work"/archives/*.deb; do
    dpkg-deb -x "$package" "$dir"
done
