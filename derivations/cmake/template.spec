# The project's own options hold, as under plain CMake.
%global optflags -O3
%global debug_package %{nil}
%undefine _cmake_shared_libs
%undefine _ld_as_needed
@SETTINGS@
Name:           @NAME@
Version:        @VERSION@
Release:        1
Summary:        The CMake project @NAME@
License:        NOASSERTION
Source0:        @NAME@.tar@SOURCES@

@REQUIRES@

%description
%{summary}.

%prep
%autosetup -C@UNPACK@

%build
%cmake_project %{?cmake_options}@FOLDERS@
%cmake_build

%install
%cmake_project_install

%files
/*
