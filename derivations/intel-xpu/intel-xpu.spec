# Intel's SYCL runtime and its Profiling Tools Interfaces, as Intel built them. Nothing is compiled.

%global debug_package %{nil}
%global __os_install_post %{nil}

Name:           intel-xpu
Version:        2025.0.5
Release:        1%{?dist}
Summary:        Intel's SYCL runtime and PTI
License:        LicenseRef-Intel-Developer-Tools AND MIT
URL:            https://github.com/intel/pti-gpu

Source0:        intel-xpu.tar

%description
libsycl and libpti_view, with the libraries that they link.

%package devel
Summary:        Headers of Intel's SYCL runtime and PTI
Requires:       %{name}%{?_isa} = %{version}-%{release}
# pti_view.h includes its headers.
Requires:       oneapi-level-zero-devel

%description devel
What a host program needs to be built with SYCL's headers and PTI.

%prep
%setup -q -n intel-xpu

%install
mkdir -p %{buildroot}{%{_includedir},%{_libdir}}
cp -R include/. %{buildroot}%{_includedir}
install lib/* %{buildroot}%{_libdir}
ln -s libsycl.so.8 %{buildroot}%{_libdir}/libsycl.so
ln -s libpti_view.so.0.10 %{buildroot}%{_libdir}/libpti_view.so

%files
%license LICENSE.txt PTI-LICENSE.txt
%{_libdir}/lib*.so.*
%{_libdir}/lib{imf,irng,svml}.so

%files devel
%{_includedir}/*
%{_libdir}/lib{pti_view,sycl}.so
