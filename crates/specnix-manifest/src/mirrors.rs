//! The `[mirrors]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::Netrc;
use super::one_or_many::OneOrMany;

const VARIABLE_PREFIX: &str = "SPECNIX_MIRROR_";

/// The addresses of each repository, tried in order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Mirrors(BTreeMap<String, OneOrMany<Address>>);

impl Mirrors {
    /// A repository's addresses, which may be none. Its name may be in any letter case, and have
    /// `_` for `-`: an entry that was passed over would send its user to the public address.
    pub fn of(&self, repository: &str) -> &[Address] {
        let mut entries = self.0.iter();
        let alike = || entries.find(|(name, _)| plain(name) == plain(repository));
        let found = self.0.get_key_value(repository).or_else(alike);
        found.map_or(&[], |(_, list)| &list.0)
    }

    /// Adds an address after those that the repository has.
    pub fn insert(&mut self, repository: &str, address: Address) {
        let list = self.0.entry(repository.to_owned()).or_default();
        list.0.push(address);
    }

    /// The variable that gives a repository's addresses.
    pub fn variable_for(repository: &str) -> String {
        let name = repository.to_ascii_uppercase().replace('-', "_");
        format!("{VARIABLE_PREFIX}{name}")
    }

    /// Puts the addresses that these variables give first. The error is with the variable's name.
    pub(super) fn add_variables(
        &mut self,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<(), (String, InvalidAddress)> {
        for (name, value) in variables {
            let Some(repository) = name.strip_prefix(VARIABLE_PREFIX).map(plain) else {
                continue;
            };
            let given: Result<Vec<_>, _> = value.split_whitespace().map(str::parse).collect();
            let mut all = given.map_err(|error| (name, error))?;
            all.extend_from_slice(self.of(&repository));
            self.0.retain(|name, _| plain(name) != repository);
            self.0.insert(repository, OneOrMany(all));
        }
        Ok(())
    }
}

fn plain(repository: &str) -> String {
    repository.to_ascii_lowercase().replace('_', "-")
}

/// An `http`, `https` or `file` URL. It prints without its credentials.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(Url);

/// Text that is not an address. The text is left out, since it may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAddress {
    /// It is no URL.
    #[error("an address is a URL that starts with https://, http:// or file:/// ({0})")]
    Syntax(url::ParseError),
    /// It is a URL of another kind.
    #[error("an address starts with https://, http:// or file:///")]
    Scheme,
}

impl Address {
    /// The whole URL, credentials included.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The address of a path below this one. The path cannot climb.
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

    /// This address with the login that a file has for it, unless it has one of its own.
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

    /// This address less its last path segment, if that segment is `name`.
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

/// Masks, in every URL of a text, the user and password, a conda token, and the query's values.
pub fn without_credentials(text: &str) -> String {
    static MASKS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        let masks = [
            (r"://[^/ \n]*@", "://***@"),
            (r"(://[^/ \n]+/t/)[^/ \n]+", "${1}***"),
            (r"([?&][A-Za-z0-9_.-]+=)[^&#' \n]+", "${1}***"),
        ];
        masks.map(|(pattern, mask)| (Regex::new(pattern).expect("the patterns are valid"), mask))
    });
    MASKS.iter().fold(text.to_owned(), |text, (pattern, mask)| {
        pattern.replace_all(&text, *mask).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Address {
        text.parse().unwrap()
    }

    #[test]
    fn a_repository_has_one_address_or_a_list() {
        let text = "One = 'https://a.test/x'\ntwo = ['HTTP://b.test', 'file:///srv/c']";
        let mirrors: Mirrors = toml::from_str(text).unwrap();
        assert_eq!(mirrors.of("one"), [address("https://a.test/x")]);
        let two = [address("http://b.test"), address("file:///srv/c")];
        assert_eq!(mirrors.of("two"), two);
        assert_eq!(mirrors.of("three"), []);
    }

    #[test]
    fn a_name_may_have_an_underscore_and_its_exact_spelling_wins() {
        let text = "a_b = 'file:///1'\nc-d = 'file:///2'\nc_d = 'file:///3'";
        let mirrors: Mirrors = toml::from_str(text).unwrap();
        assert_eq!(mirrors.of("a-b"), [address("file:///1")]);
        assert_eq!(mirrors.of("c_d"), [address("file:///3")]);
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
