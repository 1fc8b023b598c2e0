//! The token or the login that an HTTP cache is sent.

use std::path::{Path, PathBuf};

use specnix_base::text::decode;
use specnix_manifest::{Login, Netrc};
use url::Url;

use crate::Error;
use crate::keys::read_short;

/// The secret that an HTTP cache asks for. It cannot be printed.
#[derive(Clone)]
pub struct Token(pub(super) String);

impl Token {
    /// Takes the text of a file or a variable, which `origin` names in messages.
    pub fn parse(text: &str, origin: &str) -> Result<Self, Error> {
        let text = specnix_base::text::decode(text);
        let token = text.trim();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::BadToken(origin.to_owned()));
        }
        Ok(Self(token.to_owned()))
    }

    /// Reads a file that holds one.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&read_short(path)?, &path.display().to_string())
    }
}

/// What a request proves its right with.
pub(super) enum Secret {
    Token(Token),
    Login(Login),
}

/// Looks in Nix's `netrc-file`, so that one file serves both, and then in the user's `.netrc`.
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
