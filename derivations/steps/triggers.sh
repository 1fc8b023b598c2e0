# shellcheck shell=bash
# Fills /out with what the triggers and maintainer scripts of this root's packages would generate.
#
# A function is called if the root has a package that matches one of the patterns above it. It goes
# by the files that are there, in sorted order, and writes no time and nothing of the machine.
set -euo pipefail
shopt -s nullglob
export PATH=/usr/bin:/usr/sbin LC_ALL=C HOME=/tmp

# write PATH: from standard input.
write() {
  mkdir -p "/out${1%/*}"
  cat >"/out$1"
}

# link PATH TARGET, unless the root has that path.
link() {
  [[ ! -e $1 && ! -L $1 && ! -L /out$1 ]] || return 0
  mkdir -p "/out${1%/*}"
  ln -s "$2" "/out$1"
}

# For: ca-certificates
certificates() {
  awk 1 /usr/share/ca-certificates/mozilla/*.crt | write /etc/ssl/certs/ca-certificates.crt
  link /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/certs/ca-certificates.crt
}

# For: sgml-base
catalogs() {
  local file
  {
    echo '<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">'
    find /usr/share/{sg,x}ml -type f -name 'catalog*.xml' 2>/dev/null | sort |
      sed 's|.*|<nextCatalog catalog="file://&"/>|' || true
    echo '</catalog>'
  } | write /etc/xml/catalog
  for file in /etc/sgml/*.cat; do
    echo "CATALOG $file"
  done | write /var/lib/sgml-base/supercatalog
  link /etc/sgml/catalog /var/lib/sgml-base/supercatalog
  # Specs name the style sheets by Fedora's folder.
  file=/usr/share/xml/docbook/stylesheet/docbook-xsl
  [[ ! -d $file ]] || link /usr/share/sgml/docbook/xsl-stylesheets $file
}

# Debian marks the programs among which an alternative chooses by an ending, or by their folder.
# For: imagemagick-.* .*-mingw-w64-.*-(posix|win32) openmpi-bin mpich openjdk-.* texlive-binaries python3-babel
alternatives() {
  local ending program
  for ending in -im7.q16 -im6.q16 -win32 -posix .openmpi .mpich .original -python3; do
    for program in /usr/bin/*"$ending"; do
      link "${program%"$ending"}" "$program"
    done
  done
  for program in /usr/lib/jvm/{default-java,java-*}/bin/*; do
    link "/usr/bin/${program##*/}" "$program"
  done
}

# For: openmpi-bin mpich
mpi_programs() {
  local program name
  for program in /usr/bin/*.{openmpi,mpich}; do
    name=${program##*/}
    link "/usr/lib64/${name##*.}/bin/${name%.*}" "$program"
  done
}

# For: libwx(base|gtk).*-dev
wx_config() {
  local script
  for script in /usr/lib/x86_64-linux-gnu/wx/config/{gtk,base}*; do
    link /usr/bin/wx-config "$script"
  done
}

# For: dconf-gsettings-backend gsettings-desktop-schemas
settings_schemas() {
  local folder=/usr/share/glib-2.0/schemas
  [[ -d $folder ]] || return 0
  mkdir -p /out$folder
  /usr/lib/x86_64-linux-gnu/glib-2.0/glib-compile-schemas --targetdir=/out$folder $folder
}

# For: libgdk-pixbuf-2\.0-0
image_loaders() {
  local top=/usr/lib/x86_64-linux-gnu/gdk-pixbuf-2.0 loaders
  loaders=("$top"/2.10.0/loaders/*.so)
  ((${#loaders[@]} == 0)) || $top/gdk-pixbuf-query-loaders "${loaders[@]}" | write $top/2.10.0/loaders.cache
}

# For: shared-mime-info
mime_types() {
  mkdir -p /out/usr/share/mime
  ln -s /usr/share/mime/packages /out/usr/share/mime/
  PKGSYSTEM_ENABLE_FSYNC=0 XDG_DATA_DIRS=/out/usr/share update-mime-database /out/usr/share/mime
  rm /out/usr/share/mime/packages
}

# Before trixie, these tell builds to install to /lib, which a merged system has as /usr/lib.
# For: systemd udev
service_folders() {
  local file
  for file in /usr/share/pkgconfig/{systemd,udev}.p[c]; do
    sed -E 's,^(root_?prefix=)/?$,\1/usr,; s,=/lib/,=/usr/lib/,' "$file" | write "$file"
  done
}

# For: dbus-daemon dbus-bin
machine_id() {
  echo 00000000000000000000000000000001 | write /etc/machine-id
  link /var/lib/dbus/machine-id /etc/machine-id
}

# For: libxml-sax-perl
perl_xml_parsers() {
  printf '[XML::SAX::PurePerl]\nhttp://xml.org/sax/features/namespaces = 1\n' |
    write /usr/share/perl5/XML/SAX/ParserDetails.ini
}

# TeX makes each format itself, in the home folder, when a build first asks for it.
# For: texlive-base
tex() {
  local var=/var/lib/texmf dist=/usr/share/texlive/texmf-dist parts=/var/lib/tex-common pair
  local config=tex/generic/config
  cat /etc/texmf/texmf.d/*.cnf | write /etc/texmf/web2c/texmf.cnf
  for pair in texlive:TEXLIVEDIST texmf:DEBIAN; do
    cat /dev/null "$parts/fmtutil-cnf/${pair%:*}"/*.cnf | write "$var/fmtutil.cnf-${pair#*:}"
    cat /dev/null "$parts/fontmap-cfg/${pair%:*}"/*.cfg | write "$var/updmap.cfg-${pair#*:}"
  done
  sed -nE 's/^name=([^ ]+).* file=([^ ]+).*/\1 \2/p' /dev/null "$parts"/hyphen-cnf/*/*.cnf |
    cat $dist/$config/language.us - | write $var/$config/language.dat
  printf '%s\n' '\uselanguage{USenglish}' | cat $dist/$config/language.us.def - | write $var/$config/language.def
  echo '}' | cat $dist/$config/language.us.lua - | write $var/$config/language.dat.lua

  TEXMFSYSVAR=/out$var TEXMF="{/out$var,/usr/share/texmf,$dist}" updmap-sys --quiet --nohash --copy \
    --cnffile /out$var/updmap.cfg-DEBIAN --cnffile /out$var/updmap.cfg-TEXLIVEDIST
  rm -r /out$var/web2c

  for pair in $dist:-TEXLIVEDIST /usr/share/texmf:-TEXMFMAIN /out$var:; do
    (cd "${pair%:*}" && { ls -LRA1 ./ 2>/dev/null || true; }) >/tmp/files
    echo '% ls-R -- filename database for kpathsea; do not change this line.' |
      cat - /tmp/files | write "$var/ls-R${pair#*:}"
  done
}
