//! Why a request is not done.

use std::io::{self, ErrorKind};

use axum::http::StatusCode;

/// Its text is the body of the response, and so names the fix.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the cache has no such file")]
    Absent,
    #[error("a cache holds no file of this name")]
    BadName,
    #[error("only GET, HEAD and PUT are served")]
    BadMethod,
    #[error("this needs a token, as `Authorization: Bearer TOKEN` or as a password")]
    NoToken,
    #[error(
        "to be read through a proxy, start this server with --read-token-file or --open-reading"
    )]
    Proxied,
    #[error("this token may only read")]
    OnlyReads,
    #[error("this server takes no uploads: start it with --write-token-file")]
    ReadOnly,
    #[error("the file has more than the {0} bytes that this server takes")]
    TooLarge(u64),
    #[error("the upload stalled")]
    Stalled,
    #[error("the upload was cut off")]
    CutOff,
    #[error("the bytes do not have the hash in the file's name")]
    WrongHash,
    #[error(
        "an archive must be packed with zstd or xz, or not at all; add `?compression=zstd` to the URL"
    )]
    UnknownCompression,
    #[error("the compressed bytes are damaged or cut off")]
    Unreadable(#[source] io::Error),
    #[error("the narinfo is for {0}, which does not belong at this name")]
    WrongPlace(String),
    #[error("upload {0} before the narinfo that names it")]
    NoArchive(String),
    #[error("the cache holds other content for {0}, and keeps that")]
    Taken(String),
    #[error("{0}")]
    Unsound(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Storage(#[from] crate::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Refusal {
    pub(super) fn unsound(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Unsound(error.into())
    }

    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Absent => StatusCode::NOT_FOUND,
            Self::BadMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::NoToken => StatusCode::UNAUTHORIZED,
            Self::OnlyReads | Self::ReadOnly | Self::Proxied => StatusCode::FORBIDDEN,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Taken(_) => StatusCode::CONFLICT,
            Self::BadName
            | Self::CutOff
            | Self::WrongHash
            | Self::Unreadable(_)
            | Self::UnknownCompression
            | Self::WrongPlace(_)
            | Self::NoArchive(_)
            | Self::Unsound(_) => StatusCode::BAD_REQUEST,
            Self::Io(error) | Self::Storage(crate::Error::Io(error))
                if error.kind() == ErrorKind::StorageFull =>
            {
                StatusCode::INSUFFICIENT_STORAGE
            }
            Self::Storage(_) | Self::Io(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}
