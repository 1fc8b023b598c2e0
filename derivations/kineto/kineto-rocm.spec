# libkineto with roctracer in place of CUPTI. kineto.spec explains the source and the settings.

%global commit 338140f58a28d599da3434ced4fd2d75dd1a213d

%global _pkg_extra_cxxflags -g1
%global _strict_symbol_defs_build 1

# It has no GPU code, so one build serves every architecture.
%undefine _cmake_gpu_settings

Name:           kineto
Version:        0.4.0
Release:        1.git%{sub %{commit} 1 8}.rocm
Summary:        Library that traces CPU and GPU activity
License:        BSD-3-Clause AND MIT
URL:            https://github.com/pytorch/kineto

Source0:        kineto-%{commit}.tar.gz
Patch0:         relocatable-package.patch
Patch1:         include-climits.patch

BuildRequires:  cmake
BuildRequires:  fmt-devel
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  python3
BuildRequires:  rocm-hip-devel
BuildRequires:  roctracer-devel

%description
libkineto records what a process does on the CPU and, through roctracer, on AMD
GPUs, and writes it as a Chrome trace.

%package devel
Summary:        Headers and CMake package of libkineto
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
What a program needs to be built with libkineto.

%prep
%autosetup -p1 -n kineto-%{commit}

%build
%global _vpath_srcdir libkineto
%cmake -G Ninja -Wno-dev \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_LIBDIR=%{_lib} \
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 \
    -DCMAKE_SKIP_RPATH=ON \
    -DKINETO_BUILD_TESTS=OFF \
    -DKINETO_LIBRARY_TYPE=shared \
    -DKINETO_VERSION=%{version} \
    -DLIBKINETO_NOXPUPTI=ON \
    -DROCM_SOURCE_DIR=%{_prefix}
%cmake_build

%install
%cmake_install

%files
%license LICENSE
%doc README.md
%{_libdir}/libkineto.so.0{,.*}

%files devel
%{_includedir}/kineto/
%{_libdir}/cmake/kineto
%{_libdir}/libkineto.so
%{_libdir}/pkgconfig/kineto.pc
