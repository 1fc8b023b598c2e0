# Debian builds only roctx out of this source. 6.4.1 is the version in sid; the tables of traced
# calls are generated from the headers of the root's own ROCm.

%global debug_package %{nil}
%global _pkg_extra_cxxflags -g0

# It has no GPU code, so one build serves every architecture.
%undefine _cmake_gpu_settings

Name:           roctracer
Version:        6.4.1
Release:        1%{?dist}
Summary:        Library that traces HIP calls and GPU activity
License:        MIT
URL:            https://github.com/ROCm/roctracer

Source0:        roctracer_%{version}.orig.tar.gz

BuildRequires:  cmake
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  python3-cppheaderparser
BuildRequires:  rocm-hip-devel
BuildRequires:  rocm-runtime-devel

%description
libroctracer64, and libroctx64 for a program's own markers.

%package devel
Summary:        Headers of roctracer
Requires:       %{name}%{?_isa} = %{version}-%{release}
Requires:       rocm-hip-devel

%description devel
What a program needs to be built with roctracer.

%prep
%setup -q -n roctracer-rocm-%{version}
# The tests and the command-line tracer's plug-ins are left out. Today's compiler has more warnings.
sed -i -E -e 's/if ?\(\$\{LIBRARY_TYPE\} STREQUAL SHARED\)/if(FALSE)/' \
    -e '/add_subdirectory\(plugin\)/d' -e 's/ -Werror//' CMakeLists.txt src/CMakeLists.txt

%build
%cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=%{_lib} -DCMAKE_SKIP_RPATH=ON
%cmake_build

%install
%cmake_install

%files
%license LICENSE
%{_libdir}/libroc*64.so.*

%files devel
%{_includedir}/roctracer
%{_libdir}/libroc*64.so
