%bcond cuda 1
# Traces Intel's GPUs through PTI, in place of the cuda switch.
%bcond xpu 0
# Adds libkineto.a, from the same objects.
%bcond static 0
# Reads hardware counters through CUPTI. It needs the cuda switch.
%bcond range_profiler 0

%{!?cuda_version:%global cuda_version 12.6}
%global cuda_suffix %{gsub %{cuda_version} [.] -}
%global cuda_home /usr/local/cuda-%{cuda_version}

%if %{with range_profiler} && %{without cuda}
%{error:range_profiler needs cuda}
%endif
%if %{with xpu} && %{with cuda}
%{error:libkineto takes one back end: xpu needs `--without cuda`}
%endif

# The commit that PyTorch 2.6 uses.
%global commit 338140f58a28d599da3434ced4fd2d75dd1a213d

# Line tables are enough for a backtrace, and far smaller than full debug info.
%global _pkg_extra_cxxflags -g1
# The link fails if the library uses one that it does not name.
%global _strict_symbol_defs_build 1
# CMake sets the search path, to $ORIGIN alone.
%undefine _origin_runpath

Name:           kineto
Version:        0.4.0
Release:        1.git%{sub %{commit} 1 8}%{?with_cuda:.cuda%{cuda_version}}%{?with_xpu:.xpu}
Summary:        Library that traces CPU and GPU activity
# The headers of dynolog and fmt are under the MIT licence.
License:        BSD-3-Clause AND MIT
URL:            https://github.com/pytorch/kineto

# Debian's copy of that commit, which holds the dynolog submodule and uses the system's fmt.
Source0:        kineto-%{commit}.tar.gz
Source1:        metrics-check.cpp
Patch0:         compile-fmt-once.patch
Patch1:         relocatable-package.patch
Patch2:         range-profiler-cuda-12.6.patch
Patch3:         include-climits.patch

BuildRequires:  cmake >= 3.19
BuildRequires:  fmt-devel
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  python3
%if %{with cuda}
# kineto has no device code, so it needs no nvcc.
BuildRequires:  cuda-crt-%{cuda_suffix}
BuildRequires:  cuda-cudart-devel-%{cuda_suffix}
BuildRequires:  cuda-cupti-%{cuda_suffix}
Requires:       cuda-cudart-%{cuda_suffix}
Requires:       cuda-cupti-%{cuda_suffix}
%endif
%if %{with xpu}
BuildRequires:  intel-xpu-devel
Requires:       intel-xpu
%endif

%description
libkineto records what a process does on the CPU and, through CUPTI, on NVIDIA
GPUs, and writes it as a Chrome trace. It is the core of the PyTorch profiler.

%package devel
Summary:        Headers and CMake package of libkineto
Requires:       %{name}%{?_isa} = %{version}-%{release}
%if %{with cuda}
Requires:       cuda-crt-%{cuda_suffix}
Requires:       cuda-cudart-devel-%{cuda_suffix}
%endif

%description devel
What a program needs to be built with libkineto.

%if %{with static}
%package static
Summary:        libkineto as a static library
Requires:       %{name}-devel%{?_isa} = %{version}-%{release}

%description static
libkineto.a, and its CMake target kineto::kineto_static.
%endif

%prep
%autosetup -p1 -n kineto-%{commit}

%conf
%global _vpath_srcdir libkineto
%if %{with xpu}
# Only conda's build of PTI has a CMake package, and that names conda's own library.
cat >PtiConfig.cmake <<'END'
add_library(Pti::pti_view INTERFACE IMPORTED)
set_target_properties(Pti::pti_view PROPERTIES INTERFACE_INCLUDE_DIRECTORIES %{_includedir})
END
%endif
%cmake -Wno-dev \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
    -DCMAKE_INSTALL_LIBDIR=%{_lib} \
    -DCMAKE_INSTALL_RPATH='$ORIGIN' \
%if %{with cuda}
    -DCUDA_SOURCE_DIR=%{cuda_home} \
    -DCUPTI_INCLUDE_DIR=%{cuda_home}/include \
    -DCUDA_cudart_LIBRARY=%{cuda_home}/lib64/libcudart.so \
    -DCUDA_cupti_LIBRARY=%{cuda_home}/lib64/libcupti.so \
%endif
%if %{with range_profiler}
    -DCUDA_nvperf_host_LIBRARY=%{cuda_home}/lib64/libnvperf_host.so \
%endif
%if %{with xpu}
    -DPti_DIR="$PWD" \
    -DSYCL_INCLUDE_DIR=%{_includedir}/sycl \
    -DSYCL_LIBRARY=%{_libdir}/libsycl.so \
    -DSYCL_LIBRARY_DIR=%{_libdir} \
%endif
    -DKINETO_ALSO_STATIC=%{with static} \
    -DKINETO_BUILD_TESTS=OFF \
    -DKINETO_LIBRARY_TYPE=shared \
    -DKINETO_VERSION=%{version} \
    -DLIBKINETO_NOXPUPTI=%{without xpu}

%build
%cmake_build

%install
%cmake_install

%if %{with range_profiler}
%check
export LD_LIBRARY_PATH=%{buildroot}%{_libdir}:%{cuda_home}/lib64
%{build_cxx} -std=c++17 -DKINETO_NAMESPACE=libkineto -Ilibkineto/include -Ilibkineto/src \
    -I%{cuda_home}/include %{SOURCE1} -o metrics-check \
    -L%{buildroot}%{_libdir} -lkineto -L%{cuda_home}/lib64 -lnvperf_host
./metrics-check
%endif

%files
%license LICENSE
%doc README.md
%{_libdir}/libkineto.so.0{,.*}

%files devel
%{_includedir}/kineto/
%dir %{_libdir}/cmake/kineto
%{_libdir}/cmake/kineto/kineto{Config,Targets}*.cmake
%{_libdir}/libkineto.so
%{_libdir}/pkgconfig/kineto.pc

%if %{with static}
%files static
%{_libdir}/cmake/kineto/kinetoStaticTargets*.cmake
%{_libdir}/libkineto.a
%endif

%changelog
* Mon Feb 03 2025 specnix <specnix@localhost> - 0.4.0-1
- Package the commit that PyTorch 2.6 uses
