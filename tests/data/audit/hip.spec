# `--with fixes` builds the same file as it should be built.
%bcond fixes 0

Name:           audit-hip
Version:        1
Release:        1
Summary:        The usual fault of a HIP build, and its fix
License:        Apache-2.0
BuildRequires:  cmake
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  rocm-hip-devel

%global debug_package %{nil}
%global __os_install_post %{nil}
%undefine _auto_set_build_flags

%description
%{summary}.

%build
echo '__attribute__((device)) float factor = 2;' >unit.hip
hipcc --offload-arch=gfx1100 -nogpuinc -nogpulib -c unit.hip -o unit.o %{!?with_fixes:-fuse-cuid=random}

%install
install -D -m 644 -t %{buildroot}%{_datadir}/hip unit.o

%files
%{_datadir}/hip
