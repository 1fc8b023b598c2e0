//! What cannot be exported.

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

/// A target that a format cannot hold, or a file that could not be read or written.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),

    #[error("{spec}:{line}: this scriptlet {problem}")]
    #[diagnostic(help("{fix}"))]
    Scriptlet {
        spec: String,
        line: usize,
        problem: String,
        fix: &'static str,
    },

    #[error("{spec}: %{name} is not a regular expression")]
    #[diagnostic(help("correct it; a `\\` that is to reach the expression is written twice"))]
    Filter {
        spec: String,
        name: &'static str,
        source: regex::Error,
    },

    #[error("{0} changed while it was being exported")]
    #[diagnostic(help("run the command again"))]
    SpecChanged(String),

    #[error("package `{package}` has a file whose name or link is not UTF-8: {}", path.display())]
    #[diagnostic(help("rename it in %install, or use `specnix export tar`"))]
    NotUtf8 { package: String, path: PathBuf },

    #[error("package `{package}` gives {path} the unknown mark `{mark}`")]
    #[diagnostic(help("correct that line of %files"))]
    UnknownMark {
        package: String,
        path: String,
        mark: String,
    },

    #[error("{0} holds 4 GiB or more, which an exported RPM cannot")]
    #[diagnostic(help("build for fewer architectures, or use `specnix export oci` or `tar`"))]
    TooLarge(String),

    #[error("two specs of this target would both be written to {}", .0.display())]
    #[diagnostic(help("give one of them another name, version or release"))]
    SameFile(PathBuf),

    #[error("{} was exported for other GPUs, other settings or another target", .0.display())]
    #[diagnostic(help("give each its own folder with `-o DIR`, or delete that file"))]
    OtherSettings(PathBuf),

    #[error("{} exists, and nothing in it shows that it is an export of this target", .0.display())]
    #[diagnostic(help("move it away, or name another folder with `-o DIR`"))]
    Occupied(PathBuf),

    #[error("cannot read the libraries that {} links", path.display())]
    #[diagnostic(help("leave the damaged file out, or for RPMs turn `AutoReqProv` off"))]
    Elf {
        path: PathBuf,
        source: object::Error,
    },

    #[error("the build of package `{0}` left no valid list of its files")]
    #[diagnostic(help("run `specnix store verify --repair`; a spec must not write to /out"))]
    Attributes(String),

    #[error("cannot put an RPM's header together")]
    Header(#[source] Box<rpm::Error>),
}
