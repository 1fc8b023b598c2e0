# shellcheck shell=sh
# Prints a row of toolchains.toml for the toolkit of the version in $version.
home=/usr/local/cuda-${version:?}
echo "versions = ['$version']"
sed -n 's/^#if __GNUC__ > \([0-9]*\)$/newest-gcc = \1/p' "$home/include/crt/host_config.h"
echo "arches = ['$("$home/bin/ptxas" --help | grep -o "'sm_[0-9]*[af]\?'" | tr -d "'" | xargs)']"
