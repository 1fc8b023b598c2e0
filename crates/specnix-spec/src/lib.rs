//! rpm's macro and spec language, evaluated to a [`Spec`].
//!
//! The aim is rpm 4.20's result to the letter, quirks included. `macros` expands text, and `parse`
//! reads the expanded lines. The two take turns, because a line can define what the next one uses.
//!
//! Pure: `%(…)` and `%include` reach the outside only through a [`Host`]. It runs no build script,
//! and does not look inside `%files`.
//!
//! The tests compare `tests/data/specs/*.cases` with answers recorded from rpm 4.20.1.
//! `.ci/rpm-oracle` records them again, and compares a folder of specs with a real rpm.

mod diagnostic;
mod error;
mod file;
mod host;
pub mod limits;
mod macros;
mod model;
mod options;
mod packaging;
mod parse;
mod requirement;
mod switches;
#[cfg(test)]
mod tests;
mod version;
mod warning;

pub use diagnostic::Located;
pub use error::{Error, ErrorKind};
pub use file::SpecFile;
pub use host::{Host, HostError, ShellOutput, SourceFile};
pub use macros::{Arguments, BadOption, prep_call};
pub use model::*;
pub use options::{BadDefine, Options, Profile, UnknownProfile, split_define};
pub use packaging::{ChangelogEntry, Declared, Packaging, Scriptlet, TagLine};
pub use requirement::{Bound, Comparison, Operator, Requirement, RequirementError, without_cpu};
pub use switches::{Switches, UnknownSwitch};
use version::compare_evr;
pub use version::vercmp;
pub use warning::{MissingMacro, Warning, WarningKind};

/// The time that Lua and `%(…)` see, in seconds since 1970: the start of 2025, UTC.
pub const FIXED_TIME: i64 = 1_735_689_600;

/// The whole environment that Lua, `%{getenv:}` and `%(…)` see.
pub const ENVIRONMENT: [(&str, &str); 7] = [
    ("HOME", "/tmp"),
    ("LC_ALL", "C.UTF-8"),
    ("LD_LIBRARY_PATH", "/usr/lib64"),
    ("PATH", "/usr/bin:/usr/sbin"),
    (
        "PKG_CONFIG_PATH",
        "/usr/lib64/pkgconfig:/usr/share/pkgconfig",
    ),
    ("PYTHONHASHSEED", "0"),
    ("TZ", "UTC"),
];

/// A spec that rpm accepts, and what is doubtful in it.
#[derive(Debug)]
pub struct Evaluated {
    /// The result.
    pub spec: Spec,
    /// In the order found.
    pub warnings: Vec<Warning>,
}

/// Evaluates a spec.
pub fn evaluate(
    file: &SpecFile,
    options: &Options,
    host: &mut dyn Host,
) -> Result<Evaluated, Error> {
    Ok(evaluate_with_packaging(file, options, host)?.0)
}

/// Evaluates a spec, and also keeps what only its exported packages hold.
pub fn evaluate_with_packaging(
    file: &SpecFile,
    options: &Options,
    host: &mut dyn Host,
) -> Result<(Evaluated, Packaging), Error> {
    let mut expander = macros::Expander::new(host);
    let result = options
        .apply(&mut expander)
        .and_then(|()| parse::parse(file, options, &mut expander));
    match result {
        Ok((spec, packaging)) => {
            let warnings = expander.into_warnings();
            Ok((Evaluated { spec, warnings }, packaging))
        }
        Err(kind) => Err(expander.locate(kind)),
    }
}
