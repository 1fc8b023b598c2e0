//! Work that may fail without harm. The cause goes to the log.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The value, or nothing once the error is logged.
pub fn logged<T>(result: Result<T, impl Display>) -> Option<T> {
    result.inspect_err(|it| tracing::debug!("{it}")).ok()
}

/// The paths in a folder, in no order. A folder that cannot be read has none.
pub fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let listed = logged(fs_err::read_dir(folder.as_ref()));
    let entries = listed.into_iter().flatten().filter_map(logged);
    entries.map(|it| it.path())
}
