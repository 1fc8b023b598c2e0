//! What rpm lets pass, though the spec's author hardly meant it.

use miette::Diagnostic;

use super::{Located, Section};

/// A warning with its line.
pub type Warning = Located<WarningKind>;

/// What is doubtful in a spec.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Diagnostic)]
#[diagnostic(severity(Warning))]
#[allow(missing_docs, reason = "the messages say it")]
pub enum WarningKind {
    #[error("the command in `%(…)` failed{}: {reason}", consequence(emptied.as_deref()))]
    #[diagnostic(help(
        "rpm too goes on with whatever was printed; correct the command, or override the macro"
    ))]
    ShellFailed {
        reason: String,
        /// The macro that was being defined, if it came out empty.
        emptied: Option<String>,
    },

    #[error("`%{name}` is undefined, so a build would refuse this spec")]
    #[diagnostic(help("define it with `--define`, or write `%%` if it is plain text"))]
    UndefinedMacro {
        name: String,
        /// The script that has it. Elsewhere, it may stand for a package.
        section: Option<Section>,
    },

    #[error("this script line is not valid UTF-8, and runs with U+FFFD in place of those bytes")]
    #[diagnostic(help("save the spec as UTF-8, or write the bytes as `$'\\xe9'`"))]
    NotUtf8,

    #[error("{message}")]
    Raised { message: String },

    #[error("there is no {tag}{number}")]
    #[diagnostic(help("add the tag, or correct the number"))]
    NoSuchFile { tag: &'static str, number: u32 },

    #[error("the package `{package}` has no {what}")]
    #[diagnostic(help("add it: rpmbuild refuses the spec without"))]
    Incomplete { package: String, what: &'static str },

    #[error("{tag} is given twice")]
    #[diagnostic(help("remove one"))]
    RepeatedTag { tag: &'static str },

    #[error("the newest `%changelog` entry has no readable date")]
    #[diagnostic(help("start it like `* Wed Jan 01 2025 Name`"))]
    BadChangelog,
}

/// A macro that would reach the shell as text, or whose package would be missing.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("the macro `%{0}` is not defined")]
#[diagnostic(help(
    "give it a value with `--define '{0} VALUE'`, or under `define` in the target; \
     write `%%` if it is plain text"
))]
pub struct MissingMacro(pub String);

impl Warning {
    /// The error that this is in a build, if it is one.
    pub fn as_build_error(&self, runs_check: bool) -> Option<Located<MissingMacro>> {
        match self.kind() {
            WarningKind::UndefinedMacro { name, section }
                if runs_check || *section != Some(Section::Check) =>
            {
                Some(self.with_kind(MissingMacro(name.clone())))
            }
            _ => None,
        }
    }
}

fn consequence(emptied: Option<&str>) -> String {
    match emptied {
        Some(name) if name.ends_with("flags") => {
            format!(", so the flags in `%{name}` became empty")
        }
        Some(name) => format!(", so `%{name}` became empty"),
        None => String::new(),
    }
}
