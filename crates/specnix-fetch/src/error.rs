//! Why a download failed, and what fixes it.

use std::{fmt, io};

use specnix_base::digest::Digest;
use specnix_manifest::{Address, Mirrors};

use super::{GitError, Origin};

/// A file or tree that could not be fetched.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// Nothing says where a repository is served.
    #[error("no URL is known for the repository `{repository}`")]
    #[diagnostic(help(
        "set {} to the URL of a mirror; or add this line under [mirrors], in \
         ~/.config/specnix/config.toml:\n{repository} = \"https://<a mirror of {repository}>\"",
        Mirrors::variable_for(repository)
    ))]
    NoAddress {
        /// Its name.
        repository: String,
    },
    /// Another program has a setting for a repository that cannot be followed.
    #[error("cannot tell where `{repository}` is served: {why}")]
    #[diagnostic(help(
        "correct that setting, or set {} to the URL to use",
        Mirrors::variable_for(repository)
    ))]
    Setting {
        /// Its name.
        repository: String,
        /// The file or variable, and what is wrong with it.
        why: String,
    },
    /// A spec or a manifest names a URL of a kind that is not fetched.
    #[error("cannot download {0}: it is not an http or https URL")]
    #[diagnostic(help(
        "put the file beside the spec, or supply it from [sources] in specnix.toml"
    ))]
    NotHttp(Origin),
    /// The network is needed and ruled out.
    #[error("{0} must be downloaded, but specnix is offline")]
    #[diagnostic(help("run once without --offline, or name a file:/// mirror in [mirrors]"))]
    Offline(String),
    /// Every URL answered that it has no such file.
    #[error("{origin} was not found{attempts}")]
    #[diagnostic(help("{}", help_for_missing(origin)))]
    NotFound {
        /// The file.
        origin: Origin,
        /// What each URL answered.
        attempts: Attempts,
    },
    /// A URL served other bytes than the pinned ones, and none served those.
    #[error("{origin} is not the pinned file{attempts}")]
    #[diagnostic(help(
        "the file was altered, or a mirror is damaged: add another URL under [mirrors], or, \
         if you trust the new file, pin it with `specnix lock --update NAME`"
    ))]
    Altered {
        /// The file.
        origin: Origin,
        /// What each URL answered.
        attempts: Attempts,
    },
    /// No URL could be made to serve the file.
    #[error("cannot download {origin}{attempts}")]
    #[diagnostic(help(
        "check the network, HTTPS_PROXY and SSL_CERT_FILE, or add another URL under [mirrors]"
    ))]
    Unreachable {
        /// The file.
        origin: Origin,
        /// What each URL answered.
        attempts: Attempts,
    },
    /// git failed, or gave another tree.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Git(#[from] GitError),
    /// The bytes could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
}

impl Error {
    /// Whether another name for the same content is worth asking for. A bucket that may not be
    /// listed answers 403 for a file that it lacks.
    pub fn may_be_absence(&self) -> bool {
        let (Self::NotFound { attempts, .. } | Self::Unreachable { attempts, .. }) = self else {
            return false;
        };
        attempts.0.iter().all(|(_, failure)| match failure {
            Failure::Status(status) => *status == reqwest::StatusCode::FORBIDDEN,
            other => matches!(other, Failure::Missing),
        })
    }

    pub(super) fn after(origin: &Origin, attempts: Vec<(Address, Failure)>) -> Self {
        let failures = || attempts.iter().map(|(_, failure)| failure);
        let altered = failures().any(Failure::is_other_content);
        let missing = failures().all(|failure| matches!(failure, Failure::Missing));
        let (origin, attempts) = (origin.clone(), Attempts(attempts));
        if altered {
            Self::Altered { origin, attempts }
        } else if missing {
            Self::NotFound { origin, attempts }
        } else {
            Self::Unreachable { origin, attempts }
        }
    }
}

fn help_for_missing(origin: &Origin) -> String {
    match origin {
        Origin::Repository { repository, .. } => format!(
            "repositories drop superseded files. To keep this version, list a snapshot archive \
             after your usual URL under [mirrors]:\n\
             {repository} = [\"<the usual URL>\", \"<a snapshot's URL>\"]\n\
             To move to the current version, run `specnix lock --update NAME`. If you have the \
             file, supply it with `specnix fetch --from FILE`"
        ),
        Origin::Url { .. } => {
            "correct the URL, or supply the file from [sources] in specnix.toml, or, if it is \
             pinned, with `specnix fetch --from FILE`"
                .to_owned()
        }
    }
}

/// Each URL that was tried, with its last failure.
#[derive(Debug)]
pub struct Attempts(pub Vec<(Address, Failure)>);

impl fmt::Display for Attempts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut attempts = self.0.iter();
        attempts.try_for_each(|(address, failure)| write!(f, "\n  {address}: {failure}"))
    }
}

/// What went wrong at one URL.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// 404, 410, or no such file.
    #[error("404, no such file")]
    Missing,
    /// Another status that is no success.
    #[error("the server answered {0}")]
    Status(reqwest::StatusCode),
    /// The connection failed, stalled or was cut.
    #[error("{}", causes(.0))]
    Connection(io::Error),
    /// A `file` mirror could not be read.
    #[error(transparent)]
    Unreadable(io::Error),
    /// It went on past the pinned size, or past the limit for a file that is not pinned.
    #[error("it is longer than the {0} bytes allowed")]
    TooLong(u64),
    /// Its hash is not the pinned one.
    #[error(
        "the hash is wrong\n    expected {expected} ({expected_size} bytes)\n    \
         got      {actual} ({actual_size} bytes)"
    )]
    WrongHash {
        /// The pinned hash.
        expected: Digest,
        /// The pinned size.
        expected_size: u64,
        /// The hash of what arrived.
        actual: Digest,
        /// The size of what arrived.
        actual_size: u64,
    },
}

impl Failure {
    /// Servers refuse a path that they do not know in many ways, some with a page that says so.
    pub(super) fn may_be_elsewhere(&self) -> bool {
        match self {
            Self::Status(status) => !matches!(status.as_u16(), 408 | 429 | 502..),
            other => other.is_other_content() || matches!(other, Self::Missing),
        }
    }

    fn is_other_content(&self) -> bool {
        matches!(self, Self::WrongHash { .. } | Self::TooLong(_))
    }
}

/// The HTTP client's own message is vague: the reason is in the errors below it.
fn causes(error: &io::Error) -> String {
    let first: &dyn std::error::Error = error;
    let chain = std::iter::successors(Some(first), |error| error.source());
    let mut messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.dedup();
    specnix_manifest::without_credentials(&messages.join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_may_hide_an_absence_and_a_fault_does_not() {
        let after = |code| {
            let status = Failure::Status(reqwest::StatusCode::from_u16(code).unwrap());
            let attempts = [Failure::Missing, status].map(|it| ("file:///".parse().unwrap(), it));
            Error::after(&Origin::Url { url: String::new() }, attempts.into())
        };
        assert_eq!(
            [403, 401, 503].map(|it| after(it).may_be_absence()),
            [true, false, false]
        );
    }
}
