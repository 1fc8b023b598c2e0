//! Finds an HTTP cache's user and password where Nix does, so that one file serves both.

use std::path::PathBuf;

use specnix_base::text::decode;
use specnix_manifest::{Login, Netrc};
use url::Url;

/// Looks in Nix's `netrc-file`, and then in the user's `.netrc`.
pub(super) fn login_for(cache: &Url) -> Option<Login> {
    let netrc = Netrc::read([nixs_netrc()].into_iter().chain(Netrc::place()));
    netrc.login_for(cache).cloned()
}

/// The last setting wins.
fn nixs_netrc() -> PathBuf {
    let system = std::env::var_os("NIX_CONF_DIR").map_or("/etc/nix".into(), PathBuf::from);
    let own = dirs::config_dir().map(|it| it.join("nix"));
    let files = [&system]
        .into_iter()
        .chain(&own)
        .map(|it| it.join("nix.conf"));
    let texts = files.flat_map(fs_err::read).map(decode);
    let text = texts
        .chain(std::env::var("NIX_CONFIG"))
        .collect::<Vec<_>>()
        .join("\n");
    let mut pairs = text
        .lines()
        .filter_map(|it| it.split('#').next()?.split_once('='));
    let named = pairs.rfind(|(name, _)| name.trim() == "netrc-file");
    named.map_or_else(|| system.join("netrc"), |(_, file)| file.trim().into())
}
