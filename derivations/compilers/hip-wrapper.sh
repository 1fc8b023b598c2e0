#!/bin/bash -p
# Stands in front of clang and makes its HIP compiles deterministic. See docs/compile-cache.md in specnix.
# shellcheck disable=SC2034 # the engine's client reads it
kind=clang
compiler=@compiler@

# Sets `words` to the arguments, with the words of each response file in its place.
read_words() {
	local word inner
	for word; do
		if [[ $word == @* && -f ${word:1} && ${#words[@]} -lt 100000 && ${#FUNCNAME[@]} -lt 20 ]]; then
			read -ra inner -d '' <"${word:1}"
			read_words "${inner[@]//[\"\'$'\r']/}"
		else
			words+=("$word")
		fi
	done
}

# Sets `sources` to the number of HIP sources, and `identity` to what tells this unit from others.
read_command() {
	local word option='' language=none
	sources=0 identity=() has_arch='' has_id='' needs_arch='' relocates='' links=''
	for word in "${words[@]}"; do
		case $option in
		-x) language=$word ;;
		-o | -D) identity+=("$option$word") ;;
		?*) ;;
		*)
			case $word in
			-x | -o | -[DUIL] | -M[FTQJ] | -include | -include-pch | -imacros | -isystem | -iquote | \
				-idirafter | -isysroot | --sysroot | -target | -mllvm | -Xclang | -Xlinker | -Xarch_* | \
				-Xassembler | -Xpreprocessor | -Xoffload-linker)
				option=$word
				continue
				;;
			-x*) language=${word:2} ;;
			--offload-arch=native | --cuda-gpu-arch=native) refuse "$word asks for this machine's GPU" ;;
			--offload-arch=?* | --cuda-gpu-arch=?* | --offload=?*) has_arch=1 ;;
			--offload-device-only | --cuda-device-only) needs_arch=$word ;;
			-fgpu-rdc) relocates=$word ;;
			-fno-gpu-rdc) relocates='' ;;
			--hip-link) links=1 ;;
			-cuid=* | -fuse-cuid=*) has_id=1 ;;
			-[oD]*) identity+=("$word") ;;
			-?*) ;;
			*)
				if [[ $language == hip || ($language == none && $word == *.hip) ]]; then
					sources=$((sources + 1))
					identity+=("$word")
				fi
				;;
			esac
			;;
		esac
		option=''
	done
}

cure='a build never guesses one. Pass --offload-arch, or in CMake set GPU_TARGETS or CMAKE_HIP_ARCHITECTURES'
refuse() {
	echo "${0##*/}: error: no GPU architecture is named: $1, and $cure" >&2
	exit 1
}

# SPECNIX_COMPILE is unset in a build script, `whole` once the engine has declined the command, and
# `nested` below a compiler. What is added here is not added twice.
if [[ ${SPECNIX_COMPILE-} != nested && ${1-} != -cc1* ]]; then
	words=()
	read_words "$@"
	read_command

	if [[ -z $has_arch && -n $needs_arch$relocates && ($sources -gt 0 || -n $links) ]]; then
		refuse "${needs_arch:-$relocates} needs one"
	elif [[ -z $has_arch && $sources -gt 0 && " $* " != *" --offload-host-only "* && " $* " != *" --cuda-host-only "* ]]; then
		# clang would take gfx906. But hipcc compiles all C++ as HIP, CMake's trials too, and a unit with
		# no GPU code needs no arch. clang opens this file only for a unit that has some, and so fails.
		set -- --start-no-unused-arguments --offload-host-only -Xclang -fcuda-include-gpubinary \
			-Xclang "/no GPU architecture is named: this unit has GPU code, and $cure" \
			--end-no-unused-arguments "$@"
	fi

	# clang would make the unit's id from the source's full path and all options, the arches among
	# them. Two units with one id do not link, so a command with several sources keeps clang's own.
	if [[ -z $has_id && $sources -eq 1 ]]; then
		identity=("${RPM_PACKAGE_NAME-}" "$PWD" "${identity[@]}")
		unit=$(printf '%s\0' "${identity[@]//"${RPM_BUILD_DIR-}"/}" | /usr/bin/sha256sum)
		set -- "-cuid=${unit:0:16}" "$@"
	fi

	if [[ -z ${SPECNIX_COMPILE-} && -e /run/specnix ]]; then
		# shellcheck source=/dev/null
		. /run/specnix/client
	fi
	export SPECNIX_COMPILE=nested
fi

# clang takes its language and its name in messages from its first argument.
exec -a "$0" "$compiler" "$@"
