# Has one of each thing that a package can hold. rpm 4.18 builds it too.
%bcond_with loud
%{!?greeting:%global greeting hello}
%global punctuation .
%global __requires_exclude ^/usr/bin/perl$
%global __brp_mangle_shebangs %{nil}

Name:           demo
Epoch:          2
Version:        1.0~rc1
Release:        3
Summary:        Greets, in café style
License:        MIT
URL:            https://example.org/demo
Source0:        demo.c
Patch0:         greet.patch
ExclusiveArch:  x86_64
BuildRequires:  gcc-c++
BuildConflicts: oldcc < 2
Requires:       %{name}-libs%{?_isa} = %{epoch}:%{version}-%{release}
Requires(post,preun): coreutils
Recommends:     (demo-data = %{epoch}:%{version}-%{release} if dictionary)
Suggests:       cowsay >= 3
Supplements:    (fortune and cowsay)
Enhances:       fortune
Conflicts:      rude <= 1-3
Obsoletes:      old-demo < 1
Provides:       greeter = 7

%description
Prints a greeting.
# Not part of the description.

  It has two paragraphs.

%description -l de
Grüßt.

%package libs
Summary:        The library
License:        MIT AND Zlib

%description libs
The library.

%package data
Summary:        Files of another user's
BuildArch:      noarch
AutoReq:        no

%description data
Files of another user's.

%package empty
Summary:        No files
Version:        9

%description empty
No files.

%package unbuilt
Summary:        No list of files

%description unbuilt
No list of files.

%prep
%setup -q -c -T
cp %{SOURCE0} .
%patch -P0 -p1

%build
echo 'DEMO_1 { global: greet; local: *; };' >versions
gcc -g -shared -fPIC -DLIBRARY -Wl,--build-id,-soname,libdemo.so.1,--version-script,versions \
    -DWORDS='"%{greeting}%{?with_loud: LOUDLY}%{punctuation}"' demo.c -o libdemo.so.1.0
gcc -g -Wl,--build-id,-rpath,'$ORIGIN/../lib' demo.c libdemo.so.1.0 -o demo
echo words | tee README >COPYING

%install
install -D demo %{buildroot}/usr/bin/demo
install -Dt %{buildroot}/usr/lib64 libdemo.so.1.0
cd %{buildroot}
mkdir -p etc/demo usr/lib64/pkgconfig usr/lib64/cmake/Demo usr/share/demo var/lib/demo
ln -s libdemo.so.1.0 usr/lib64/libdemo.so.1
printf 'Name: demo\nDescription: d\nVersion: 1.0\n' >usr/lib64/pkgconfig/demo.pc
touch usr/lib64/cmake/Demo/DemoConfig.cmake
printf '#!/bin/bash\n' >usr/bin/demo-script
printf '#!/usr/bin/perl\n' | tee usr/bin/demo-perl >usr/share/demo/tool
chmod 755 usr/bin/demo-* usr/share/demo/tool
echo 1 | tee etc/demo/main.conf etc/demo/other.conf 'usr/share/demo/a é' >usr/share/demo/de

%pretrans -p <lua>
print("pretrans of %{name}")

%post -p <lua>
local file = io.open("/etc/demo/state", "w")
file:write("installed ", arg[2])
file:close()

%triggerin -p <lua> -- demo-libs >= 1, fortune
print("triggered")

%filetriggerin -P 20 -p <lua> -- /usr/lib64
print("file trigger")

%post libs -p /sbin/ldconfig

%pre data
# A comment stays.
useradd demo

%preun data -e
echo %%{_libdir}

%postun data
echo gone

%posttrans data
echo posttrans

%verifyscript data
true

%triggerpostun data -- old-demo
echo old

%transfiletriggerun data -- /usr/share/demo /opt
echo transaction

%files
%license COPYING
%doc README
%attr(4750,root,root) /usr/bin/demo
/usr/bin/demo-*
%dir %attr(0700,-,-) /etc/demo
%config(noreplace) %attr(0600,root,root) /etc/demo/main.conf
%config(missingok) %verify(not md5 size mtime) /etc/demo/other.conf
%ghost %attr(0644,root,root) /etc/demo/state

%files libs
/usr/lib64/libdemo.so.1*
/usr/lib64/pkgconfig/demo.pc
/usr/lib64/cmake/Demo

%files data
%defattr(0640,demo,adm,0750)
%dir /usr/share/demo
"/usr/share/demo/a é"
%lang(de,fr) /usr/share/demo/de
%caps(cap_net_admin,cap_net_raw=ep) %attr(0755,-,-) /usr/share/demo/tool
%ghost %dir /var/lib/demo

%files empty

%changelog
* Tue Feb 04 2025 specnix <specnix@localhost> - 2:1.0~rc1-3
- Second
- In two lines

* Mon Feb 3 10:30:00 UTC 2025 specnix <specnix@localhost>
- First
