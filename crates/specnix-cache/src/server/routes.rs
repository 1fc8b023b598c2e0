//! Decides who may do what, and turns each outcome into a response.

use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{
    ALLOW, AUTHORIZATION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::response::{Html, IntoResponse, Response};
use percent_encoding::percent_decode_str;
use specnix_base::lock;
use specnix_store::STORE_DIR;

use super::connection::Activity;
use super::metrics::kind_of;
use super::refusal::Refusal;
use super::{Event, Server, upload};
use crate::Object;

const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Whatever was uploaded, a browser runs none of it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn router(server: &Arc<Server>) -> Router {
    Router::new()
        .fallback(answer)
        .with_state(Arc::clone(server))
}

async fn answer(
    State(server): State<Arc<Server>>,
    ConnectInfo(activity): ConnectInfo<Activity>,
    request: Request,
) -> Response {
    let _answering = activity.answering();
    let (head, body) = request.into_parts();
    let name = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let name = name.strip_prefix('/').unwrap_or(&name);
    let object: Option<Object> = name.parse().ok();
    let kind = kind_of(object.as_ref());

    let outcome = match head.method {
        Method::GET | Method::HEAD => server.read(name, object, &head).await,
        Method::PUT => {
            let body = upload::Incoming::new(&head.headers, body);
            let admitted = server.may_write(&head.headers);
            match admitted.and_then(|()| object.ok_or(Refusal::BadName)) {
                Ok(object) => server.upload(object, body).await,
                Err(refusal) => Err(refusal),
            }
        }
        _ => Err(Refusal::BadMethod),
    };

    let reason = match &outcome {
        Ok(_) | Err(Refusal::Absent) => None,
        Err(refusal) => Some(with_causes(refusal)),
    };
    let mut response = outcome.unwrap_or_else(|refusal| refuse(&refusal));
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    let status = response.status().as_u16();
    tracing::debug!(method = %head.method, path = head.uri.path(), status, reason, "answered");
    lock(&server.metrics).answered(head.method.as_str(), kind, status);
    (server.events)(Event::Answered {
        request: &format!("{} {}", head.method, head.uri.path()),
        status,
        reason: reason.as_deref(),
    });
    response
}

fn refuse(refusal: &Refusal) -> Response {
    let status = refusal.status();
    // The paths and URLs of the server's own trouble are for its log alone.
    let text = if status.is_server_error() {
        format!("{status}: see the server's log\n")
    } else {
        format!("{}\n", with_causes(refusal))
    };
    let mut response = (status, text).into_response();
    let (name, value) = match refusal {
        Refusal::NoToken => (WWW_AUTHENTICATE, "Basic realm=\"specnix cache\""),
        Refusal::BadMethod => (ALLOW, "GET, HEAD, PUT"),
        _ => return response,
    };
    (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    response
}

fn with_causes(refusal: &Refusal) -> String {
    // It may quote an upload, which must not drive the operator's terminal.
    specnix_base::with_causes(refusal).replace(char::is_control, " ")
}

impl Server {
    async fn read(
        self: &Arc<Self>,
        name: &str,
        object: Option<Object>,
        head: &axum::http::request::Parts,
    ) -> Result<Response, Refusal> {
        let (settings, token) = (&self.settings, head.headers.get(AUTHORIZATION));
        let is_open = settings.readers.is_empty();
        if !(is_open || settings.readers.admit(token) || settings.writers.admit(token)) {
            return Err(Refusal::NoToken);
        }
        // A proxy takes a server on loopback beyond it.
        let has_header = |name: &&str| head.headers.contains_key(*name);
        let is_proxied = PROXY_HEADERS.iter().any(has_header);
        if is_open && is_proxied && !(settings.open_reading || settings.writers.admit(token)) {
            return Err(Refusal::Proxied);
        }
        match (name, object) {
            (_, Some(object @ Object::CacheInfo)) => {
                Ok(([(CONTENT_TYPE, object.media_type())], self.cache_info()).into_response())
            }
            (_, Some(object)) => self.download(object, head).await,
            ("", _) => Ok(Html(self.blocking(Self::status_page).await?).into_response()),
            ("metrics", _) => {
                let totals = self.contents.totals();
                let text = lock(&self.metrics).to_text(totals);
                Ok(([(CONTENT_TYPE, METRICS_TYPE)], text).into_response())
            }
            _ if name.split(['/', '\\']).any(|part| part == "..") => Err(Refusal::BadName),
            // Nix also asks for logs and realisations.
            _ => Err(Refusal::Absent),
        }
    }

    fn may_write(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let token = headers.get(AUTHORIZATION);
        match &self.settings {
            settings if settings.writers.is_empty() => Err(Refusal::ReadOnly),
            settings if settings.writers.admit(token) => Ok(()),
            settings if settings.readers.admit(token) => Err(Refusal::OnlyReads),
            _ => Err(Refusal::NoToken),
        }
    }

    fn cache_info(&self) -> String {
        let largest = self.settings.largest_upload;
        format!("StoreDir: {STORE_DIR}\nWantMassQuery: 1\nSpecnixLargestUpload: {largest}\n")
    }
}
