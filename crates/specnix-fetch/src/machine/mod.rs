//! Addresses that the machine's own package managers use.
//!
//! These files belong to other programs. One that is missing or not understood gives no address.

pub(super) mod apt;
mod conda;
mod pip;

use std::path::Path;

use specnix_manifest::Address;

pub(super) fn addresses(repository: &str) -> Vec<Address> {
    match repository {
        "debian" => apt::addresses(Path::new("/etc/apt"), apt::Archive::Main),
        "debian-security" => apt::addresses(Path::new("/etc/apt"), apt::Archive::Security),
        "conda-forge" => conda::addresses(repository),
        "pypi" => pip::address().into_iter().collect(),
        _ => Vec::new(),
    }
}

fn text_of(path: impl AsRef<Path>) -> String {
    let unread = |error: &_| tracing::debug!(%error, "no settings are taken from here");
    specnix_base::text::decode(fs_err::read(path).inspect_err(unread).unwrap_or_default())
}
