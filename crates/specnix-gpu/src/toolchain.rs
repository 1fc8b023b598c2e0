//! Checks that a CUDA toolkit, a host compiler, a C library and an arch list fit together.
//!
//! Each mismatch would otherwise show only after the downloads, as an obscure error inside
//! `CMake`'s compiler probe.

use miette::Diagnostic;

use super::arch_list::join;
use super::toolchain_table::{Base, Release, Toolchains, Toolkit};
use super::{Arch, ArchList};

/// What a build would use. Versions may be whole package versions, such as `4:12.2.0-3`.
#[derive(Debug, Clone, Copy)]
pub struct Toolchain<'a> {
    /// The spec's `Name`.
    pub package: &'a str,
    /// The CUDA toolkit's version.
    pub cuda: &'a str,
    /// The version of the GCC that nvcc calls, if the root has one.
    pub gcc: Option<&'a str>,
    /// The C library's version, if it is glibc.
    pub glibc: Option<&'a str>,
    /// The architectures asked for, or else the spec's own. It may be empty.
    pub arches: &'a ArchList,
}

/// A toolchain that cannot compile what is asked of it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Diagnostic)]
#[error("{compiler} cannot build {package}: {}", join(mismatches, "; "))]
#[diagnostic(code(specnix::gpu::toolchain), help("{}", fixes.join("\n")))]
pub struct ToolchainError {
    pub(super) package: String,
    pub(super) compiler: String,
    /// Everything that does not fit.
    pub mismatches: Vec<Mismatch>,
    pub(super) fixes: Vec<String>,
}

/// One thing that a toolkit or a clang does not take.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// The host compiler is too new.
    #[error("it takes GCC up to {newest}, and the build root has {found}")]
    Gcc {
        /// The root's major version.
        found: u32,
        /// The toolkit's limit.
        newest: u32,
    },
    /// The C library is too new.
    #[error("its math headers work with glibc up to {newest}, and the build root has {found}")]
    Glibc {
        /// The root's version.
        found: String,
        /// The toolkit's limit.
        newest: String,
    },
    /// Architectures that the toolkit has dropped, or does not know yet.
    #[error("it does not compile for {}", join(.0, ", "))]
    Arches(Vec<Arch>),
    /// An AMD architecture with a feature that its processor lacks.
    #[error("{0} sets a feature that this GPU lacks")]
    Feature(Arch),
    /// Two AMD architectures of which one leaves open a feature that the other sets.
    #[error("it does not take both {0} and {1}, since one GPU would match the two")]
    Overlap(Arch, Arch),
}

/// Something that builds, but may not be what was meant.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Diagnostic)]
pub enum ToolchainWarning {
    /// A version that the table lacks, or that is no version at all.
    #[error("{0} is not a version that specnix knows, so the toolchain is not checked against it")]
    #[diagnostic(
        code(specnix::gpu::unchecked),
        severity(Warning),
        help("to have it checked, add a row under [toolchains] in specnix.toml")
    )]
    Unchecked(String),
    /// The plain architecture lacks the instructions of the package's fastest kernels.
    #[error("for {plain}, {package}'s {kernels} are left out, or are stubs that abort")]
    #[diagnostic(
        code(specnix::gpu::stubs),
        severity(Warning),
        help("to get them, build for {meant}: `--arch {}`", meant.plain())
    )]
    Stubs {
        /// The spec's `Name`.
        package: String,
        /// Which of its kernels.
        kernels: String,
        /// What was asked for.
        plain: Arch,
        /// What those kernels need.
        meant: Arch,
    },
}

