# Not built from source here: see docs/libraries.md.

%global debug_package %{nil}
%global _pkg_extra_cxxflags -g0

# It has no GPU code, so one build serves every architecture.
%undefine _cmake_gpu_settings

Name:           tensilelite
Version:        7.2.4
Release:        1%{?dist}
Summary:        AMD's generator of GEMM kernels in assembly
License:        MIT
URL:            https://github.com/ROCm/rocm-libraries

# tensilelite has no release of its own. This is the copy that hipSPARSELt's kernels are tuned for.
Source0:        hipsparselt_%{version}+ds.orig.tar.xz
Source1:        CMakeLists.txt

BuildRequires:  cmake
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  python3-devel
BuildRequires:  python3-nanobind-devel
BuildRequires:  rocm-hip-devel

Requires:       python3dist(joblib)
Requires:       python3dist(msgpack)
Requires:       python3dist(pyyaml)
Requires:       rocm-hip-devel

%description
The Python package Tensile, and rocisa, the extension that it writes
instructions with. Neither depends on a GPU architecture.

%prep
%setup -q -c -T
tar -x -f %{SOURCE0} --strip-components=2 --wildcards --no-wildcards-match-slash \
    '*/tensilelite/LICENSE.md' '*/tensilelite/tensilelite'
cp %{SOURCE1} .

%build
%cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_SKIP_RPATH=ON -DPYTHON_FOLDER=%{python3_sitearch}
%cmake_build

%install
%cmake_install

%check
PYTHONPATH=%{buildroot}%{python3_sitearch} %{python3} -B -c 'import rocisa'

%files
%license LICENSE.md
%{python3_sitearch}/Tensile
%{python3_sitearch}/rocisa.*
