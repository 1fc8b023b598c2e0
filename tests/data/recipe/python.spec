Name:           python-sample
Version:        1
Release:        1
Summary:        Uses Fedora's Python macros and program names
License:        Apache-2.0
BuildArch:      noarch
BuildRequires:  /usr/bin/sphinx-build-3 /usr/bin/pathfix.py

%description
%{summary}.

%pyproject_extras_subpkg -n python-sample fast,slow

%prep
%setup -T -c
cat >pyproject.toml <<'END'
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
[project]
name = "sample"
version = "1"
description = "A sample"
dependencies = ["packaging >= 1, < 2", "a-linter-that-nobody-has"]
END
cat >tox.ini <<'END'
[testenv:own]
deps = iniconfig
commands = python3 -c "import iniconfig, sample; open('tested', 'w')"
END
printf '#!/usr/bin/env python -u\n' >sample.py
%pyproject_patch_dependency a_linter_that_nobody_has:ignore
%pyproject_patch_dependency packaging:drop_upper

%generate_buildrequires
%pyproject_buildrequires -e own

%build
%{__python3} %{_rpmconfigdir}/redhat/pathfix.py -pnk -i %{__python3} -a s .
%pyproject_wheel

%install
%pyproject_install
%pyproject_save_files sample

%check
%tox
test -e tested
sphinx-build-3 --version
sphinx-build-%{python3_version} --version

%files -f %{pyproject_files}
