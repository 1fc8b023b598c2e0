//! The fix for a write that a disk refused, whichever part of the program made it.

use std::io;
use std::path::Path;

use miette::{Report, miette};
use rustix::io::Errno;

const NO_SPACE: &str =
    "free some space, as `specnix store gc` does in the store, and run the command again";
const READ_ONLY_STORE: &str =
    "the store must be writable: name another with `--store DIR` or SPECNIX_STORE";

/// Adds the fix to a report that has none.
pub(crate) fn with_fix(report: Report, store: Option<&Path>) -> Report {
    // On its way up, a system's error keeps its words and not its type.
    let text = format!("{report:#}");
    let names = |errors: [Errno; 2]| {
        errors
            .iter()
            .any(|it| text.contains(&io::Error::from(*it).to_string()))
    };
    let store = store.and_then(|store| store.canonicalize().ok());
    let is_in_store = store.is_some_and(|store| text.contains(&*store.to_string_lossy()));
    if report.help().is_some() {
        report
    } else if names([Errno::NOSPC, Errno::DQUOT]) {
        miette!(help = NO_SPACE, "{text}")
    } else if is_in_store && names([Errno::ROFS, Errno::ACCESS]) {
        miette!(help = READ_ONLY_STORE, "{text}")
    } else {
        report
    }
}
