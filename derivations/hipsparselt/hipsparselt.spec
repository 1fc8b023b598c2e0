# Not built from source here: see docs/libraries.md.

%global amdgpu_targets "gfx942;gfx950"

%global toolchain rocm
# Most of the hardening flags do not exist for GPU code.
%global build_cflags -O2
%global build_cxxflags -O2
%global debug_package %{nil}

Name:           hipsparselt
Version:        7.2.4
Release:        1%{?dist}
Summary:        AMD's library for 2:4 sparse GEMMs
License:        MIT
URL:            https://github.com/ROCm/rocm-libraries

Source0:        hipsparselt_%{version}+ds.orig.tar.xz

BuildRequires:  cmake
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  python3
BuildRequires:  hipsparse-devel
BuildRequires:  msgpack-devel
BuildRequires:  rocm-cmake
BuildRequires:  rocm-hip-devel

Requires:       hipsparselt-kernels = %{version}

%description
The library that prunes and compresses matrices, and loads the generated kernels
that multiply them.

%package devel
Summary:        Headers and CMake package of hipSPARSELt
Requires:       %{name}%{?_isa} = %{version}-%{release}
Requires:       hipsparse-devel

%description devel
What a program needs to be built with hipSPARSELt.

%prep
%setup -q -c -T
# Nearly all of the archive is tuning data, which only the generator reads.
tar -x -f %{SOURCE0} --strip-components=1 --exclude=asm_full
# Debian's archive has hipBLASLt at tensilelite, and origami beside it.
sed -i 's|/\.\./\.\./shared/origami|/../origami|' tensilelite/CMakeLists.txt

%build
%cmake -G Ninja \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_COMPILER=%{rocmllvm_bindir}/amdclang \
    -DCMAKE_CXX_COMPILER=%{rocmllvm_bindir}/amdclang++ \
    -DCMAKE_INSTALL_LIBDIR=%{_lib} \
    -DCMAKE_SKIP_RPATH=ON \
    -DGPU_TARGETS=%{amdgpu_targets} \
    -DHIPBLASLT_BUNDLE_PYTHON_DEPS=OFF \
    -DHIPBLASLT_ENABLE_OPENMP=OFF \
    -DHIPSPARSELT_BUILD_TESTING=OFF \
    -DHIPSPARSELT_ENABLE_CLIENT=OFF \
    -DHIPSPARSELT_ENABLE_DEVICE=OFF \
    -DHIPSPARSELT_ENABLE_MARKER=OFF \
    -DHIPSPARSELT_ENABLE_OPENMP=OFF \
    -DHIPSPARSELT_HIPBLASLT_PATH="$PWD/tensilelite"
%cmake_build

%install
%cmake_install
# origami is linked in.
rm -rf %{buildroot}{%{_docdir},%{_includedir}/origami,%{_libdir}/{cmake/origami,liborigami.a}}

%files
%license LICENSE.md
%{_libdir}/libhipsparselt.so.*

%files devel
%{_includedir}/hipsparselt
%{_libdir}/cmake/hipsparselt
%{_libdir}/libhipsparselt.so