impl Toolchains {
    /// Checks a toolchain against these rows, then the built-in ones. The error holds every mismatch.
    pub fn check_cuda(
        &self,
        toolchain: &Toolchain,
    ) -> Result<Vec<ToolchainWarning>, ToolchainError> {
        let mut warnings = self.stub_warnings(toolchain);
        let toolkits = || self.rows(|it| &it.toolkits);
        let Some((cuda, toolkit)) = self.toolkit(toolchain.cuda) else {
            let what = format!("CUDA {}", toolchain.cuda);
            warnings.push(ToolchainWarning::Unchecked(what));
            return Ok(warnings);
        };

        let mut release = |name: &str, version: Option<&str>| {
            let release = Release::parse(version?);
            if release.is_none() {
                warnings.push(ToolchainWarning::Unchecked(format!("{name} {}", version?)));
            }
            release
        };
        let gcc = release("GCC", toolchain.gcc).map(|gcc| gcc.0);
        let glibc = release("glibc", toolchain.glibc);

        let mismatches = toolkit.mismatches(gcc, glibc, toolchain.arches);
        if mismatches.is_empty() {
            return Ok(warnings);
        }
        let mut fixes = self.fixes(toolkit, &mismatches, toolchain.arches);
        let fitting: Vec<_> = toolkits()
            .filter(|other| other.mismatches(gcc, glibc, toolchain.arches).is_empty())
            .filter_map(|other| other.versions.iter().rfind(|version| **version != cuda))
            .collect();
        if !fitting.is_empty() {
            let versions = join(&fitting, ", ");
            fixes.push(format!("or require a toolkit that fits: CUDA {versions}"));
        }
        Err(ToolchainError {
            package: toolchain.package.to_owned(),
            compiler: format!("CUDA {cuda}"),
            mismatches,
            fixes,
        })
    }

    fn stub_warnings(&self, toolchain: &Toolchain) -> Vec<ToolchainWarning> {
        let asked = |arch| toolchain.arches.contains(arch);
        (self.rows(|it| &it.stubs))
            .filter(|stubs| stubs.package.eq_ignore_ascii_case(toolchain.package))
            .filter(|stubs| asked(&stubs.plain) && !asked(&stubs.meant))
            .map(|stubs| ToolchainWarning::Stubs {
                package: toolchain.package.to_owned(),
                kernels: stubs.kernels.clone(),
                plain: stubs.plain,
                meant: stubs.meant,
            })
            .collect()
    }

    /// What to change while keeping this toolkit.
    fn fixes(&self, toolkit: &Toolkit, mismatches: &[Mismatch], asked: &[Arch]) -> Vec<String> {
        let mut kept = asked.to_vec();
        kept.retain(|arch| toolkit.arches.contains(arch));
        let mut fixes: Vec<_> = (mismatches.iter())
            .map(|mismatch| match mismatch {
                Mismatch::Gcc { .. } | Mismatch::Glibc { .. } => self.base_fix(toolkit),
                _ => arch_fix(&kept, &toolkit.arches),
            })
            .collect();
        fixes.dedup();
        if matches!(mismatches, [Mismatch::Gcc { .. }, ..]) {
            fixes.push(
                "nvcc's `-allow-unsupported-compiler` only silences its own version check".into(),
            );
        }
        fixes
    }

    fn base_fix(&self, toolkit: &Toolkit) -> String {
        let fits =
            |base: &&Base| (toolkit.mismatches(Some(base.gcc), Some(base.glibc), &[])).is_empty();
        match self.rows(|it| &it.bases).find(fits) {
            Some(Base { name, gcc, glibc }) => {
                format!("set `base = \"{name}\"` in the target: it has GCC {gcc} and glibc {glibc}")
            }
            None => "use a base whose GCC and glibc are that old".to_owned(),
        }
    }
}

impl Toolkit {
    fn mismatches(
        &self,
        gcc: Option<u32>,
        glibc: Option<Release>,
        arches: &[Arch],
    ) -> Vec<Mismatch> {
        let mut mismatches = Vec::new();
        if let Some((found, newest)) = gcc.zip(self.newest_gcc).filter(|it| it.0 > it.1) {
            mismatches.push(Mismatch::Gcc { found, newest });
        }
        if let Some((found, newest)) = glibc.zip(self.newest_glibc).filter(|it| it.0 > it.1) {
            mismatches.push(Mismatch::Glibc {
                found: found.to_string(),
                newest: newest.to_string(),
            });
        }
        let mut unknown = arches.to_vec();
        unknown.retain(|arch| !self.arches.contains(arch));
        if !unknown.is_empty() {
            mismatches.push(Mismatch::Arches(unknown));
        }
        mismatches
    }
}

