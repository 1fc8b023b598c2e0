#!/bin/bash
# specnix-mingw WIDTHS TOOL [ARGUMENT...]: the %mingw_* macros. Runs a build tool for Windows of
# each width, such as "32 64", in the folder build_winWIDTH.
set -euo pipefail
widths=$1 tool=$2
shift 2
top=$PWD

for width in $widths; do
  [[ $width == 32 ]] && cpu=i686 family=x86 || cpu=x86_64 family=x86_64
  host=$cpu-w64-mingw32
  prefix=/usr/$host/sys-root/mingw
  own=MINGW${width}_${tool^^}_ARGS common=MINGW_${tool^^}_ARGS
  read -r -a more <<<"${!common-} ${!own-}"

  export CC=$host-gcc CXX=$host-g++ AR=$host-ar RANLIB=$host-ranlib WINDRES=$host-windres
  export CFLAGS='-O2 -g -pipe -Wall -fexceptions' CXXFLAGS='-O2 -g -pipe -Wall -fexceptions'
  export LDFLAGS=-Wl,--no-insert-timestamp
  export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:/usr/$host/lib/pkgconfig PKG_CONFIG_PATH=''
  mkdir -p "$top/build_win$width${MINGW_BUILDDIR_SUFFIX-}"
  cd "$top/build_win$width${MINGW_BUILDDIR_SUFFIX-}"

  case $tool in
    cmake)
      cmake -S "$top" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR="$cpu" -DCMAKE_RC_COMPILER="$WINDRES" \
        -DCMAKE_FIND_ROOT_PATH="$prefix;/usr/$host" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
        -DCMAKE_INSTALL_PREFIX="$prefix" -DBUILD_SHARED_LIBS=ON "${more[@]}" "$@"
      ;;
    configure)
      "$top/configure" --host="$host" --build=x86_64-redhat-linux-gnu --prefix="$prefix" "${more[@]}" "$@"
      ;;
    meson)
      printf '%s\n' '[binaries]' "c = '$CC'" "cpp = '$CXX'" "ar = '$AR'" "windres = '$WINDRES'" \
        "pkgconfig = 'pkgconf'" '[host_machine]' "system = 'windows'" "cpu_family = '$family'" \
        "cpu = '$cpu'" "endian = 'little'" >cross.ini
      meson setup --cross-file cross.ini --default-library shared --prefix "$prefix" --libdir lib \
        --wrap-mode nodownload "${more[@]}" "$@" . "$top"
      ;;
    *) "$tool" "${more[@]}" "$@" ;;
  esac
done
