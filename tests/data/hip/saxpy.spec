%global amdgpu_targets "gfx1100"
%global debug_package %{nil}

Name:           saxpy
Version:        1
Release:        1
Summary:        One small HIP kernel
License:        Apache-2.0

Source0:        saxpy.hip

BuildRequires:  cmake
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  rocm-hip-devel

%description
Its root also holds what the tests' other HIP specs need.

%prep
%setup -q -c -T
cp %{SOURCE0} .

%build
arches=%{amdgpu_targets}
hipcc -O2 --offload-arch="${arches//;/,}" -c saxpy.hip -o saxpy.o
hipcc saxpy.o -o saxpy

%install
install -D saxpy %{buildroot}%{_bindir}/saxpy

%check
./saxpy || [ $? = 77 ]

%files
%{_bindir}/saxpy
