# Builds the wheel of @NAME@. Each target defines python_release, and perhaps torch_release and
# cuda_release, and sets `glibc`.

# The project's own options hold, as under pip.
%undefine _auto_set_build_flags
%undefine _origin_runpath
%global debug_package %{nil}
%global work %{_builddir}/wheel

Name:           @NAME@
Version:        @VERSION@
Release:        1
Summary:        A wheel of @NAME@
License:        @LICENCE@
Source0:        @FILE@

BuildRequires:  cpython(%{python_release})
BuildRequires:  gcc-c++ git-core make pkgconf
BuildRequires:  pypi(auditwheel) pypi(build) pypi(ninja) pypi(patchelf) pypi(wheel)
@REQUIRES@
%if %{defined torch_release}
BuildRequires:  pypi(torch==%{torch_release}.*) pypi(numpy)
%endif
%if %{defined cuda_release}
%global cuda_suffix %{gsub %{cuda_release} [.] -}
BuildRequires:  @CUDA@
Requires:       cuda-cudart-%{cuda_suffix}
%endif

%description
%{summary}, for Python %{python_release}.

%prep
%autosetup -C

%build
export MAX_JOBS=%{_smp_build_ncpus} CMAKE_BUILD_PARALLEL_LEVEL=%{_smp_build_ncpus}
%if %{defined cuda_release}
export CUDA_HOME=/usr/local/cuda CUDA_PATH=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH
export TORCH_CUDA_ARCH_LIST=%{?gpu_target_torch} CUDAARCHS=%{?gpu_target_arch} FORCE_CUDA=1
%endif
# A folder that named the Python would make each one compile the kernels again.
mkdir %{work}
export DIST_EXTRA_CONFIG=%{work}/setuptools.cfg
printf '[build]\nbuild_base = %{work}/build\nbuild_temp = %{work}/objects\n' >$DIST_EXTRA_CONFIG
@VARIABLES@
python3 -m build --wheel --no-isolation --skip-dependency-check --outdir %{work}@SETTINGS@

%install
specnix-wheel %{work}/*.whl %{buildroot}%{_datadir}/wheels \
  %{?torch_release:--torch %{torch_release}} %{?cuda_release:--cuda %{cuda_release}@GPU_CODE@}

%files
%{_datadir}/wheels
