%global amdgpu_targets "gfx942"

%global toolchain rocm
%global build_cxxflags -O2
%global debug_package %{nil}

Name:           ck-hipsparselt-check
Version:        1.0
Release:        1%{?dist}
Summary:        Checks that hipSPARSELt and Composable Kernel agree on this machine
License:        Apache-2.0

Source0:        CMakeLists.txt
Source1:        gemm.h
Source2:        main.cpp
Source3:        with_ck.cpp
Source4:        with_hipsparselt.cpp

BuildRequires:  cmake
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  rocm-hip-devel
BuildRequires:  composable_kernel-devel
BuildRequires:  hipsparselt-devel

Requires:       composable_kernel
Requires:       hipsparselt

%description
ck-hipsparselt-check multiplies a 2:4 sparse matrix by a dense one with each of
the two libraries, and compares the products with each other and with the CPU's.

%prep
%setup -q -c -T
cp %{sources} .

%build
%cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_SKIP_RPATH=ON -DGPU_TARGETS=%{amdgpu_targets}
%cmake_build

%install
%cmake_install

%check
# 77 is "no GPU", which still shows that the program and its libraries load.
%{buildroot}%{_bindir}/ck-hipsparselt-check || [ $? = 77 ]

%files
%{_bindir}/ck-hipsparselt-check
