//! Why an audit could not be carried out, or did not pass.

use std::path::PathBuf;

use miette::Diagnostic;

/// An audit that has no verdict, or a bad one.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("there is no result for {step} in {place}")]
    #[diagnostic(code(specnix::audit::unclaimed), help("{fix}"))]
    Unclaimed {
        step: String,
        place: &'static str,
        fix: &'static str,
    },
    #[error("{} does not have the hash that it is stored under", .0.display())]
    #[diagnostic(
        code(specnix::audit::damaged_input),
        help("an audit cannot rest on it. `specnix store verify` finds all such paths")
    )]
    DamagedInput(PathBuf),
    #[error("no compile of {0} comes from the compile cache, so there is none to draw")]
    #[diagnostic(
        code(specnix::audit::nothing_cached),
        help("audit it without --sample")
    )]
    NothingCached(String),
    #[error("this store has no compile of {0} that a builder ran, so there is none to draw")]
    #[diagnostic(
        code(specnix::audit::nothing_remote),
        help("leave out --remote, or audit where it was built with --builders")
    )]
    NothingRemote(String),
    #[error("{target} did not pass the audit")]
    #[diagnostic(code(specnix::audit::differs))]
    Failed {
        target: String,
        #[help]
        advice: Option<&'static str>,
    },
}
