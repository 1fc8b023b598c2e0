%bcond tex 0

Name:           generated
Version:        1
Release:        1
Summary:        Uses what packages' triggers would generate
License:        Apache-2.0
BuildArch:      noarch
BuildRequires:  ca-certificates docbook-dtds docbook-style-xsl libxslt shared-mime-info
%if %{with tex}
BuildRequires:  tex(tex)
%endif

%description
%{summary}.

%build
cat >page.xml <<'END'
<!DOCTYPE refentry PUBLIC "-//OASIS//DTD DocBook XML V4.5//EN" "http://www.oasis-open.org/docbook/xml/4.5/docbookx.dtd">
<refentry>
  <refmeta><refentrytitle>page</refentrytitle><manvolnum>1</manvolnum></refmeta>
  <refnamediv><refname>page</refname><refpurpose>caf&eacute;</refpurpose></refnamediv>
</refentry>
END
xsltproc --nonet http://docbook.sourceforge.net/release/xsl/current/manpages/docbook.xsl page.xml
%if %{with tex}
pdftex '\relax Hello\bye'
grep -q 'cmr10.pfb' texput.log
command -v bibtex
%endif

%install
install -Dm644 -t %{buildroot}%{_datadir}/generated page.1 \
  /etc/pki/tls/certs/ca-bundle.crt /etc/xml/catalog /usr/share/mime/mime.cache

%check
grep -q 'page \\- café' page.1
openssl verify -CAfile /etc/ssl/certs/ca-certificates.crt /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt
test ! -e /etc/debconf.conf

%files
%{_datadir}/generated
