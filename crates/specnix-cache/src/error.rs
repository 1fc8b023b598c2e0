//! What can go wrong with a cache.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use miette::Diagnostic;
use specnix_manifest::without_credentials;

/// A cache that cannot be used, or content that must not be. No message holds a secret.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// The server cannot be reached, or has failed.
    #[error("{0}")]
    #[diagnostic(help("check the cache's URL, and that its server runs"))]
    Down(String),
    /// The server stays silent, or sends too little.
    #[error("it sent next to nothing for {} s", .0.as_secs())]
    #[diagnostic(help("try again, or raise this cache's `timeout`"))]
    Slow(Duration),
    /// The server wants other credentials.
    #[error("access to {0} is denied")]
    #[diagnostic(help(
        "for HTTP, set SPECNIX_CACHE_TOKEN, use `--token-file FILE` or put a login in ~/.netrc; \
         for S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, of a key that may also list the bucket. \
         They go only to a cache that you name: with `--cache URL`, or in ~/.config/specnix/config.toml"
    ))]
    Denied(String),
    /// A project names a folder that is not its own.
    #[error("it leads out of the project that names it")]
    #[diagnostic(help(
        "to use it, name it yourself: with `--cache DIR`, or in ~/.config/specnix/config.toml"
    ))]
    OutsideProject,
    /// The server said yes to a write, and does not have what was written.
    #[error("{0} was accepted, but is not there when read back")]
    #[diagnostic(help(
        "a login page or a proxy may be answering in the cache's place: check the URL and the token"
    ))]
    NotStored(String),
    /// The server does not take something of this size.
    #[error("{object} has {size} bytes, which is more than the cache takes")]
    #[diagnostic(help("raise the server's limit, or push one variant for each arch"))]
    TooLarge {
        /// What was sent.
        object: String,
        /// Its size.
        size: u64,
    },
    /// The server holds other content under this name, and keeps it.
    #[error("{0} is there already, with other content")]
    Taken(String),
    /// The server does not know this kind of request.
    #[error("the request for {0} was refused: 501 Not Implemented")]
    #[diagnostic(help("a server that only serves files takes no push"))]
    NotImplemented(String),
    /// The server has turned a request down.
    #[error("the request for {object} was refused: {answer}")]
    Refused {
        /// What was asked for or sent.
        object: String,
        /// What the server said.
        answer: String,
    },
    /// Something in a cache, or on its way there, is not what it should be.
    #[error("{0}")]
    Invalid(String),
    /// A record comes from a later release.
    #[error("a record has format version {found}, and this specnix reads version {known}")]
    #[diagnostic(help("upgrade specnix"))]
    Newer {
        /// Its version.
        found: u32,
        /// Ours.
        known: u32,
    },
    /// A path of this store no longer has the content that gave it its name.
    #[error("{} is damaged, and was not pushed", .0.display())]
    #[diagnostic(help("run `specnix store verify`"))]
    Damaged(PathBuf),
    /// A token that cannot be sent.
    #[error("{0} does not hold a token, which is one word of printable ASCII")]
    #[diagnostic(help("save the token alone, as UTF-8 text"))]
    BadToken(String),
    /// The store failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] specnix_store::Error),
    /// A file operation failed. The message names the file.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    /// Whether the cache as a whole is out of reach for now.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Slow(_))
    }

    /// An outage, described by the innermost cause, which is the one that says what happened.
    pub(super) fn down(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        let cause = causes.last().unwrap_or(error).to_string();
        Self::Down(without_credentials(&gist_of_s3(&cause).unwrap_or(cause)))
    }
}

/// The code and message of an S3 error. The rest of it may quote the request's session token.
fn gist_of_s3(text: &str) -> Option<String> {
    let element = |tag| Some(text.split_once(tag)?.1.split_once('<')?.0);
    let (code, message) = (element("<Code>")?, element("<Message>").unwrap_or_default());
    Some(format!("it answers {code}: {message}").replace(char::is_control, " "))
}

/// A reader can only fail with an `io::Error`, so ours travel inside one.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}
