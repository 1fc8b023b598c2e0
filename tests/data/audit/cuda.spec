# One fault in each file. `--with fixes` builds the same files as they should be built.
%bcond fixes 0

Name:           audit-cuda
Version:        1
Release:        1
Summary:        The usual faults of a CUDA build, and their fixes
License:        Apache-2.0
BuildRequires:  gcc-c++
BuildRequires:  cuda-nvcc-12-6
BuildRequires:  cuda-cudart-devel-12-6

%global debug_package %{nil}
%global __os_install_post %{nil}
%undefine _auto_set_build_flags

%description
%{summary}.

%build
export PATH=/usr/local/cuda-12.6/bin:$PATH
mkdir out parts
echo '__global__ void scale(float *x) { *x *= 2; }' >scale.cu
for name in add mul neg; do
    echo "extern \"C\" __global__ void $name(int *x) { *x += sizeof \"$name\" + '${name:0:1}'; }" >parts/$name.h
done

%if %{with fixes}
nvcc -arch=sm_80 -c scale.cu -o out/temporary.o
cat $(find parts -name '*.h' | sort) >all.cu
%else
# The compiler itself, and not the wrapper that steadies it. The loop stands for other jobs, which
# take process ids as they happen to be scheduled.
for _ in $(seq $SPECNIX_JOBS); do (:); done
nvcc.real -arch=sm_80 -c scale.cu -o out/temporary.o
cat $(find parts -name '*.h') >all.cu
%endif
nvcc -arch=sm_80 -cubin all.cu -o out/kernels.cubin

%install
mkdir -p %{buildroot}%{_datadir}
cp -R out %{buildroot}%{_datadir}/cuda

%files
%{_datadir}/cuda
