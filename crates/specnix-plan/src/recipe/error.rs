//! Why a spec cannot be made into a step.

use miette::Diagnostic;
use specnix_spec::BadOption;
use thiserror::Error;

/// Why a spec cannot be made into a step. The caller adds the spec's name.
#[derive(Debug, Clone, PartialEq, Eq, Error, Diagnostic)]
pub enum Error {
    /// A `%setup`, `%autosetup`, `%patch` or `%autopatch` is wrong.
    #[error("line {line}: {problem}: {text}")]
    #[diagnostic(forward(problem))]
    Prep {
        /// The line of the spec.
        line: usize,
        /// That line, expanded.
        text: String,
        /// What is wrong with it.
        problem: PrepProblem,
    },
    /// The target names a profile that does not exist.
    #[error("there is no profile `{0}`")]
    #[diagnostic(help("the profiles are `fedora` and `none`"))]
    UnknownProfile(String),
    /// No package has a `%files`.
    #[error("the spec has no %files section, so it would build nothing")]
    #[diagnostic(help("add a %files section that lists what %install installs"))]
    NoFiles,
    /// `cmake-args` would have no effect.
    #[error("the target has `cmake-args`, but the spec never uses the profile's %cmake")]
    #[diagnostic(help("remove `cmake-args` from the target"))]
    UnusedCmakeArgs,
    /// A key of `expect.links` is not a path from the root.
    #[error("`expect.links` names `{glob}`, which does not begin with /")]
    #[diagnostic(help("write the path as it is installed, such as /usr/lib64/libname.so"))]
    RelativeExpectation {
        /// The key.
        glob: String,
    },
}

/// What is wrong with a line of `%prep`.
#[derive(Debug, Clone, PartialEq, Eq, Error, Diagnostic)]
pub enum PrepProblem {
    /// Its quotes do not pair up.
    #[error("a quote is not closed")]
    #[diagnostic(help("close it, or escape it with a backslash"))]
    OpenQuote,
    /// It has an option that rpm does not know.
    #[error("there is no option -{option}")]
    #[diagnostic(help("the options are {known}"))]
    UnknownOption {
        /// Its letter.
        option: char,
        /// The macro's options.
        known: String,
    },
    /// An option lacks its value.
    #[error("-{0} needs a value")]
    #[diagnostic(help("write the value after the option"))]
    MissingValue(char),
    /// Something else stands where a number must.
    #[error("`{0}` is not a number")]
    #[diagnostic(help("sources, patches, strip levels and fuzz are given by number"))]
    NotANumber(String),
    /// It names a source or a patch that the spec lacks.
    #[error("the spec has no {tag}{number}")]
    #[diagnostic(help("add the tag; `%setup -T -c` makes an empty folder without any source"))]
    NoSuchTag {
        /// `Source` or `Patch`.
        tag: &'static str,
        /// The number asked for.
        number: u32,
    },
    /// A `%patch` names no patch.
    #[error("no patch is named")]
    #[diagnostic(help("give its number, as in `%patch -P 0`"))]
    NoPatchNumber,
    /// `%autosetup -S` names a tool that is not supported.
    #[error("patches cannot be applied with `{0}`")]
    #[diagnostic(help("-S takes patch, gendiff, git or git_am"))]
    UnknownPatchTool(String),
}

impl From<BadOption> for PrepProblem {
    fn from(problem: BadOption) -> Self {
        match problem {
            BadOption::OpenQuote => Self::OpenQuote,
            BadOption::NoValue(option) => Self::MissingValue(option),
            BadOption::Unknown { letter, letters } => {
                let known = letters.matches(char::is_alphabetic);
                let known: Vec<_> = known.map(|it| format!("-{it}")).collect();
                Self::UnknownOption {
                    option: letter,
                    known: known.join(" "),
                }
            }
        }
    }
}
