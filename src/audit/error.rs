//! Why an audit could not be carried out, or did not pass.

use std::path::PathBuf;

use miette::Diagnostic;

/// An audit that has no verdict, or a bad one.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// There is nothing to compare a rebuild with.
    #[error("there is no result for {step} in {place}")]
    #[diagnostic(code(specnix::audit::unclaimed), help("{cure}"))]
    Unclaimed {
        /// The step's name.
        step: String,
        /// Where one was looked for.
        place: String,
        /// How to get one.
        cure: &'static str,
    },
    /// An input in the store is not what its name says.
    #[error("{} does not have the hash that it is stored under", path.display())]
    #[diagnostic(
        code(specnix::audit::damaged_input),
        help("an audit cannot rest on it. `specnix store verify` finds all such paths")
    )]
    DamagedInput {
        /// The file or folder.
        path: PathBuf,
    },
    /// No compile came from the cache.
    #[error("no compile of {target} comes from the compile cache, so there is none to draw")]
    #[diagnostic(
        code(specnix::audit::nothing_cached),
        help("audit it without --sample")
    )]
    NothingCached {
        /// The target's name.
        target: String,
    },
    /// The audit found a difference.
    #[error("{target} did not pass the audit")]
    #[diagnostic(code(specnix::audit::differs))]
    Failed {
        /// The target's name.
        target: String,
        /// What to try next.
        #[help]
        advice: Option<&'static str>,
    },
}
