//! Why a spec is refused.

use std::fmt::Display;

use miette::Diagnostic;

use super::{HostError, Located, RequirementError, limits};

/// An error with its line.
pub type Error = Located<ErrorKind>;

/// What is wrong with a spec. Apart from the limits, rpm refuses the same.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ErrorKind {
    #[error("{file} is larger than {} MiB", limits::FILE_BYTES >> 20)]
    #[diagnostic(help("move bulk data to a Source file"))]
    FileTooLarge { file: String },

    #[error("{file} holds NUL bytes, so it is UTF-16 or not text")]
    #[diagnostic(help("save it as UTF-8"))]
    NotText { file: String },

    #[error("{file} ends its lines with a lone CR")]
    #[diagnostic(help("save it with LF or CRLF line ends"))]
    CarriageReturns { file: String },

    #[error("this line is not valid UTF-8")]
    #[diagnostic(help("save the spec as UTF-8"))]
    NotUtf8,

    #[error("{what} nest more than {} deep", limits::DEPTH)]
    #[diagnostic(help(
        "look for something that uses itself; to extend a macro, use `%global` and not `%define`"
    ))]
    TooDeep { what: &'static str },

    #[error(
        "the spec expands to more than {} MiB or {} lines",
        limits::EXPANSION_BYTES >> 20,
        limits::LINES
    )]
    #[diagnostic(help(
        "look for macros that multiply each other's text, or Lua that expands in a loop"
    ))]
    TooMuchText,

    #[error("Lua ran for more than {} seconds at once, or {} in all", limits::LUA_TIME.as_secs(), limits::LUA_TOTAL_TIME.as_secs())]
    #[diagnostic(help("look for an endless loop"))]
    LuaTooSlow,

    #[error("Lua failed: {message}")]
    Lua { message: String },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Host(HostError),

    #[error("`{text}` is never closed")]
    #[diagnostic(help("add the closing bracket, or write `%%` for a plain percent sign"))]
    Unclosed { text: String },

    #[error("the last line ends with a backslash")]
    #[diagnostic(help("remove it, or add the line that should follow"))]
    DanglingBackslash,

    #[error("`{name}` cannot name a macro")]
    #[diagnostic(help("start with a letter or `_`, and avoid the names of rpm's built-ins"))]
    BadMacroName { name: String },

    #[error("`%{name}` is defined with an empty body")]
    #[diagnostic(help("write `%{{nil}}` for an empty value"))]
    EmptyMacro { name: String },

    #[error("`%{name}` {problem}")]
    #[diagnostic(help("correct its arguments, or write `%%{name}` if it is plain text"))]
    BadCall { name: String, problem: String },

    #[error("{message}")]
    #[diagnostic(help("the spec or one of its macros stops here with `%{{error:…}}`"))]
    Raised { message: String },

    #[error("cannot evaluate `{text}`: {problem}")]
    #[diagnostic(help(
        "quote strings, and write `0%{{?name}}` for a number that may be undefined"
    ))]
    Expression { text: String, problem: &'static str },

    #[error("`{directive}` {problem}")]
    #[diagnostic(help("the form is `%if TEST`, any `%elif TEST`, at most one `%else`, `%endif`"))]
    Conditional {
        directive: &'static str,
        problem: &'static str,
    },

    #[error("`%include` takes one file name")]
    BadInclude,

    #[error("`{line}` is not a tag or a section")]
    #[diagnostic(help("tags look like `Name: value`"))]
    UnknownTag { line: String },

    #[error("`{line}` is not a tag or a section: its macro is undefined")]
    #[diagnostic(help("define it in the spec, with `--define`, or in a file given to `--macros`"))]
    UndefinedInPreamble { line: String },

    #[error("`{line}` is outside every section")]
    #[diagnostic(help("move it above `%end`, or start a section"))]
    OutsideSection { line: String },

    #[error("{tag} {problem}")]
    BadTag { tag: &'static str, problem: String },

    #[error("{file} has no {tag} tag")]
    #[diagnostic(help("add `{tag}: …` above the first section"))]
    MissingTag { file: String, tag: &'static str },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Requirement(#[from] RequirementError),

    #[error("the build system `{name}` is unknown: `%{missing}` is not a parametric macro")]
    #[diagnostic(help("write the build sections out, or define it in a file given to `--macros`"))]
    UnknownBuildSystem { name: String, missing: String },

    #[error("`{heading}` {problem}")]
    BadSection { heading: String, problem: String },

    #[error("there is no package `{name}`")]
    #[diagnostic(help("declare it first with `%package`; `-n` takes a name without the main one"))]
    UnknownPackage { name: String },

    #[error("`%patch{number}` is obsolete")]
    #[diagnostic(help("write `%patch -P {number}`"))]
    ObsoletePatch { number: String },
}

impl ErrorKind {
    pub(super) fn bad_call(name: &str, problem: impl Display) -> Self {
        Self::BadCall {
            name: name.into(),
            problem: problem.to_string(),
        }
    }

    pub(super) fn bad_tag(tag: &'static str, problem: impl Into<String>) -> Self {
        Self::BadTag {
            tag,
            problem: problem.into(),
        }
    }
}
