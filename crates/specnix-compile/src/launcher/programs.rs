//! Tells the machine's compilers by their names, and which programs a cached compile may run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::{Action, Compiler, Declined, Kind, Snapshot, file_name, logged};

/// The variables that hipcc reads, besides clang's.
pub(super) const HIPCC_VARIABLES: [&str; 12] = [
    "CUDA_PATH",
    "DEVICE_LIB_PATH",
    "HCC_",
    "HIPCC_",
    "HIP_CLANG_HCC_COMPAT_MODE",
    "HIP_CLANG_PATH",
    "HIP_COMPILER",
    "HIP_COMPILE_CXX_AS_HIP",
    "HIP_PLATFORM",
    "HIP_RUNTIME",
    "HSA_PATH",
    "PERL5LIB",
];
/// What a compiler looks for on `PATH`, besides other compilers.
const SOUGHT: [&str; 6] = ["as", "ld", "lld", "objcopy", "perl", "ptxas"];
/// The other programs that are known to read no variable but those that an action is given.
const PARTS: [&str; 25] = [
    "basename",
    "bash",
    "bundler",
    "busybox",
    "cat",
    "cc1",
    "cc1obj",
    "cc1objplus",
    "cc1plus",
    "cicc",
    "coreutils",
    "cudafe++",
    "dash",
    "dirname",
    "env",
    "fatbinary",
    "grep",
    "linux",
    "mc",
    "readlink",
    "realpath",
    "sed",
    "sh",
    "uname",
    "x86",
];

/// A compiler of the machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct HostCompiler {
    /// As it was named, or found on `PATH`. A compiler takes its language from this.
    pub path: PathBuf,
    pub driver: Compiler,
    pub is_hipcc: bool,
}

impl HostCompiler {
    /// Goes by the program that the name leads to, which may be another launcher.
    pub(super) fn at(path: &Path) -> Option<Self> {
        let real = fs_err::canonicalize(path).ok()?;
        let role = role(real.file_name()?.to_str()?);
        Some(Self {
            path: path.to_owned(),
            driver: driver_of(role)?,
            is_hipcc: role == "hipcc",
        })
    }
}

pub(super) fn is_compiler_name(name: &str) -> bool {
    !name.contains(".real") && driver_of(role(name)).is_some()
}

fn driver_of(role: &str) -> Option<Compiler> {
    match role {
        "gcc" | "g++" | "cc" | "c++" => Some(Compiler::Gcc),
        "nvcc" => Some(Compiler::Nvcc),
        "clang" | "clang++" | "amdclang" | "amdclang++" | "amdllvm" | "hipcc" => {
            Some(Compiler::Clang)
        }
        _ => None,
    }
}

/// A program's name without target and version: `x86_64-linux-gnu-g++-12` is `g++`.
fn role(name: &str) -> &str {
    let words = name.split('.').next().unwrap_or_default().rsplit('-');
    let mut words = words.map(|word| {
        word.strip_suffix('5')
            .filter(|it| *it == "perl")
            .unwrap_or(word)
    });
    words
        .find(|word| !word.bytes().all(|it| it.is_ascii_digit()))
        .unwrap_or_default()
}

/// The folders of `PATH` that hold something for a compiler. The others differ from user to user.
pub(super) fn compiler_path(path: &str) -> String {
    let is_sought = |name: &str| is_compiler_name(name) || SOUGHT.contains(&role(name));
    let mut kept = Vec::new();
    for folder in path
        .split(':')
        .map(|it| if it.is_empty() { "." } else { it })
    {
        let mut names = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let counts = ["/usr/bin", "/bin"].contains(&folder)
            || names.any(|it| it.file_name().to_str().is_some_and(is_sought));
        if counts && !kept.contains(&folder) {
            kept.push(folder);
        }
    }
    kept.join(":")
}

/// Refuses a program whose result could depend on a variable that the action is not given. For a
/// script, it returns the variables that must stay unset.
pub(crate) fn check_program(
    path: &str,
    action: &Action,
    snapshot: &Snapshot<'_>,
) -> Result<Vec<String>, Declined> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)\$(?:ENV\{["']?|\{)?([A-Z][A-Z0-9_]*)"#).expect("the pattern is valid")
    });
    let file = fs_err::File::open(path)?;
    if specnix_base::read_at_most(file, 2)? != b"#!" {
        let role = role(file_name(path));
        // What hipcc runs only helps it to find clang.
        let is_hipcc = action.kind == Kind::DryRun && has_hipcc(&action.env);
        let is_known = driver_of(role).is_some() || SOUGHT.contains(&role) || PARTS.contains(&role);
        return if is_known || is_hipcc {
            Ok(Vec::new())
        } else {
            Err(Declined::needs("runs an unknown program,", path))
        };
    }
    let text = logged(fs_err::read(path)).unwrap_or_default();
    let names = VARIABLE.captures_iter(&text);
    let names = names.map(|it| String::from_utf8_lossy(&it[1]).into_owned());
    let is_given = |name: &String| {
        action.env.contains_key(name) || ["TMPDIR", "HIP_CLANG_LAUNCHER"].contains(&&**name)
    };
    let names: Vec<_> = names.filter(|name| !is_given(name)).collect();
    match names.iter().find(|name| snapshot.variable(name).is_some()) {
        Some(name) => Err(Declined::Command(format!(
            "it runs {path}, which reads the variable {name}"
        ))),
        None => Ok(names),
    }
}

fn has_hipcc(env: &BTreeMap<String, String>) -> bool {
    env.get(super::invocation::DRIVER_VARIABLE)
        .is_some_and(|it| it.ends_with("hipcc"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_told_by_its_name_whatever_its_target_and_version() {
        for name in [
            "cc",
            "x86_64-linux-gnu-g++-12",
            "clang-17",
            "amdclang++",
            "hipcc.bin",
            "nvcc",
        ] {
            assert!(is_compiler_name(name), "{name}");
        }
        for name in [
            "gcc-ar-12",
            "clang-format",
            "c++filt",
            "ccache",
            "mpicc",
            "nvcc.real",
        ] {
            assert!(!is_compiler_name(name), "{name}");
        }
    }
}
