# CUTLASS's templates alone. Nothing is compiled, so one build serves every toolkit and arch.

%{!?cutlass_version:%global cutlass_version 3.6.0}

Name:           cutlass-headers
Version:        %{cutlass_version}
Release:        1%{?dist}
Summary:        CUDA C++ templates for matrix multiplication
License:        BSD-3-Clause
URL:            https://github.com/NVIDIA/cutlass
BuildArch:      noarch

# NVIDIA's own Python package, which carries the headers.
Source0:        nvidia_cutlass-%{version}.0-py3-none-any.whl
Source1:        NvidiaCutlassConfig.cmake
Source2:        NvidiaCutlassConfigVersion.cmake.in

BuildRequires:  unzip

%global cmake_dir %{_datadir}/cmake/NvidiaCutlass

%description
The headers of CUTLASS, CuTe and CUTLASS's utilities, with a CMake package that
has upstream's target names.

%prep
%setup -q -c -T
unzip -q %{SOURCE0} 'cutlass_library/source/include/*' \
    'cutlass_library/source/tools/util/include/*'
unzip -qj %{SOURCE0} '*.dist-info/*LICENSE.txt'

%install
mkdir -p %{buildroot}%{cmake_dir}
cp -r cutlass_library/source/{.,tools/util}/include %{buildroot}%{_prefix}
cp %{SOURCE1} %{buildroot}%{cmake_dir}
sed 's/@VERSION@/%{version}/' %{SOURCE2} >%{buildroot}%{cmake_dir}/NvidiaCutlassConfigVersion.cmake

%files
%license LICENSE.txt
%{_includedir}/cute
%{_includedir}/cutlass
%{cmake_dir}
