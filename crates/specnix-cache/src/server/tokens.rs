//! The secrets that let a client read or write.

use std::path::Path;
use std::{fmt, io};

use axum::http::HeaderValue;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use miette::Diagnostic;
use specnix_base::digest::Digest;

/// A set of tokens. Only their hashes are kept, so the time of a comparison tells nothing of them.
#[derive(Default)]
pub struct Tokens(Vec<Digest>);

/// Tokens that cannot be used. No message shows one.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum TokenError {
    /// The file cannot be read as text.
    #[error(transparent)]
    #[diagnostic(help("a token file is UTF-8 text, with a token on each line"))]
    Unreadable(#[from] io::Error),
    /// There is no token where one was promised, which must not open the cache to all.
    #[error("{0} holds no token")]
    #[diagnostic(help("make one with `openssl rand -hex 32`"))]
    Empty(String),
    /// A token could not travel in a header or a netrc file.
    #[error(
        "{origin}, line {line}: a token may hold only printable ASCII characters, and no space"
    )]
    #[diagnostic(help("make one with `openssl rand -hex 32`"))]
    Invalid {
        /// The file or the variable.
        origin: String,
        /// The line, counted from 1.
        line: usize,
    },
}

impl Tokens {
    /// Reads a file with a token on each line.
    pub fn read(file: &Path) -> Result<Self, TokenError> {
        Self::parse(&fs_err::read_to_string(file)?, &file.display().to_string())
    }

    /// Reads a token from each line that is neither blank nor a comment. `origin` is for messages.
    pub fn parse(text: &str, origin: &str) -> Result<Self, TokenError> {
        let origin = origin.to_owned();
        let text = specnix_base::text::decode(text);
        let mut tokens = Vec::new();
        for (token, line) in text.lines().map(str::trim).zip(1..) {
            if token.is_empty() || token.starts_with('#') {
                continue;
            }
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(TokenError::Invalid { origin, line });
            }
            tokens.push(Digest::of(token));
        }
        if tokens.is_empty() {
            return Err(TokenError::Empty(origin));
        }
        Ok(Self(tokens))
    }

    /// Whether there is no token.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an `Authorization` header holds one: as a bearer token, or as a password, which is
    /// how Nix and browsers send it.
    pub(super) fn admit(&self, header: Option<&HeaderValue>) -> bool {
        let token = header.and_then(|header| {
            let (scheme, value) = header.to_str().ok()?.split_once(' ')?;
            if scheme.eq_ignore_ascii_case("bearer") {
                return Some(Digest::of(value.trim()));
            }
            scheme.eq_ignore_ascii_case("basic").then_some(())?;
            let pair = BASE64_STANDARD.decode(value.trim()).ok()?;
            pair.splitn(2, |byte| *byte == b':').nth(1).map(Digest::of)
        });
        token.is_some_and(|token| self.0.contains(&token))
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_admits_each_of_its_tokens_and_nothing_else() {
        let tokens =
            Tokens::parse("\u{feff}old\r\n\r\n# since May\r\n new:1 \r\n", "file").unwrap();
        let admit = |header: &str| tokens.admit(Some(&header.parse().unwrap()));
        let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
        assert!(admit("Bearer old") && admit("bearer new:1") && admit(&basic("anyone:new:1")));
        for header in ["Bearer ", "Bearer OLD", "old", "Digest old", &basic("old:")] {
            assert!(!admit(header), "{header}");
        }
    }

    #[test]
    fn a_mistake_names_its_line_and_not_the_token() {
        let message = Tokens::parse("\nmy secret", "file")
            .unwrap_err()
            .to_string();
        assert!(message.starts_with("file, line 2:") && !message.contains("secret"));
        assert!(matches!(Tokens::parse("\n", ""), Err(TokenError::Empty(_))));
    }
}
