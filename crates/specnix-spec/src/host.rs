//! The evaluator's only ways out.

use miette::Diagnostic;

/// Why a host could not do what was asked.
pub type HostError = Box<dyn Diagnostic + Send + Sync>;

/// Runs a spec's commands and reads the files that it includes.
pub trait Host {
    /// Runs the text of a `%(…)` with bash. A command that fails is no error: rpm goes on.
    ///
    /// It sees those of `files` that the host has.
    fn shell(&mut self, command: &str, files: &[SourceFile]) -> Result<ShellOutput, HostError>;

    /// Reads a file for `%include` or `%{load:}`. A path in the sources folder comes as a bare name.
    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError>;
}

/// A file of the sources folder or the spec's that a command names.
#[derive(Debug, Clone)]
pub struct SourceFile {
    /// As [`Host::read`] takes it.
    pub name: String,
    /// Where the command looks for it.
    pub path: String,
}

/// What a command left.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ShellOutput {
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// Whether it exited with status 0.
    pub success: bool,
}
