//! A cluster's URL, with the settings after its `?`. They hold for that cluster and no other.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use url::Url;

/// The API has no way to ask.
const DEFAULT_SLOTS: &str = "128";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The default of 64 kB would hold a download to 3 MB/s at 20 ms.
const WINDOW_BYTES: u32 = 8 << 20;

/// It holds the text of each file that was named, since a build's compilers run in other folders.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterSettings {
    is_secure: bool,
    /// With the port.
    host: String,
    pub(super) instance: String,
    pub(crate) slots: String,
    pub(super) properties: BTreeMap<String, String>,
    pub(super) headers: Vec<(String, String)>,
    authority: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
    /// How long the cluster may leave every step in its queue.
    pub(super) queue_timeout: Duration,
    /// How long one step may take.
    pub(super) step_timeout: Duration,
}

impl std::fmt::Debug for ClusterSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url())
    }
}

impl ClusterSettings {
    /// Gives nothing for another kind of URL. No message shows a value that may be a secret.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>, String> {
        let scheme = text.split_once("://").map(|it| it.0.to_ascii_lowercase());
        let (is_secure, port) = match scheme.as_deref() {
            Some("grpc") => (false, 80),
            Some("grpcs") => (true, 443),
            _ => return Ok(None),
        };
        let url = Url::parse(text).map_err(|why| format!("a cluster's URL has an {why}"))?;
        let host = url.host_str().ok_or("a cluster's URL has no host")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a cluster's URL takes no password; use `?headers=FILE`".into());
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut settings = Self {
            is_secure,
            host: format!("{host}:{}", url.port().unwrap_or(port)),
            instance: decoded(url.path().trim_matches('/')),
            slots: DEFAULT_SLOTS.into(),
            queue_timeout: Duration::from_mins(1),
            step_timeout: Duration::from_hours(2),
            ..Self::default()
        };
        // Not as a form is read, where the `+` of a token would be a space.
        for pair in url.query().unwrap_or_default().split_terminator('&') {
            let (name, value) = pair.split_once('=').ok_or("a setting is `NAME=VALUE`")?;
            settings.set(&decoded(name), decoded(value))?;
        }
        let files = [&settings.authority, &settings.certificate, &settings.key];
        if !is_secure && files.iter().any(|it| it.is_some()) {
            return Err("only grpcs:// takes `ca`, `cert` and `key`".into());
        } else if settings.certificate.is_some() != settings.key.is_some() {
            return Err("a client certificate needs both `cert` and `key`".into());
        }
        settings
            .endpoint()
            .map_err(|it| specnix_base::with_causes(&it))?;
        Ok(Some(settings))
    }

    pub(crate) fn url(&self) -> String {
        let scheme = if self.is_secure { "grpcs" } else { "grpc" };
        let url = format!("{scheme}://{}/{}", self.host, self.instance);
        url.trim_end_matches('/').to_owned()
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let scheme = if self.is_secure { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{}", self.host))?
            .connect_timeout(CONNECT_TIMEOUT)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES);
        if !self.is_secure {
            return Ok(endpoint);
        }
        specnix_base::http::prepare_tls();
        let mut tls = match &self.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let (Some(certificate), Some(key)) = (&self.certificate, &self.key) {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        endpoint.tls_config(tls)
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        let text = || {
            let text = fs_err::read_to_string(&value).map_err(|error| error.to_string())?;
            Ok::<_, String>(specnix_base::text::decode(&text))
        };
        let seconds = || {
            let seconds = value
                .parse::<u32>()
                .map(|it| Duration::from_secs(it.into()));
            seconds.map_err(|_| format!("`{name}` takes a number of seconds"))
        };
        match name.split_once('.').unwrap_or((name, "")) {
            ("slots", "") => self.slots = value,
            ("queue-timeout", "") => self.queue_timeout = seconds()?,
            ("step-timeout", "") => self.step_timeout = seconds()?,
            ("ca", "") => self.authority = Some(text()?),
            ("cert", "") => self.certificate = Some(text()?),
            ("key", "") => self.key = Some(text()?),
            ("property", name) if !name.is_empty() => {
                self.properties.insert(name.into(), value);
            }
            ("header", name) => self.add_header(name, &value)?,
            ("headers", "") => {
                for (line, number) in text()?.lines().map(str::trim).zip(1..) {
                    let added = match line.split_once(':') {
                        _ if line.is_empty() || line.starts_with('#') => Ok(()),
                        Some((name, value)) => self.add_header(name, value),
                        None => Err("a header is `NAME: VALUE`".into()),
                    };
                    added.map_err(|why| format!("{value}:{number}: {why}"))?;
                }
            }
            _ => {
                return Err(format!(
                    "`{name}` is no setting of a cluster. There are slots, property.NAME, \
                     header.NAME, headers, ca, cert, key, queue-timeout and step-timeout"
                ));
            }
        }
        Ok(())
    }

    fn add_header(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
        if name.parse::<AsciiMetadataKey>().is_err() {
            return Err(format!("`{name}` is no header's name"));
        } else if value.parse::<AsciiMetadataValue>().is_err() {
            return Err(format!("the header {name} takes only printable ASCII"));
        }
        self.headers.push((name, value.into()));
        Ok(())
    }
}
