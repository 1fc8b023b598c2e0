//! The `[[caches]]` and `[trust]` tables, of the manifest and of the user's configuration.

use std::fmt;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use url::Url;

use super::config::in_home;

const DEFAULT_TIMEOUT_SECONDS: u16 = 15;

/// One binary cache.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct CacheSetting {
    /// A folder, an HTTP URL, or `s3://BUCKET/PREFIX?endpoint=URL&region=NAME`.
    pub url: CacheUrl,
    /// Only licensees can read it, so pushes withhold nothing.
    #[serde(default)]
    pub private: bool,
    /// Further downloads and steps to withhold, as globs.
    #[serde(default)]
    pub withhold: Vec<String>,
    /// Seconds that it may stall. Default: 15.
    pub timeout: Option<NonZeroU16>,
    /// The signing key's file. Only in `config.toml`.
    pub key: Option<PathBuf>,
    /// The HTTP token's file. Only in `config.toml`.
    pub token_file: Option<PathBuf>,
    /// Uses the cloud machine's S3 credentials. Only in `config.toml`.
    #[serde(default)]
    pub instance_credentials: bool,
    /// The project's folder, if only a project names this cache. Such a cache gets no credential,
    /// and may be no folder outside that one.
    #[serde(skip)]
    pub project: Option<PathBuf>,
}

/// Whose signed records count.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrustSetting {
    /// Public keys: the line in each `NAME.public`.
    #[serde(deserialize_with = "public_keys")]
    pub keys: Vec<String>,
    /// How many must sign a result. Default: 1.
    pub agree: Option<NonZeroUsize>,
}

/// Where a cache is. It never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum CacheUrl {
    /// A folder of this machine.
    Folder(PathBuf),
    /// A web server.
    Http(Url),
    /// An S3 bucket.
    S3(Bucket),
}

/// The parts of `s3://BUCKET/PREFIX?endpoint=URL&region=NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bucket {
    /// Its name.
    pub name: String,
    /// The folder in it, without a `/` at either end.
    pub prefix: String,
    /// The server, if that is not Amazon's.
    pub endpoint: Option<Url>,
    /// The region.
    pub region: Option<String>,
}

/// Text that names no cache. The text is left out, since it may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum InvalidCacheUrl {
    /// It is of no known kind.
    #[error("a cache is a folder, or a URL that starts with https://, http://, s3:// or file:///")]
    Kind,
    /// It holds a user or a password.
    #[error("a cache's URL may hold no password, which would show in logs and lists of processes")]
    #[diagnostic(help(
        "put the token in SPECNIX_CACHE_TOKEN, use `--token-file FILE`, or put the login in ~/.netrc"
    ))]
    Credentials,
    /// It has a parameter that means nothing here.
    #[error("only an s3:// URL takes parameters, and only `endpoint` and `region`")]
    Parameter,
}

impl CacheSetting {
    /// A public cache with no secrets.
    pub fn at(url: CacheUrl) -> Self {
        Self {
            url,
            private: false,
            withhold: Vec::new(),
            timeout: None,
            key: None,
            token_file: None,
            instance_credentials: false,
            project: None,
        }
    }

    /// How long it may stay silent.
    pub fn stall_limit(&self) -> Duration {
        let seconds = self.timeout.map_or(DEFAULT_TIMEOUT_SECONDS, Into::into);
        Duration::from_secs(seconds.into())
    }

    /// The same setting, with relative paths taken to start in this folder.
    #[must_use]
    pub fn relative_to(mut self, folder: &Path) -> Self {
        let own = match &mut self.url {
            CacheUrl::Folder(path) => Some(path),
            CacheUrl::Http(_) | CacheUrl::S3(_) => None,
        };
        let files = self.key.iter_mut().chain(&mut self.token_file);
        for path in files.chain(own) {
            let whole = in_home(path).unwrap_or_else(|| folder.join(&path));
            *path = whole.components().collect();
        }
        self
    }

    /// A setting that is there, and that would let a cloned project use its user's secrets.
    pub(super) fn personal_setting(&self) -> Option<&'static str> {
        let settings = [
            ("key", self.key.is_some()),
            ("token-file", self.token_file.is_some()),
            ("instance-credentials", self.instance_credentials),
        ];
        let mut present = settings.into_iter().filter(|(_, is_set)| *is_set);
        present.next().map(|(name, _)| name)
    }
}

