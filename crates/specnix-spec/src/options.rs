//! The macros that a spec starts with.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::macros::Expander;
use super::{ErrorKind, SpecFile};

const RPM_MACROS: &str = include_str!("../../../derivations/macros/rpm.macros");
const FEDORA_MACROS: &str = include_str!("../../../derivations/macros/fedora.macros");
const CMAKE_MACROS: &str = include_str!("../../../derivations/macros/cmake.macros");
const ROCM_MACROS: &str = include_str!("../../../derivations/macros/rocm.macros");
const DESKTOP_MACROS: &str = include_str!("../../../derivations/macros/desktop.macros");
const MINGW_MACROS: &str = include_str!("../../../derivations/macros/mingw.macros");

/// How to evaluate a spec. The macros are applied in the order of the fields.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// As rpm's `--target`; `x86_64` if there is none.
    pub target_cpu: Option<String>,
    /// The distribution's macros.
    pub profile: Profile,
    /// Files in the form of rpm's macro files.
    pub macro_files: Vec<SpecFile>,
    /// Names and bodies, as rpm's `--define`. A name may end in `(OPTIONS)`.
    pub defines: Vec<(String, String)>,
    /// As rpm's `--undefine`.
    pub undefines: Vec<String>,
    /// The `%bcond` switches to turn on.
    pub with: Vec<String>,
    /// The `%bcond` switches to turn off.
    pub without: Vec<String>,
    /// Macros that win over whatever the spec defines or undefines.
    pub overrides: BTreeMap<String, String>,
    /// Texts to expand after the last line, into [`Spec::expansions`](super::Spec::expansions).
    pub expansions: Vec<String>,
    /// Passes over what is wrong, to find the `BuildRequires` without which a `%(…)` has no answer.
    pub tolerant: bool,
}

/// The macros that are loaded on top of rpm's own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Profile {
    /// What Fedora's macro packages would supply.
    #[default]
    Fedora,
    /// None.
    None,
}

/// A name that is no [`Profile`].
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("there is no profile `{0}`; choose `fedora` or `none`")]
pub struct UnknownProfile(String);

impl FromStr for Profile {
    type Err = UnknownProfile;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "fedora" => Ok(Self::Fedora),
            "none" => Ok(Self::None),
            _ => Err(UnknownProfile(name.into())),
        }
    }
}

impl Options {
    pub(super) fn cpu(&self) -> &str {
        let target = self.target_cpu.as_deref().unwrap_or("x86_64");
        // rpm also takes CPU-VENDOR-OS.
        target.split('-').next().unwrap_or(target)
    }

    pub(super) fn apply(&self, expander: &mut Expander) -> Result<(), ErrorKind> {
        expander.load(&SpecFile::new("rpm.macros", RPM_MACROS))?;
        define_platform(self.cpu(), expander);
        if self.profile == Profile::Fedora {
            expander.load(&SpecFile::new("fedora.macros", FEDORA_MACROS))?;
            expander.load(&SpecFile::new("cmake.macros", CMAKE_MACROS))?;
            expander.load(&SpecFile::new("rocm.macros", ROCM_MACROS))?;
            expander.load(&SpecFile::new("desktop.macros", DESKTOP_MACROS))?;
            expander.load(&SpecFile::new("mingw.macros", MINGW_MACROS))?;
        }
        for file in &self.macro_files {
            expander.load(file)?;
        }
        for (name, body) in &self.defines {
            let body = if body.is_empty() { "%{nil}" } else { body };
            expander.define_whole(&format!("{name} {body}"), false)?;
        }
        for name in &self.undefines {
            expander.undefine(name)?;
        }
        for (switch, names) in [("with", &self.with), ("without", &self.without)] {
            for name in names {
                expander.set(&format!("_{switch}_{name}"), &format!("--{switch}-{name}"));
            }
        }
        for (name, body) in &self.overrides {
            expander.add_override(name, body);
        }
        Ok(())
    }
}

/// Defines what rpm's platform files would.
fn define_platform(cpu: &str, expander: &mut Expander) {
    let (arch, family, bits) = match cpu {
        "i386" | "i486" | "i586" | "i686" | "athlon" => ("i386", "x86", "32"),
        "aarch64" => (cpu, "aarch", "64"),
        "ppc64" | "ppc64le" => (cpu, "ppc", "64"),
        "s390x" => (cpu, "s390", "64"),
        "riscv64" => (cpu, "riscv", "64"),
        "loongarch64" => (cpu, "loongarch", "64"),
        _ if cpu.starts_with("x86_64") => ("x86_64", "x86", "64"),
        _ if cpu.starts_with("armv") => ("arm", cpu, "32"),
        _ => (cpu, "", ""),
    };
    expander.set("_target_cpu", cpu);
    expander.set("_target", &format!("{cpu}-linux"));
    expander.set("_arch", arch);
    expander.set("_build_arch", arch);
    expander.set("_lib", if bits == "64" { "lib64" } else { "lib" });
    if !family.is_empty() {
        expander.set("__isa_name", family);
        expander.set("__isa_bits", bits);
        expander.set("__isa", "%{__isa_name}-%{__isa_bits}");
    }
}

/// An argument of `--define` that is not `NAME BODY`.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("expected a name, a space and a body, such as 'fedora 42'")]
pub struct BadDefine;

/// Splits an argument of rpm's `--define` for [`Options::defines`].
pub fn split_define(text: &str) -> Result<(String, String), BadDefine> {
    let text = text.trim_start().trim_start_matches('%');
    match text.split_once([' ', '\t']) {
        Some((name, body)) if !name.contains('=') => Ok((name.into(), body.trim_start().into())),
        _ => Err(BadDefine),
    }
}
