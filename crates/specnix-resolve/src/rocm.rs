//! The ROCm toolchain among a root's packages.

use super::{Environment, Package};

/// Debian builds HIP's device libraries for one LLVM, and puts that version in their name.
const DEVICE_LIBRARIES: &str = "rocm-device-libs-";

/// The packages of HIP's runtime, by the start of their names.
const RUNTIME: [&str; 3] = ["libamd-comgr", "libamdhip64-", "libhsa-runtime"];

/// The packages of LLVM's programs, less their version.
const LLVM: [&str; 4] = ["clang", "clang-tools", "lld", "llvm"];

/// A root's HIP compiler and runtime. Unlike a CUDA toolkit, they are packages of the base.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rocm<'a> {
    /// Such as `5.7`.
    pub release: String,
    /// The major version of its LLVM.
    pub llvm: &'a str,
    /// The packages of the runtime's libraries.
    pub runtime: Vec<&'a Package>,
    /// The packages of LLVM's programs, less those whose plain names another LLVM has.
    pub programs: Vec<&'a Package>,
}

impl Environment {
    /// Whether it has bookworm's hipcc, which is too old to count as a [toolchain](Self::rocm).
    pub fn has_old_rocm(&self) -> bool {
        self.version_of("hipcc").is_some() && self.rocm().is_none()
    }

    /// The ROCm toolchain, if the root can compile HIP.
    pub fn rocm(&self) -> Option<Rocm<'_>> {
        let packages = || self.packages.iter();
        let (device_libraries, llvm) =
            packages().find_map(|it| Some((&it.name, it.name.strip_prefix(DEVICE_LIBRARIES)?)))?;
        let version = self.version_of("libamdhip64-dev");
        let version = version.or_else(|| self.version_of(device_libraries))?;
        let is_runtime = |name: &str| RUNTIME.iter().any(|start| name.starts_with(start));
        let has_programs = |name: &str| {
            let mut unversioned = LLVM.iter().filter(|it| self.version_of(it).is_none());
            unversioned.any(|stem| name == format!("{stem}-{llvm}"))
        };
        Some(Rocm {
            release: version.split('.').take(2).collect::<Vec<_>>().join("."),
            llvm,
            runtime: packages().filter(|it| is_runtime(&it.name)).collect(),
            programs: packages().filter(|it| has_programs(&it.name)).collect(),
        })
    }
}
