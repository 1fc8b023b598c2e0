//! What can go wrong with sources, and the fixes.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use specnix_base::digest::Digest;
use specnix_manifest::{HOW_TO_ALLOW_READING, Unreadable};

use super::Checksum;

const OTHER_THAN_LISTED: &str = "put the packager's file beside the spec, as `fedpkg sources` does; \
    or, if you trust this one, take its line for `sources` from `sha512sum --tag`";

/// A source, patch or clone of a spec that cannot be supplied.
#[derive(Debug, thiserror::Error)]
#[error("{spec}{}: {tag} {mistake}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ChoiceError {
    /// The spec's path.
    pub spec: String,
    /// The line that names it, if one does.
    pub line: Option<usize>,
    /// `Source0`, `Patch1` or `git`.
    pub tag: String,
    /// What is wrong.
    pub mistake: Box<Mistake>,
}

/// What is wrong with one source. Each message continues its tag.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Mistake {
    #[error("names `{0}`, which is neither beside the spec nor in ../SOURCES")]
    Missing(String),
    #[error("names `{0}`, which `sources` lists and which is not beside the spec")]
    InLookaside(String),
    #[error(
        "is {file}, which is not the file that `sources` lists\n  listed {stated}\n  got    {actual}"
    )]
    WrongHash {
        file: String,
        stated: Checksum,
        actual: Checksum,
    },
    #[error("is not a file's name with its hash")]
    NoHash,
    #[error("names `{named}`, which is missing, and --exact-sources refuses [sources.{entry}]")]
    Refused { named: String, entry: String },
    #[error("names `{0}`, which ends in no file name")]
    NoFileName(String),
    #[error("names `{0}`, and an earlier tag names another file of that name")]
    SameName(String),
    #[error("is supplied by the manifest, but the spec has no such source, patch or clone")]
    NotInSpec { known: Vec<String> },
    #[error("is supplied twice by the target's `sources`")]
    BoundTwice,
    #[error("is to come from [sources.{0}], which the manifest does not have")]
    NoEntry(String),
    #[error("names `{named}`, but is to come from [sources.{entry}], which does not say why")]
    Unexplained { named: String, entry: String },
    #[error("names `{named}`, but [sources.{entry}] replaces `{}`", replaces.join("` or `"))]
    Outdated {
        named: String,
        entry: String,
        replaces: Vec<String>,
    },
    #[error("names `{0}`, but a tree can only be packed with tar")]
    NotTar(String),
    #[error("is {}, which lies outside the project", .0.display())]
    Outside(PathBuf),
    #[error("is {}, whose name is not UTF-8", .0.display())]
    Unnameable(PathBuf),
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

impl From<Unreadable> for Mistake {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Outside(real) => Self::Outside(real),
            Unreadable::Io(error) => Self::Unreadable(error),
        }
    }
}

impl miette::Diagnostic for ChoiceError {
    fn help<'a>(&'a self) -> Option<Box<dyn Display + 'a>> {
        let tag = &self.tag;
        let reason = |named: &str| {
            let named = toml::Value::from(named);
            format!("replaces = {named}\nwhy = \"<the reason>\"")
        };
        Some(Box::new(match &*self.mistake {
            Mistake::Missing(named) => format!(
                "put it there, or name a stand-in in specnix.toml:\n\
                 [sources.stand-in]\npath = \"<a file of the project>\"\n{}\n\
                 and in the target's table:\nsources.{tag} = \"stand-in\"",
                reason(named)
            ),
            Mistake::InLookaside(_) => "download it with `fedpkg sources`".into(),
            Mistake::WrongHash { .. } => OTHER_THAN_LISTED.into(),
            Mistake::NoHash => {
                "write `SHA512 (NAME) = HASH`, as `sha512sum --tag NAME` does".into()
            }
            Mistake::Refused { .. } => {
                "put that file beside the spec, or leave out --exact-sources".into()
            }
            Mistake::NoFileName(_) | Mistake::SameName(_) => {
                "give it a name of its own, by ending its URL with `#/NAME`".into()
            }
            Mistake::NotInSpec { known } if known.is_empty() => {
                "take it out of the target's `sources`".into()
            }
            Mistake::NotInSpec { known } => format!(
                "in the target's `sources`, use one of: {}",
                known.join(", ")
            ),
            Mistake::BoundTwice => "keep one of the two".into(),
            Mistake::NoEntry(_) => {
                "add that table, or correct the name in the target's `sources`".into()
            }
            Mistake::Unexplained { named, entry } => {
                format!("add to [sources.{entry}]:\n{}", reason(named))
            }
            Mistake::Outdated { named, entry, .. } => format!(
                "if it is still a fit stand-in, say so in [sources.{entry}]:\n{}",
                reason(named)
            ),
            Mistake::NotTar(_) => "supply the archive itself, with no `take` or `from`".into(),
            Mistake::Outside(_) => HOW_TO_ALLOW_READING.into(),
            Mistake::Unnameable(_) => "rename it".into(),
            Mistake::Unreadable(_) => {
                "a `path` in [sources] counts from the folder of specnix.toml".into()
            }
        }))
    }
}

/// A source that the lock does not pin.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the lock has no pin for the source `{0}`")]
#[diagnostic(help("run `specnix lock`"))]
pub struct NotPinned(pub String);

/// A source that could not be pinned.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum PinError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] specnix_fetch::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Index(#[from] Box<crate::Error>),
    #[error("there is no {0}")]
    #[diagnostic(help(
        "correct its name or version, in the spec or in [sources], or its repository's URL in [mirrors]"
    ))]
    NoPackage(String),
    #[error("`{glob}` matches {matches} files of {package}, and must match one")]
    #[diagnostic(help("in the spec, or as `file` in [sources], name one of:\n{}", files.join("\n")))]
    NotOneFile {
        package: String,
        glob: String,
        matches: usize,
        files: Vec<String>,
    },
    #[error("{file} is not the file that `sources` lists\n  listed {stated}\n  got    {actual}")]
    #[diagnostic(help(
        "if it has changed since it was pinned, run `specnix lock --update NAME`. Else {OTHER_THAN_LISTED}"
    ))]
    WrongHash {
        file: String,
        stated: Box<Checksum>,
        actual: Box<Checksum>,
    },
    #[error("`{file}` is not the file that the index lists\n  listed {listed}\n  got    {actual}")]
    #[diagnostic(help("the mirror is damaged: name another under [mirrors]"))]
    NotAsListed {
        file: String,
        listed: Digest,
        actual: Digest,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] specnix_store::Error),
}
