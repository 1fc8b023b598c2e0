//! The URLs that the machine's own package managers use, each with its login and its proxy.
//!
//! A setting that moves a repository and cannot be followed is an error: whoever has a private
//! mirror must not be sent to the public one.

pub(super) mod apt;
mod apt_lists;
mod conda;
mod pip;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use specnix_manifest::{Address, Netrc};

use super::endpoint::Endpoint;

/// The user's logins. They go with pip's and conda's URLs and with the user's own, not a project's.
pub(super) static NETRC: LazyLock<Netrc> = LazyLock::new(|| Netrc::read(Netrc::place()));

/// pip and conda have a public URL to fall back on. `defaults`, if any, take its place.
pub(super) fn endpoints(
    repository: &str,
    defaults: Vec<Endpoint>,
) -> Result<Vec<Endpoint>, String> {
    let found = match repository {
        "debian" => return Ok(apt::endpoints(apt_lists::Archive::Main)),
        "debian-security" => return Ok(apt::endpoints(apt_lists::Archive::Security)),
        "conda-forge" => conda::endpoints(repository, defaults)?,
        "pypi" => pip::endpoints(defaults)?,
        _ => Vec::new(),
    };
    let with_login = |it: Endpoint| it.with_login_from(&NETRC);
    Ok(found.into_iter().map(with_login).collect())
}

fn text_of(path: impl AsRef<Path>) -> String {
    let unread = |error: &_| tracing::debug!(%error, "no settings are taken from here");
    specnix_base::text::decode(fs_err::read(path).inspect_err(unread).unwrap_or_default())
}

/// A folder's files, in the order of their names.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = specnix_base::best_effort::entries(folder).collect();
    files.sort();
    files
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// `origin` is the file or variable that has the text, which may hold a password.
fn address(text: &str, origin: &str) -> Result<Address, String> {
    let text = text.trim();
    let parsed = match url::Url::from_file_path(text) {
        Ok(folder) => folder.as_str().parse(),
        Err(()) => text.parse(),
    };
    parsed.map_err(|error| format!("{origin} names a mirror, but {error}"))
}
