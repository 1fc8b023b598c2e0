# Debian's build of hipSPARSELt, moved to where Fedora has it. Nothing is compiled here.

%global debian_libdir %{_prefix}/lib/x86_64-linux-gnu

# The files stay as Debian made them.
%global debug_package %{nil}
%global __os_install_post %{nil}

Name:           hipsparselt-bin
Version:        7.2.4
Release:        1%{?dist}
Summary:        Debian's binary of AMD's library for 2:4 sparse GEMMs
License:        MIT
URL:            https://github.com/ROCm/rocm-libraries

Source0:        hipsparselt-config.cmake

BuildRequires:  libhipsparselt-dev >= %{version}
BuildRequires:  libhipsparselt-dev < 7.2.5

Provides:       hipsparselt = %{version}

%description
hipSPARSELt and its kernels for gfx942 and gfx950, as Debian built them.

%package devel
Summary:        Headers and CMake package of Debian's hipSPARSELt
Provides:       hipsparselt-devel = %{version}
Requires:       %{name}%{?_isa} = %{version}-%{release}
# hipsparselt.h includes hipsparse.h.
Requires:       hipsparse-devel

%description devel
What a program needs to be built with hipSPARSELt.

%prep
%setup -q -c -T
cp %{_docdir}/libhipsparselt0/copyright .

%install
mkdir -p %{buildroot}{%{_includedir},%{_libdir}/cmake/hipsparselt}
cp -dR %{debian_libdir}/{libhipsparselt.so*,hipsparselt} %{buildroot}%{_libdir}
cp -dR %{_includedir}/hipsparselt %{buildroot}%{_includedir}
cp %{SOURCE0} %{debian_libdir}/cmake/hipsparselt/hipsparselt-config-version.cmake \
    %{buildroot}%{_libdir}/cmake/hipsparselt

%files
%license copyright
%{_libdir}/libhipsparselt.so.*
%{_libdir}/hipsparselt

%files devel
%{_includedir}/hipsparselt
%{_libdir}/cmake/hipsparselt
%{_libdir}/libhipsparselt.so