/// Checks the length alone, which is enough to point at a slip or at a secret key.
fn public_keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    const BASE64_LENGTH: usize = 44;
    let keys = Vec::<String>::deserialize(deserializer)?;
    let length = |key: &String| Some(key.trim().split_once(':')?.1.len());
    if keys.iter().any(|key| length(key) != Some(BASE64_LENGTH)) {
        let problem = "each key must be the line in a NAME.public file";
        return Err(serde::de::Error::custom(problem));
    }
    Ok(keys)
}

impl CacheUrl {
    /// Whether two spellings lead to the same cache.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(one), Self::Folder(other)) => resolved(one) == resolved(other),
            (Self::S3(one), Self::S3(other)) => {
                (&one.name, &one.prefix, &one.endpoint)
                    == (&other.name, &other.prefix, &other.endpoint)
            }
            _ => self == other,
        }
    }
}

/// A path without links or `..`, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let real = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.join(rest))
    };
    path.ancestors().find_map(real).unwrap_or(path.to_owned())
}

impl FromStr for CacheUrl {
    type Err = InvalidCacheUrl;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // `host:8080` is far likelier to be a URL without its scheme than a folder.
        let first_name = text.split('/').next().unwrap_or_default();
        if !text.is_empty() && !first_name.contains(':') {
            return Ok(Self::Folder(text.into()));
        }
        let mut url = plain_url(text)?;
        match url.scheme() {
            "s3" => Bucket::at(&url).map(Self::S3),
            _ if url.query().is_some() => Err(InvalidCacheUrl::Parameter),
            "http" | "https" => {
                let folder = format!("{}/", url.path().trim_end_matches('/'));
                url.set_path(&folder);
                Ok(Self::Http(url))
            }
            "file" => (url.to_file_path().map(Self::Folder)).map_err(|()| InvalidCacheUrl::Kind),
            _ => Err(InvalidCacheUrl::Kind),
        }
    }
}

fn plain_url(text: &str) -> Result<Url, InvalidCacheUrl> {
    let url = Url::parse(text).map_err(|_| InvalidCacheUrl::Kind)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(InvalidCacheUrl::Credentials);
    }
    Ok(url)
}

impl Bucket {
    fn at(url: &Url) -> Result<Self, InvalidCacheUrl> {
        let prefix = percent_encoding::percent_decode_str(url.path().trim_matches('/'));
        let mut bucket = Self {
            name: url.host_str().ok_or(InvalidCacheUrl::Kind)?.to_owned(),
            prefix: prefix.decode_utf8_lossy().into_owned(),
            endpoint: None,
            region: None,
        };
        for (name, value) in url.query_pairs() {
            match &*name {
                "endpoint" if value.contains("://") => bucket.endpoint = Some(plain_url(&value)?),
                "endpoint" => bucket.endpoint = Some(plain_url(&format!("https://{value}"))?),
                "region" => bucket.region = Some(value.into_owned()),
                _ => return Err(InvalidCacheUrl::Parameter),
            }
        }
        Ok(bucket)
    }
}

impl TryFrom<String> for CacheUrl {
    type Error = InvalidCacheUrl;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for CacheUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Http(url) => f.write_str(url.as_str().trim_end_matches('/')),
            Self::S3(Bucket { name, prefix, .. }) => {
                f.write_str(format!("s3://{name}/{prefix}").trim_end_matches('/'))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_cache_has_one_spelling() {
        for (text, shown) in [
            ("team cache", "team cache"),
            ("./a:b", "./a:b"),
            ("file:///srv/a%20b", "/srv/a b"),
            ("HTTPS://Cache.test/team//", "https://cache.test/team"),
            ("s3://bucket", "s3://bucket"),
            ("s3://bucket/a/?endpoint=s3.test&region=x", "s3://bucket/a"),
        ] {
            assert_eq!(text.parse::<CacheUrl>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn passwords_and_unknown_kinds_are_refused() {
        use InvalidCacheUrl::{Credentials, Kind, Parameter};
        for (text, expected) in [
            ("", Kind),
            ("localhost:8080", Kind),
            ("127.0.0.1:8080", Kind),
            ("ftp://a.test", Kind),
            ("https://me:secret@a.test", Credentials),
            ("s3://b?endpoint=http://me:secret@a.test", Credentials),
            ("https://a.test?token=secret", Parameter),
            ("s3://b?secret-key=secret", Parameter),
        ] {
            assert_eq!(text.parse::<CacheUrl>(), Err(expected), "{text}");
        }
    }
}
