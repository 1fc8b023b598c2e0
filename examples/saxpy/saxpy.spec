# `--arch` wins over this list, with a value such as "80;90", quotes included.
%global gpu_target_arch 80
%global cuda_home /usr/local/cuda-12.6

Name:           saxpy
Version:        1.0
Release:        1%{?dist}
Summary:        Scales a vector on the GPU, and adds another
License:        Apache-2.0
Source0:        saxpy.cu

BuildRequires:  cuda-cudart-devel-12-6
BuildRequires:  cuda-nvcc-12-6
BuildRequires:  gcc-c++
Requires:       cuda-cudart-12-6

%description
%{summary}.

%prep
%setup -T -c
cp %{SOURCE0} .

%build
for arch in $(echo %{gpu_target_arch} | tr ';' ' '); do
    gencode="$gencode -gencode arch=compute_$arch,code=sm_$arch"
done
%{cuda_home}/bin/nvcc $gencode -c saxpy.cu
g++ %{build_ldflags} saxpy.o -L%{cuda_home}/lib64 -lcudart -o saxpy

%install
install -D saxpy %{buildroot}%{_bindir}/saxpy

%files
%{_bindir}/saxpy
