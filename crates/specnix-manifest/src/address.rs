//! The URL of a repository, or of a file in one.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

use super::{Netrc, without_credentials};

/// An `http`, `https` or `file` URL. It prints without its credentials.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(Url);

/// Text that is no URL of a repository. The text is left out, since it may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAddress {
    /// It is no URL.
    #[error("expected a URL that starts with https://, http:// or file:/// ({0})")]
    Syntax(url::ParseError),
    /// It is a URL of another kind.
    #[error("the URL must start with https://, http:// or file:///")]
    Scheme,
}

impl Address {
    /// The whole URL, credentials included.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The URL of a path below this one. The path cannot climb.
    #[must_use]
    pub fn join(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        url.path_segments_mut()
            .expect("these schemes have paths")
            .pop_if_empty()
            .extend(path.split('/'));
        // S3 reads a bare `+` as a space, so apt never sends one either.
        let (own, below) = url
            .path()
            .split_at(self.0.path().trim_end_matches('/').len());
        url.set_path(&format!("{own}{}", below.replace('+', "%2B")));
        Self(url)
    }

    /// This URL with the login that a file has for it, unless it has one of its own.
    #[must_use]
    pub fn with_login_from(&self, netrc: &Netrc) -> Self {
        let has_none = self.0.password().is_none() && self.0.username().is_empty();
        let Some(login) = netrc.login_for(&self.0).filter(|_| has_none) else {
            return self.clone();
        };
        let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let mut url = self.0.clone();
        (url.set_username(&escaped(&login.user)))
            .and_then(|()| url.set_password(Some(&escaped(&login.password))))
            .expect("a login is found only for a URL with a host");
        Self(url)
    }

    /// This URL less its last path segment, if that segment is `name`.
    #[must_use]
    pub fn without_last(&self, name: &str) -> Self {
        let mut url = self.0.clone();
        let path = self.0.path().trim_end_matches('/');
        if let Some(parent) = path.strip_suffix(name).filter(|rest| rest.ends_with('/')) {
            url.set_path(parent);
        }
        Self(url)
    }
}

impl FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).map_err(InvalidAddress::Syntax)?;
        match url.scheme() {
            "http" | "https" => Ok(Self(url)),
            "file" if !url.has_host() => Ok(Self(url)),
            _ => Err(InvalidAddress::Scheme),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = InvalidAddress;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&without_credentials(self.0.as_str()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Address {
        text.parse().unwrap()
    }

    #[test]
    fn other_schemes_and_bare_paths_are_refused() {
        for text in [
            "ftp://a.test",
            "/srv/mirror",
            "file://srv/mirror",
            "me:pw@a",
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn paths_stay_below_the_address() {
        for base in ["https://a.test/m", "https://a.test/m/"] {
            let joined = address(base).join("../pool/g++_1~2 #.deb");
            assert_eq!(
                joined.to_string(),
                "https://a.test/m/pool/g%2B%2B_1~2%20%23.deb"
            );
        }
    }

    #[test]
    fn credentials_are_never_printed() {
        let secret = address("https://me:p@ss@a.test/t/tk-1/channel?token=abc&x=y");
        let masked = "https://***@a.test/t/***/channel?token=***&x=***";
        assert_eq!(format!("{secret} {secret:?}"), format!("{masked} {masked}"));
    }
}
