//! The Python, torch and CUDA that the user has at hand.

use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;

use regex::Regex;

use super::{CudaRelease, PythonRelease, TorchRelease};

const SCRIPT: &str = include_str!("../../../derivations/wheel/active.py");

/// What stands in for the options that were not given.
#[derive(Debug, Default)]
pub struct ActiveEnvironment {
    pub(super) python: Option<PythonRelease>,
    pub(super) torch: Option<TorchRelease>,
    /// That of torch, or else of `nvcc`.
    pub(super) cuda: Option<CudaRelease>,
}

impl ActiveEnvironment {
    /// Asks the virtual environment's Python, or else the one on the path.
    pub fn read() -> Self {
        let python = std::env::var_os("VIRTUAL_ENV").map(|it| Path::new(&it).join("bin/python"));
        let python = output(
            python.as_deref().unwrap_or("python3".as_ref()),
            &["-c", SCRIPT],
        );
        let nvcc = || {
            find(
                &output("nvcc".as_ref(), &["--version"]),
                r"release ([0-9.]+)",
            )
        };
        Self {
            python: find(&python, "^python = '(.*)'"),
            torch: find(&python, r"^__version__\b.*= '([0-9]+\.[0-9]+\.[0-9]+)"),
            cuda: find(&python, r"^cuda\b.*= '(.*)'").or_else(nvcc),
        }
    }
}

/// Nothing, if the program is missing or fails.
fn output(program: &Path, arguments: &[&str]) -> String {
    let done = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output();
    done.map(|it| specnix_base::text::decode(it.stdout))
        .unwrap_or_default()
}

fn find<T: FromStr>(text: &str, pattern: &str) -> Option<T> {
    let pattern = Regex::new(&format!("(?m){pattern}")).expect("the pattern is valid");
    pattern.captures(text)?[1].parse().ok()
}
