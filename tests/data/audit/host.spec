# One fault in each file. `--with fixes` builds the same files as they should be built.
%bcond fixes 0

Name:           audit-host
Version:        1
Release:        1
Summary:        The usual faults of a build, and their fixes
License:        Apache-2.0
BuildRequires:  gcc
BuildRequires:  python3

%global debug_package %{nil}
%global __os_install_post %{nil}
%undefine _auto_set_build_flags

%description
%{summary}.

%build
mkdir out parts
for n in 1 2 3 4 5 6; do
    echo "int part$n(void) { return $n; }" | gcc -c -x c - -o parts/part$n.o
done
echo 'const char *where = __FILE__;' >where.c
echo 'int main(void) { return 0; }' | gcc -c -x c - -o main.o
names='{"ash", "birch", "cedar", "elm", "fir", "oak", "pine", "yew"}'

%if %{with fixes}
date --date=@$SOURCE_DATE_EPOCH '+built on %%F' >'out/<img src=x onerror=alert(1)>date'
gcc -c -ffile-prefix-map=$PWD=. $PWD/where.c -o out/path.o
ar rcD out/order.a $(find parts -name '*.o' | sort)
gcc main.o -Wl,--build-id=sha1 -o out/build-id
python3 -c "print(*sorted($names))" >out/set
echo somewhere | tee out/host out/pid out/jobs
%else
date '+built on %%F' >'out/<img src=x onerror=alert(1)>date'
gcc -c $PWD/where.c -o out/path.o
ar rcD out/order.a $(find parts -name '*.o')
gcc main.o -Wl,--build-id=uuid -o out/build-id
python3 -c "print(*$names)" >out/set
uname -n >out/host
echo $(($$ > 100)) >out/pid
echo %{_smp_mflags} >out/jobs
%endif

%install
mkdir -p %{buildroot}%{_datadir}
cp -R out %{buildroot}%{_datadir}/host

%files
%{_datadir}/host
