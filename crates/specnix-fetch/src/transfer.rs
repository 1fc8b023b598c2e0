//! Opens one address, and knows which failures are worth another try.

use std::convert::identity;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE, RETRY_AFTER};
use specnix_manifest::Address;

use super::Failure;

/// A server may ask for a longer pause than we would make, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How long to keep trying one address.
#[derive(Debug, Clone, Copy)]
pub struct RetryPolicy {
    /// Tries in all.
    pub tries: u32,
    /// The pause after the first failure. It doubles after each further one.
    pub first_pause: Duration,
    /// How long a server may stay silent.
    pub stall: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            tries: 5,
            first_pause: Duration::from_millis(500),
            stall: Duration::from_mins(1),
        }
    }
}

/// One failed try.
pub(super) struct FailedTry {
    pub(super) failure: Failure,
    asked_pause: Duration,
}

impl From<Failure> for FailedTry {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            asked_pause: Duration::ZERO,
        }
    }
}

/// The answer to a request for a part of a file.
pub(super) struct Part {
    pub(super) body: Response,
    /// The length of the whole file, unless the body is that.
    pub(super) size: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Transport {
    pub(super) retry: RetryPolicy,
    /// Built on first use: it starts a thread and reads the system's certificates.
    client: OnceLock<Client>,
}

impl Transport {
    pub(super) fn open(&self, address: &Address) -> Result<Box<dyn Read>, FailedTry> {
        if is_local(address) {
            return Ok(Box::new(open_file(address)?));
        }
        let response = self.get(address, identity)?;
        match response.status() {
            StatusCode::OK => Ok(Box::new(response)),
            _ => Err(refusal(&response)),
        }
    }

    pub(super) fn part(&self, address: &Address, start: u64, most: u64) -> Result<Part, FailedTry> {
        let range = format!("bytes={start}-{}", start + most - 1);
        let body = self.get(address, |it| it.header(RANGE, range))?;
        let stated = body.headers().get(CONTENT_RANGE);
        let size = stated.and_then(|it| it.to_str().ok()?.rsplit_once('/')?.1.parse().ok());
        match (body.status(), size) {
            (StatusCode::OK, _) => Ok(Part { body, size: None }),
            (StatusCode::PARTIAL_CONTENT, Some(_)) => Ok(Part { body, size }),
            _ => Err(refusal(&body)),
        }
    }

    /// Tries something at one address, for as long as that may help.
    pub(super) fn persist<T>(&self, once: impl Fn() -> Result<T, FailedTry>) -> Result<T, Failure> {
        let mut failed = 0;
        loop {
            let failure = match once() {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            failed += 1;
            std::thread::sleep(self.pause(&failure, failed).ok_or(failure.failure)?);
        }
    }

    /// The headers by which a server tells one content of an address from the next, if it sends any.
    pub(super) fn validators(&self, address: &Address) -> Result<Option<String>, Failure> {
        // A signed address takes no HEAD. The body is dropped unread.
        let response = self.get(address, identity)?;
        if response.status() != StatusCode::OK {
            return Err(Failure::Status(response.status()));
        }
        let values = [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(|it| response.headers().get(it));
        Ok(values[0].or(values[1]).map(|_| format!("{values:?}")))
    }

    fn get(
        &self,
        address: &Address,
        amend: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let client = self.client();
        let sent = client.and_then(|client| amend(client.get(address.url().clone())).send());
        sent.map_err(|error| Failure::Connection(io::Error::other(error.without_url())))
    }

    /// How long to wait after this many failed tries, or `None` to give the address up.
    pub(super) fn pause(&self, failure: &FailedTry, failed: u32) -> Option<Duration> {
        let may_pass = match &failure.failure {
            Failure::Connection(_) => true,
            Failure::Status(status) => {
                let busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT];
                status.is_server_error() || busy.contains(status)
            }
            // A response that states no length can be cut with no error to show for it.
            Failure::WrongHash {
                expected_size,
                actual_size,
                ..
            } => actual_size < expected_size && failed < 2,
            Failure::Missing | Failure::Unreadable(_) | Failure::TooLong(_) => false,
        };
        let factor = 2_u32.saturating_pow(failed - 1);
        let doubled = self.retry.first_pause.saturating_mul(factor);
        (may_pass && failed < self.retry.tries)
            .then(|| doubled.max(failure.asked_pause).min(LONGEST_PAUSE))
    }

    fn client(&self) -> reqwest::Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = specnix_base::http::client(self.retry.stall)?;
        Ok(self.client.get_or_init(|| client))
    }
}

fn refusal(response: &Response) -> FailedTry {
    let asked = response.headers().get(RETRY_AFTER);
    let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
    FailedTry {
        failure: match response.status() {
            StatusCode::NOT_FOUND | StatusCode::GONE => Failure::Missing,
            status => Failure::Status(status),
        },
        asked_pause: Duration::from_secs(seconds.unwrap_or(0)),
    }
}

pub(super) fn is_local(address: &Address) -> bool {
    address.url().scheme() == "file"
}

pub(super) fn open_file(address: &Address) -> Result<fs_err::File, Failure> {
    let path = address.url().to_file_path();
    let mut path = path.map_err(|()| Failure::Missing)?;
    // As a web server would, for a mirror's copy of a Python index.
    if path.is_dir() {
        path.push("index.html");
    }
    fs_err::File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Failure::Missing,
        _ => Failure::Unreadable(error),
    })
}
