Name:           gpu-samples
Version:        1
Release:        1
Summary:        GPU code in every kind of file, and what cuobjdump finds in it
License:        Apache-2.0

Source0:        make-samples.sh
Source1:        kernels.cu
Source2:        hopper.cu
Source3:        debug.cu

%global cuda_suffix %{gsub %{cuda_version} [.] -}
BuildRequires:  gcc-c++
BuildRequires:  cuda-nvcc-%{cuda_suffix}
BuildRequires:  cuda-cudart-devel-%{cuda_suffix}
BuildRequires:  cuda-cuobjdump-%{cuda_suffix}

# The files stay as the tools wrote them.
%global debug_package %{nil}
%global __os_install_post %{nil}

%description
%{summary}.

%install
mkdir -p %{buildroot}%{_datadir}/samples
cd %{buildroot}%{_datadir}/samples
bash %{SOURCE0} /usr/local/cuda-%{cuda_version} %{_sourcedir} %{?packing}

%files
%{_datadir}/samples
