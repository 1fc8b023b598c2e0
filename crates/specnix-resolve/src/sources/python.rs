//! Reads what `%pypi_source` expands to, so that the user's own Python index serves that file.

use specnix_manifest::Remote;

use crate::pypi;

/// It is `pypi:PROJECT/FILE`.
pub(super) const PREFIX: &str = "pypi:";

/// The file of the repository `pypi` that a tag's value stands for, if it is one.
pub(super) fn remote(location: &str) -> Option<Remote> {
    let path = location.split('#').next()?.strip_prefix(PREFIX)?;
    let (project, file) = path.split_once('/')?;
    Some(Remote::Pypi {
        project: project.to_owned(),
        version: pypi::version_in(file, project)?.to_owned(),
        file: glob::Pattern::escape(file),
    })
}
