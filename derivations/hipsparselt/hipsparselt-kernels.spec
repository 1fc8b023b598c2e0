# Not built from source here: see docs/libraries.md.
#
# The generator's memory and disk grow with its list of architectures, so this spec takes one. Its
# target is `per-arch`.

%global amdgpu_targets "gfx942"
%global logic library/src/hcc_detail/rocsparselt/src/spmm/Tensile/Logic/asm_full

%global debug_package %{nil}

Name:           hipsparselt-kernels
Version:        7.2.4
Release:        1%{?dist}
Summary:        The generated kernels of hipSPARSELt
License:        MIT
URL:            https://github.com/ROCm/rocm-libraries

Source0:        hipsparselt_%{version}+ds.orig.tar.xz

BuildRequires:  tensilelite = %{version}

%description
Code objects, and the tables by which hipSPARSELt chooses among their kernels.

%prep
%setup -q -c -T
tar -x -f %{SOURCE0} --strip-components=1 --wildcards --no-wildcards-match-slash '*/LICENSE.md' '*/%{logic}'

%build
arch=%{amdgpu_targets}
case $arch in
*';'*) echo "This spec takes one architecture: set per-arch = true in its target." >&2 && exit 1 ;;
esac

# The generator links its objects in the order of a Python set.
export PYTHONHASHSEED=0
export PATH=%{rocmllvm_bindir}:$PATH
%{python3} -m Tensile.TensileCreateLibrary \
    --architecture="$arch" \
    --cxx-compiler=%{rocmllvm_bindir}/amdclang++ \
    --offload-bundler=%{rocmllvm_bindir}/clang-offload-bundler \
    --jobs=%{_smp_build_ncpus} \
    --library-format=msgpack \
    %{logic} generated HIP

%install
# The index of solutions has one name for all architectures. hipSPARSELt looks first in a folder
# that is named after the GPU, so each gets its own.
arch=%{amdgpu_targets}
mkdir -p %{buildroot}%{_libdir}/hipsparselt/library
cp -r generated/library "%{buildroot}%{_libdir}/hipsparselt/library/${arch%%%%:*}"

%files
%license LICENSE.md
%{_libdir}/hipsparselt