/// How to do without the architectures that a compiler lacks. `kept` are the others asked for.
pub(super) fn arch_fix(kept: &[Arch], offered: &ArchList) -> String {
    if kept.is_empty() {
        return format!("choose with `--arch` or `arches` from {offered}");
    }
    let kept: Vec<_> = kept.iter().map(|arch| arch.plain()).collect();
    let kept = kept.join(",");
    format!("build for the rest: `--arch {kept}`, or `arches` in the target")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOKWORM: (&str, &str) = ("4:12.2.0-3", "2.36-9+deb12u10");

    fn check(
        cuda: &str,
        (gcc, glibc): (&str, &str),
        arches: &str,
    ) -> Result<Vec<ToolchainWarning>, ToolchainError> {
        Toolchains::default().check_cuda(&Toolchain {
            package: "cutlass",
            cuda,
            gcc: Some(gcc),
            glibc: Some(glibc),
            arches: &arches.parse().unwrap(),
        })
    }

    #[test]
    fn a_toolchain_at_its_limits_passes() {
        assert_eq!(check("12.6.85", BOOKWORM, "52,90a"), Ok(vec![]));
        assert_eq!(check("12.6", ("13.3.0", "2.40"), "80"), Ok(vec![]));
    }

    #[test]
    fn a_new_compiler_and_c_library_are_both_named_with_a_base_that_works() {
        let error = check("12.6", ("4:14.2.0-1", "2.41-12"), "80").unwrap_err();
        assert_eq!(
            error.to_string(),
            "CUDA 12.6 cannot build cutlass: it takes GCC up to 13, and the build root has 14; \
             its math headers work with glibc up to 2.40, and the build root has 2.41"
        );
        assert_eq!(
            error.fixes,
            [
                "set `base = \"bookworm\"` in the target: it has GCC 12 and glibc 2.36",
                "nvcc's `-allow-unsupported-compiler` only silences its own version check",
                "or require a toolkit that fits: CUDA 13.1, 13.3, 13.5",
            ]
        );
    }

    #[test]
    fn an_older_compiler_does_not_fix_a_new_c_library() {
        let error = check("12.6", ("13.3.0", "2.41"), "80").unwrap_err();
        assert!(matches!(error.mismatches[..], [Mismatch::Glibc { .. }]));
    }

    #[test]
    fn dropped_architectures_are_named_in_one_error() {
        let error = check("13.0", BOOKWORM, "52;61;75;86").unwrap_err();
        assert_eq!(
            error.to_string(),
            "CUDA 13.0 cannot build cutlass: it does not compile for sm_52, sm_61"
        );
        assert!(error.fixes[0].contains("`--arch 75,86`"), "{error:?}");
    }

    #[test]
    fn future_and_foreign_architectures_are_refused() {
        for arch in ["120", "86a", "gfx1100"] {
            let error = check("12.6", BOOKWORM, arch).unwrap_err();
            let expected = Mismatch::Arches(vec![arch.parse().unwrap()]);
            assert_eq!(error.mismatches, [expected]);
        }
    }

    #[test]
    fn plain_hopper_warns_unless_the_real_one_is_built_too() {
        let warnings = check("12.6", BOOKWORM, "86,90").unwrap();
        assert!(matches!(warnings[..], [ToolchainWarning::Stubs { .. }]));
        assert_eq!(check("12.6", BOOKWORM, "90,90a"), Ok(vec![]));
    }

    #[test]
    fn what_cannot_be_checked_is_said() {
        let unchecked = |what: &str| Ok(vec![ToolchainWarning::Unchecked(what.into())]);
        assert_eq!(check("19.1", BOOKWORM, "52"), unchecked("CUDA 19.1"));
        assert_eq!(check("12.6", ("new", "2.36"), "52"), unchecked("GCC new"));
    }
}
