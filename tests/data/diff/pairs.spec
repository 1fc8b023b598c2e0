Name:           diff-pairs-%{tools}
Version:        1
Release:        1
Summary:        Pairs of files that real tools wrote, each differing for one reason
License:        Apache-2.0

Source0:        %{tools}.sh
Source1:        kernels.cu

BuildRequires:  gcc-c++

# The files stay as the tools wrote them.
%global debug_package %{nil}
%global __os_install_post %{nil}

%description
%{summary}.

%install
# pair NAME: runs the function NAME for side a and side b. Each leaves the file $out.
pair() {
    mkdir -p %{buildroot}%{_datadir}/pairs/$1
    for side in a b; do
        out=%{buildroot}%{_datadir}/pairs/$1/$side
        (cd "$(mktemp -d)" && set -e && $1)
    done
}
# pick A B: the word for the current side.
pick() {
    if [ $side = a ]; then echo "$1"; else echo "$2"; fi
}
cp %{SOURCE1} /tmp
source %{SOURCE0}

%files
%{_datadir}/pairs
