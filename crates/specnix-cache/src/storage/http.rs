//! A cache behind a web server, which is asked for GET, HEAD and PUT, and for MKCOL if it needs that.

use std::fmt::Display;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, HeaderName, IF_MATCH, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};
use specnix_base::http::{self, RetryPolicy, Setback};
use tempfile::NamedTempFile;
use url::Url;

use super::credentials::{Secret, Token};
use super::paced::{Paced, allowance};
use super::{Backend, Body, Condition, Listed};
use crate::{Error, Object};

const LONGEST_ANSWER: u64 = 200;

pub(super) struct Http {
    top: Url,
    secret: Option<Secret>,
    retry: RetryPolicy,
    /// Built on first use: it starts a thread and reads the system's certificates.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Http {
    pub(super) fn new(top: &Url, secret: Option<Secret>, stall: Duration) -> Self {
        Self {
            top: top.clone(),
            secret,
            // Enough for a server that restarts. One that is down must not hold a build up.
            retry: RetryPolicy {
                tries: 3,
                first_pause: Duration::from_millis(330),
                stall,
            },
            client: OnceLock::new(),
        }
    }

    /// Returns any answer but a server's failure or its demand for a token.
    fn send(
        &self,
        method: &Method,
        path: &dyn Display,
        complete: impl Fn(RequestBuilder) -> Result<RequestBuilder, Error>,
    ) -> Result<Response, Error> {
        let build = || http::client(self.retry.stall).build();
        let client = self.client.get_or_init(build).as_ref();
        let client = client.map_err(|error| Error::down(error))?;
        let last = |error| Setback { error, pause: None };
        self.retry.persist(|| {
            let request = client.request(method.clone(), format!("{}{path}", self.top));
            let request = match &self.secret {
                Some(Secret::Token(Token(token))) => request.bearer_auth(token),
                Some(Secret::Login(it)) => request.basic_auth(&it.user, Some(&it.password)),
                None => request,
            };
            let (error, pause) = match complete(request).map_err(last)?.send() {
                Err(error) if error.is_timeout() => (Error::Slow(self.retry.stall), None),
                Err(error) => (Error::down(&error), Some(Duration::ZERO)),
                Ok(response) => match response.status() {
                    StatusCode::UNAUTHORIZED => (Error::Denied(path.to_string()), None),
                    status => match http::asked_pause(status, response.headers()) {
                        None => return Ok(response),
                        pause => (Error::Down(format!("it answers {status}")), pause),
                    },
                },
            };
            tracing::debug!(%method, %path, %error, "request failed");
            Err(Setback { error, pause })
        })
    }

    /// Makes the cache's folder and those that an object is in. Says whether all now exist.
    fn make_folders(&self, object: &Object) -> bool {
        let method = Method::from_bytes(b"MKCOL").expect("it is a word");
        let path = object.without_query().to_string();
        let below = path.match_indices('/').map(|(at, _)| &path[..=at]);
        let mut status = None;
        for folder in [""].into_iter().chain(below) {
            status = self.send(&method, &folder, Ok).ok().map(|it| it.status());
        }
        // 405 is also the answer for a folder that another writer has just made.
        let fine = [StatusCode::CREATED, StatusCode::METHOD_NOT_ALLOWED];
        status.is_some_and(|it| fine.contains(&it))
    }

