%{!?cuda_version:%global cuda_version 12.6}
%global cuda_suffix %{gsub %{cuda_version} [.] -}
%global cuda_home /usr/local/cuda-%{cuda_version}
%global gpu_target_arch "75;80;86;89;90"

%global debug_package %{nil}
%global _pkg_extra_cxxflags -g0

Name:           kineto-selftest
Version:        1.0
Release:        1%{?dist}
Summary:        Checks that kineto traces a CUTLASS kernel on this machine
License:        Apache-2.0

Source0:        CMakeLists.txt
Source1:        gemm.cu
Source2:        gemm.h
Source3:        main.cpp

BuildRequires:  cmake >= 3.19
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  cuda-nvcc-%{cuda_suffix}
BuildRequires:  cuda-cudart-devel-%{cuda_suffix}
BuildRequires:  cuda-cupti-%{cuda_suffix}
BuildRequires:  cutlass-headers
BuildRequires:  kineto-devel

Requires:       kineto
Requires:       cuda-cudart-%{cuda_suffix}

%description
kineto-selftest multiplies two matrices with CUTLASS, compares the product with
the CPU's, and finds the kernel in kineto's trace.

%prep
%setup -q -c -T
cp %{SOURCE0} %{SOURCE1} %{SOURCE2} %{SOURCE3} .

%build
%cmake \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_SKIP_RPATH=ON \
    -DCMAKE_CUDA_COMPILER=%{cuda_home}/bin/nvcc \
    -DCMAKE_CUDA_ARCHITECTURES=%{gpu_target_arch}
%cmake_build

%install
%cmake_install

%check
# 77 is "no GPU", which still shows that the program and its libraries load.
export LD_LIBRARY_PATH=%{_libdir}:%{cuda_home}/lib64
%{buildroot}%{_bindir}/kineto-selftest || [ $? = 77 ]

%files
%{_bindir}/kineto-selftest
