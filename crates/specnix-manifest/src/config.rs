//! The user's configuration, which holds what belongs to a machine and not to a project.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{CacheSetting, Document, Mirrors, TrustSetting, without_credentials};

/// `specnix/config.toml` in the XDG configuration folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Addresses that are tried before the manifest's.
    pub mirrors: Mirrors,
    /// Binary caches that are asked before the manifest's.
    pub caches: Vec<CacheSetting>,
    /// Keys that are trusted besides the manifest's.
    pub trust: TrustSetting,
    /// Folders that projects may read besides their own.
    #[serde(rename = "allow-read")]
    pub allow_read: Vec<PathBuf>,
    /// The most disk that the compiles of `specnix cc` take, such as `20GB`.
    #[serde(rename = "cc-cache-size")]
    pub cc_cache_size: Option<String>,
}

/// A configuration that cannot be used.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ConfigError {
    /// The file exists but cannot be read as text.
    #[error(transparent)]
    #[diagnostic(help("the configuration must be a readable UTF-8 file"))]
    Unreadable(io::Error),
    /// The file is wrong. Its text is not shown, since it may hold a password.
    #[error("{}:{line}: {reason}", path.display())]
    #[diagnostic(help(
        "it holds [mirrors], with lines like debian = \"https://…\", and the [[caches]] and [trust] of docs/caches.md"
    ))]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        reason: String,
    },
}

impl Config {
    /// Reads the user's file. A missing one is an empty one.
    pub fn load() -> Result<Self, ConfigError> {
        Self::place().map_or_else(|| Ok(Self::default()), |file| Self::read(&file))
    }

    /// Where the file is, whether or not it exists.
    pub fn place() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("specnix/config.toml"))
    }

    fn read(path: &Path) -> Result<Self, ConfigError> {
        // A home folder that this user cannot enter holds no configuration of theirs.
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = fs_err::read_to_string(path).map_err(ConfigError::Unreadable)?;
        let config = Document::parse("", &text).and_then(Document::read);
        let mut config: Self = config.map_err(|flaw| ConfigError::Invalid {
            path: path.to_owned(),
            line: flaw.line(),
            reason: without_credentials(&flaw.problem),
        })?;
        let folder = path.parent().unwrap_or(path);
        let caches = config.caches.into_iter();
        config.caches = caches.map(|cache| cache.relative_to(folder)).collect();
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config, ConfigError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), text).unwrap();
        Config::read(file.path())
    }

    #[test]
    fn crlf_and_a_byte_order_mark_change_nothing() {
        let clean = read("[mirrors]\ndebian = 'https://a.test'\n").unwrap();
        assert_eq!(clean.mirrors.of("debian").len(), 1);
        let windows = read("\u{feff}[mirrors]\r\n\r\ndebian = 'https://a.test'\r\n");
        assert_eq!(windows.unwrap(), clean);
    }

    #[test]
    fn a_mistake_names_its_line_and_not_the_password() {
        for text in [
            "[mirrors]\ndebian = 'ftp://me:secret@a.test'",
            "\nmirrors = 'https://me:secret@a.test'",
        ] {
            let message = read(text).unwrap_err().to_string();
            assert!(message.contains(":2: "), "{message}");
            assert!(!message.contains("secret"), "{message}");
        }
    }
}