    fn ask(&self, method: &Method, object: &Object) -> Result<Option<Response>, Error> {
        let response = self.send(method, object, Ok)?;
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::FORBIDDEN if *object == Object::CacheInfo => {
                Err(Error::Denied(object.to_string()))
            }
            // A bucket that may be read but not listed answers 403 for what it lacks.
            StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::FORBIDDEN => Ok(None),
            _ => Err(self.refusal(object, response)),
        }
    }

    /// Returns whether the condition held.
    fn upload(
        &self,
        object: &Object,
        size: u64,
        only: Condition<'_>,
        body: impl Fn() -> io::Result<reqwest::blocking::Body>,
    ) -> Result<bool, Error> {
        let complete = |request: RequestBuilder| {
            let request = match only {
                Condition::None => request,
                Condition::Absent => request.header(IF_NONE_MATCH, "*"),
                Condition::Version(version) => request.header(IF_MATCH, version),
            };
            let request = request.header(CONTENT_TYPE, object.media_type());
            Ok(request
                .timeout(allowance(self.retry.stall, size))
                .body(body()?))
        };
        let mut response = self.send(&Method::PUT, object, complete)?;
        // A WebDAV server says one of these if the folder is missing. A bucket has no folders.
        let may_lack_folder = matches!(response.status().as_u16(), 404 | 409)
            && !response.headers().contains_key("x-amz-request-id");
        if may_lack_folder && !matches!(object, Object::NarInfo(_)) && self.make_folders(object) {
            response = self.send(&Method::PUT, object, complete)?;
        }
        let has_condition = !matches!(only, Condition::None);
        match response.status() {
            status if status.is_success() => Ok(true),
            // A bucket answers 409 if the other write is still under way.
            StatusCode::PRECONDITION_FAILED | StatusCode::CONFLICT if has_condition => Ok(false),
            StatusCode::FORBIDDEN => Err(Error::Denied(object.to_string())),
            StatusCode::CONFLICT if matches!(object, Object::NarInfo(_)) => {
                Err(Error::Taken(object.to_string()))
            }
            StatusCode::NOT_IMPLEMENTED => Err(Error::NotImplemented(object.to_string())),
            StatusCode::PAYLOAD_TOO_LARGE => {
                let object = object.to_string();
                Err(Error::TooLarge { object, size })
            }
            _ => Err(self.refusal(object, response)),
        }
    }

    fn refusal(&self, object: &Object, response: Response) -> Error {
        let (status, mut bytes) = (response.status(), Vec::new());
        let token = self.secret.as_ref().map(|secret| match secret {
            Secret::Token(Token(token)) => token.clone(),
            Secret::Login(it) => BASE64_STANDARD.encode(format!("{}:{}", it.user, it.password)),
        });
        let token = token.as_deref();
        let longest = LONGEST_ANSWER + token.map_or(0, str::len) as u64;
        if let Err(error) = response.take(longest).read_to_end(&mut bytes) {
            tracing::debug!(error = %Error::down(&error), "the refusal's text is cut off");
        }
        let text = String::from_utf8_lossy(&bytes);
        // A server's error page may quote the request.
        let text = token.map_or_else(|| text.to_string(), |token| text.replace(token, "***"));
        let line = text.lines().next().unwrap_or_default().escape_debug();
        Error::Refused {
            object: object.to_string(),
            answer: format!("{status} {:.120}", line.to_string()),
        }
    }
}

impl Backend for Http {
    fn size(&self, object: &Object) -> Result<Option<u64>, Error> {
        let length = |it: Response| header(&it, &CONTENT_LENGTH)?.parse().ok();
        let response = self.ask(&Method::HEAD, object)?;
        Ok(response.map(|response| length(response).unwrap_or(0)))
    }

    fn get(&self, object: &Object) -> Result<Option<Body>, Error> {
        Ok(self.ask(&Method::GET, object)?.map(|response| Body {
            size: response.content_length(),
            // A weak tag never satisfies If-Match.
            version: header(&response, &ETAG).filter(|tag| !tag.starts_with("W/")),
            reader: Box::new(Paced::new(response, self.retry.stall)),
        }))
    }

    fn write(&self, object: &Object, bytes: &[u8], only: Condition<'_>) -> Result<bool, Error> {
        let body = || Ok(bytes.to_vec().into());
        self.upload(object, bytes.len() as u64, only, body)
    }

    fn put(&self, object: &Object, draft: NamedTempFile) -> Result<(), Error> {
        let size = draft.as_file().metadata()?.len();
        let body = || Ok(draft.reopen()?.into());
        self.upload(object, size, Condition::None, body).map(drop)
    }

    fn list(&self) -> Result<Vec<Listed>, Error> {
        Err(Error::Invalid("an HTTP cache cannot be listed".into()))
    }

    fn delete(&self, _: &Object) -> Result<(), Error> {
        Err(Error::Invalid("nothing can be deleted over HTTP".into()))
    }
}

fn header(response: &Response, name: &HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}
