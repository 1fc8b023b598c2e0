//! The user's configuration, which holds what belongs to a machine and not to a project.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use regex::Regex;
use serde::Deserialize;

use super::{
    Address, AllowedFolder, CacheSetting, Document, InvalidAddress, Mirrors, TrustSetting,
    without_credentials,
};

/// `specnix/config.toml` in the XDG configuration folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Tried before the project's.
    pub mirrors: Mirrors,
    /// Asked before the project's. Paths start at this file's folder.
    pub caches: Vec<CacheSetting>,
    /// Adds to the project's.
    pub trust: TrustSetting,
    /// Further folders that projects may read. Each starts with `/` or `~/`.
    #[serde(rename = "allow-read")]
    pub allow_read: Vec<AllowedFolder>,
    /// The disk limit of `specnix cc`. Default: `10GB`.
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
    /// A variable that is to give a repository's URL.
    #[error("{0} holds no URL")]
    #[diagnostic(help("set it to a URL, or to several with spaces between them"))]
    Variable(String, #[source] InvalidAddress),
    /// Another variable, and what is wrong with its value.
    #[error("{0}: {1}")]
    Setting(&'static str, String),
    /// The file cannot be changed.
    #[error("cannot save the URL")]
    Unsaved(#[source] io::Error),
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
    /// Reads the user's file, and `SPECNIX_MIRROR_NAME`. A missing file is an empty one.
    pub fn load() -> Result<Self, ConfigError> {
        let read = Self::place().map(|file| Self::read(&file));
        let mut config = read.transpose()?.unwrap_or_default();
        let variables = std::env::vars_os();
        let variables = variables
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let added = config.mirrors.add_variables(variables);
        added.map_err(|(name, error)| ConfigError::Variable(name, error))?;
        Ok(config)
    }

    /// Adds a line under `[mirrors]` to a file, whose other lines stay as they are.
    pub fn save_mirror(file: &Path, name: &str, address: &Address) -> Result<(), ConfigError> {
        let save = || -> io::Result<()> {
            let old = match fs_err::read_to_string(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
                read => read?,
            };
            let entry = format!("{name} = {}\n", toml::Value::from(address.url().as_str()));
            let table = Regex::new(r"(?m)^\x{feff}?[ \t]*\[[ \t]*mirrors[ \t]*\].*\n");
            let text = match table.expect("the pattern is valid").find(&old) {
                Some(it) => [&old[..it.end()], &entry, &old[it.end()..]].concat(),
                None => format!("{old}\n[mirrors]\n{entry}"),
            };
            (Document::parse("", &text).and_then(Document::read::<Self>))
                .map_err(|_| io::Error::other("put it under [mirrors] in the file yourself"))?;
            fs_err::create_dir_all(file.with_file_name(""))?;
            // It is written in place, since it may be a link. The URL may hold a password.
            let mut options = fs_err::OpenOptions::new();
            let options = options.write(true).create(true).mode(0o600);
            options.open(file)?.write_all(text.as_bytes())
        };
        save().map_err(ConfigError::Unsaved)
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

/// What a path that starts with `~` stands for.
pub(super) fn in_home(path: &Path) -> Option<PathBuf> {
    Some(dirs::home_dir()?.join(path.strip_prefix("~").ok()?))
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
    fn a_saved_address_joins_what_the_file_has() {
        let address: Address = "https://a.test/d".parse().unwrap();
        for old in [
            "",
            "allow-read = ['/x'] # mine",
            "\u{feff}[mirrors] # mine\r\npypi = 'https://b.test'\r\n[trust]\r\n",
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs_err::write(file.path(), old).unwrap();
            let mut expected = Config::read(file.path()).unwrap();
            expected.mirrors.insert("debian", address.clone());
            Config::save_mirror(file.path(), "debian", &address).unwrap();
            assert_eq!(Config::read(file.path()).unwrap(), expected);
        }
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
