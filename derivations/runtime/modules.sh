# shellcheck shell=bash
# The `module` command of a spec's sections, for Fedora's rocm/* modules.
#
# /step/modules lists each module as NAME=ARCH,ARCH. If architectures were asked for, they are in
# /step/asked-arches, and a module stands for those of its family.

module() {
  local action=${1-} name
  shift || true
  case $action in
    load | add) for name; do _load_module "$name" || return; done ;;
    unload | rm | purge) _unload_module ;;
    list) echo "${LOADEDMODULES:-No module is loaded.}" >&2 ;;
    *) _module_error "\`$action\` is not one of load, unload, purge and list" ;;
  esac
}

_module_error() {
  echo "module: $1" >&2
  return 1
}

_load_module() {
  local family=${1#rocm/} entry arches='' known=()
  for entry in $(</step/modules); do
    known+=("rocm/${entry%%=*}")
    [[ $1 != "rocm/${entry%%=*}" ]] || arches=${entry#*=}
  done
  [[ $arches ]] || _module_error "there is no $1, only ${known[*]}" || return
  [[ ${LOADEDMODULES-} != "$1" ]] || return 0
  [[ -z ${LOADEDMODULES-} ]] ||
    _module_error "$1 conflicts with $LOADEDMODULES; run \`module purge\` first" || return

  if [[ -e /step/asked-arches ]]; then
    local pattern="^${family}..(:|\$)"
    [[ $family != default ]] || pattern=.
    arches=$(grep -E "$pattern" /step/asked-arches | tee -a /build/.loaded-arches | paste -sd,)
    [[ $arches ]] || _module_error "$1 has none of the architectures that were asked for; \
ask for one of its family, or override the macro that lists the spec's modules" || return
  fi

  export LOADEDMODULES=$1 ROCM_GPUS=$arches ROCM_BIN=/usr/bin ROCM_LIB=/usr/lib64
  if [[ $family != default ]]; then
    ROCM_BIN=/usr/lib64/rocm/$family/bin ROCM_LIB=/usr/lib64/rocm/$family/lib
  fi
  export PATH=$ROCM_BIN:$PATH LD_LIBRARY_PATH=$ROCM_LIB:${LD_LIBRARY_PATH-}
}

_unload_module() {
  [[ ${LOADEDMODULES-} ]] || return 0
  PATH=${PATH/"$ROCM_BIN:"/} LD_LIBRARY_PATH=${LD_LIBRARY_PATH/"$ROCM_LIB:"/}
  unset LOADEDMODULES ROCM_GPUS ROCM_BIN ROCM_LIB
}

# The step calls this once the spec has built.
refuse_unloaded_arches() {
  local dropped
  touch /build/.loaded-arches
  dropped=$(grep -vxFf /build/.loaded-arches /step/asked-arches | paste -sd' ') || true
  [[ -z $dropped ]] || fail check '' "the spec loads no module for $dropped; leave that out of the architectures"
}
