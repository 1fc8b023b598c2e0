//! The packages that `CMake`'s names and well-known files stand for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use specnix_base::name_pattern::NamePattern;
use specnix_gpu::Vendor;

type AnyCasePattern = NamePattern<true>;

pub(super) static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/cmake/packages.toml"))
        .expect("the built-in table is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    /// The requirements of a name of `find_package`, in lower case.
    pub modules: BTreeMap<String, String>,
    pub package: Vec<KnownPackage>,
}

/// A package that is known by its files without any index.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownPackage {
    name: String,
    pub(super) vendor: Option<Vendor>,
    /// Whether a source may use it, and `CMake` never name it.
    pub(super) needs_no_link: bool,
    headers: Option<AnyCasePattern>,
    libraries: Option<AnyCasePattern>,
    programs: Option<AnyCasePattern>,
    cmake: Option<AnyCasePattern>,
}

/// What a build can lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    /// As an `#include` names it.
    Header,
    /// As `-l` names it.
    Library,
    /// A command.
    Program,
    /// A name of `find_package`.
    CmakePackage,
    /// The compiler of one of `CMake`'s languages.
    Compiler,
}

impl KnownPackage {
    /// The package with this file, if it is one of the table's.
    pub fn with(kind: FileKind, name: &str) -> Option<&'static Self> {
        let name = match (kind, name) {
            (FileKind::Compiler, "C") => "gcc",
            (FileKind::Compiler, "CXX") => "g++",
            (FileKind::Compiler, "CUDA") => "nvcc",
            (FileKind::Compiler, "Fortran") => "gfortran",
            (FileKind::Compiler, "HIP") => "hipcc",
            _ => name,
        };
        TABLE.package.iter().find(|it| it.has(kind, name))
    }

    pub(super) fn has(&self, kind: FileKind, name: &str) -> bool {
        let pattern = match kind {
            FileKind::Header => &self.headers,
            FileKind::Library => &self.libraries,
            FileKind::Program | FileKind::Compiler => &self.programs,
            FileKind::CmakePackage => &self.cmake,
        };
        pattern.as_ref().is_some_and(|it| it.regex().is_match(name))
    }

    /// Its name for `BuildRequires`, in a root with this release of CUDA, such as `12-9`.
    pub fn requirement(&self, cuda: &str) -> String {
        self.name.replace("{cuda}", cuda)
    }
}

/// The requirements that a name of `find_package` stands for, if it is one of `CMake`'s own.
pub(super) fn of_module(name: &str) -> Option<&'static str> {
    TABLE.modules.get(&name.to_lowercase()).map(String::as_str)
}

impl FileKind {
    /// The requirement that an index answers with the package of such a file.
    pub fn requirement_for(self, name: &str) -> String {
        match self {
            Self::Header => format!("/usr/include/{name}"),
            Self::Library => format!("/usr/lib64/lib{name}.so"),
            Self::Program | Self::Compiler => format!("/usr/bin/{name}"),
            Self::CmakePackage => match of_module(name).and_then(|it| it.split(' ').next()) {
                Some(known) if !known.is_empty() => known.to_owned(),
                _ => format!("cmake({name})"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FileKind::{CmakePackage, Header, Library, Program};
    use super::*;

    #[test]
    fn a_file_gives_its_own_package() {
        for (kind, name, expected) in [
            (Header, "cublas_v2.h", "libcublas-devel-12-9"),
            (Header, "cusparseLt.h", "libcusparselt-devel"),
            (Header, "hipblas/hipblas.h", "hipblas-devel"),
            (Library, "cublasLt", "libcublas-devel-12-9"),
            (Program, "nvcc", "cuda-nvcc-12-9"),
            (CmakePackage, "HIP", "rocm-hip-devel"),
        ] {
            let found = KnownPackage::with(kind, name).unwrap();
            assert_eq!(found.requirement("12-9"), expected);
        }
        // This also compiles every pattern.
        for kind in [Header, Library, Program, CmakePackage] {
            assert!(KnownPackage::with(kind, "blas").is_none());
        }
    }
}
