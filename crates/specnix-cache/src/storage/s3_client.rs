//! The HTTP client that `object_store` is given, which heeds `Retry-After` and tells of a 501.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::StatusCode;
use specnix_base::{http, lock};

/// The sum of the pauses that a server has asked for. They do not count as its silence.
pub(super) type Paused = Arc<Mutex<Duration>>;

#[derive(Debug)]
pub(super) struct Connector {
    /// Whether requests are signed. A redirect would carry the session token to another host.
    pub(super) is_signed: bool,
    pub(super) paused: Paused,
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    paused: Paused,
}

/// `object_store` would try again, and then keep the status to itself.
#[derive(Debug, thiserror::Error)]
#[error("501 Not Implemented")]
pub(super) struct NotImplemented;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = if self.is_signed {
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let client = client.connect_timeout(Duration::from_secs(5)).build();
            HttpClient::new(client.map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: error.into(),
            })?)
        } else {
            ReqwestConnector::default().connect(options)?
        };
        let paused = self.paused.clone();
        Ok(HttpClient::new(Service { client, paused }))
    }
}

impl HttpService for Service {
    fn call<'own: 'future, 'future>(
        &'own self,
        request: HttpRequest,
    ) -> Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'future>> {
        Box::pin(async move {
            let response = self.client.execute(request).await?;
            if response.status() == StatusCode::NOT_IMPLEMENTED {
                return Err(HttpError::new(HttpErrorKind::Unknown, NotImplemented));
            }
            // `object_store` tries again once it sees this answer.
            if let Some(pause) = http::asked_pause(response.status(), response.headers()) {
                *lock(&self.paused) += pause;
                tokio::time::sleep(pause).await;
            }
            Ok(response)
        })
    }
}
