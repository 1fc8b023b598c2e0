# Composable Kernel's templates alone. Nothing is compiled, so one build serves every architecture.

Name:           composable_kernel-headers
Version:        1.2.0
Release:        1%{?dist}
Summary:        HIP C++ templates for tensor operations
License:        MIT
URL:            https://github.com/ROCm/composable_kernel
BuildArch:      noarch

# A snapshot that another project carries. It records no commit.
Source0:        composable_kernel-%{version}.tar.gz
Source1:        Config.cmake.in
Source2:        headers.cmake

BuildRequires:  cmake

%description
The headers of CK and CK Tile, with a CMake package.

%prep
%setup -q -n composable_kernel-%{version}
cp %{SOURCE1} .

%install
%{__cmake} -DVERSION=%{version} -DPREFIX=%{buildroot}%{_prefix} -P %{SOURCE2}

%files
%license LICENSE
%{_includedir}/ck
%{_includedir}/ck_tile
%{_datadir}/cmake/composable_kernel
