//! Opens one URL, and knows which failures are worth another try.

use std::collections::BTreeMap;
use std::convert::identity;
use std::io::{self, Read};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE};
use reqwest::{NoProxy, StatusCode};
use specnix_base::http::{self, RetryPolicy, Setback};
use specnix_manifest::Address;
use url::Url;

use super::Failure;
use super::endpoint::{Endpoint, Proxy};

/// The longest file that is read into memory.
pub(super) const LONGEST_INDEX: u64 = 1 << 30;

pub(super) type FailedTry = Setback<Failure>;

impl From<Failure> for FailedTry {
    fn from(error: Failure) -> Self {
        let may_pass = match &error {
            Failure::Connection(_) => true,
            // A response that states no length can be cut with no error to show for it.
            Failure::WrongHash {
                expected_size,
                actual_size,
                ..
            } => actual_size < expected_size,
            _ => false,
        };
        let pause = may_pass.then_some(Duration::ZERO);
        Self { error, pause }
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
    /// Each is built on first use: it starts a thread and reads the system's certificates.
    clients: Mutex<BTreeMap<Proxy, Client>>,
}

impl Transport {
    pub(super) fn open(&self, at: &Endpoint) -> Result<Box<dyn Read>, FailedTry> {
        Ok(self.follow(at)?.1)
    }

    /// A web page, and the URL that its links start from.
    pub(super) fn page(&self, at: &Endpoint) -> Result<(Url, String), FailedTry> {
        let (place, body) = self.follow(at)?;
        let bytes = specnix_base::read_at_most(body, LONGEST_INDEX).map_err(Failure::Connection)?;
        Ok((place, specnix_base::text::decode(bytes)))
    }

    pub(super) fn part(&self, at: &Endpoint, start: u64, most: u64) -> Result<Part, FailedTry> {
        let range = format!("bytes={start}-{}", start + most - 1);
        let body = self.get(at, |it| it.header(RANGE, range))?;
        let stated = body.headers().get(CONTENT_RANGE);
        let size = stated.and_then(|it| it.to_str().ok()?.rsplit_once('/')?.1.parse().ok());
        match (body.status(), size) {
            (StatusCode::OK, _) => Ok(Part { body, size: None }),
            (StatusCode::PARTIAL_CONTENT, Some(_)) => Ok(Part { body, size }),
            _ => Err(refusal(&body)),
        }
    }

    /// The headers by which a server tells one content of a URL from the next, if it sends any.
    pub(super) fn validators(&self, at: &Endpoint) -> Result<Option<String>, Failure> {
        // A signed URL takes no HEAD. The body is dropped unread.
        let response = self.get(at, identity)?;
        if response.status() != StatusCode::OK {
            return Err(Failure::Status(response.status()));
        }
        let values = [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(|it| response.headers().get(it));
        Ok(values[0].or(values[1]).map(|_| format!("{values:?}")))
    }

    /// Where redirects lead to, and what is there.
    fn follow(&self, at: &Endpoint) -> Result<(Url, Box<dyn Read>), FailedTry> {
        if at.is_local() {
            return Ok((at.address.url().clone(), Box::new(open_file(&at.address)?)));
        }
        let response = self.get(at, identity)?;
        match response.status() {
            StatusCode::OK => Ok((response.url().clone(), Box::new(response))),
            _ => Err(refusal(&response)),
        }
    }

    fn get(
        &self,
        at: &Endpoint,
        amend: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let client = self.client(&at.proxy);
        let sent = client.and_then(|client| amend(client.get(at.address.url().clone())).send());
        sent.map_err(|error| Failure::Connection(io::Error::other(error.without_url())))
    }

    fn client(&self, proxy: &Proxy) -> reqwest::Result<Client> {
        let mut clients = specnix_base::lock(&self.clients);
        if let Some(client) = clients.get(proxy) {
            return Ok(client.clone());
        }
        let builder = http::client(self.retry.stall);
        let builder = match proxy {
            Proxy::OfEnvironment => builder,
            Proxy::Direct => builder.no_proxy(),
            Proxy::Via(url) => {
                builder.proxy(reqwest::Proxy::all(url)?.no_proxy(NoProxy::from_env()))
            }
        };
        let client = builder.build()?;
        clients.insert(proxy.clone(), client.clone());
        Ok(client)
    }
}

fn refusal(response: &Response) -> FailedTry {
    Setback {
        error: match response.status() {
            StatusCode::NOT_FOUND | StatusCode::GONE => Failure::Missing,
            status => Failure::Status(status),
        },
        pause: http::asked_pause(response.status(), response.headers()),
    }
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
