//! The channels to one cluster, and what it says that it can do.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use prost::Message;
use tokio::runtime::Runtime;
use tonic::metadata::{AsciiMetadataKey, BinaryMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use super::ClusterSettings;
use super::api::capabilities_client::CapabilitiesClient;
use super::api::{
    GetCapabilitiesRequest, RequestMetadata, ServerCapabilities, ToolDetails, compressor,
    digest_function,
};
use crate::SendError;

/// Servers commonly allow a connection 100 calls at once, and each running step is one.
const SLOTS_PER_CHANNEL: usize = 48;
/// gRPC's usual limit of 4 MiB for a message, less room for what surrounds the blobs.
const LARGEST_BATCH: u64 = (4 << 20) - (64 << 10);
/// The waits before a call is made again. Together they outlast a quick restart.
pub(super) const BACKOFF: [Duration; 5] = [
    Duration::from_millis(100),
    Duration::from_millis(300),
    Duration::from_millis(600),
    Duration::from_secs(1),
    Duration::from_secs(2),
];
/// A call gets this long, and more for each byte that it carries.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_PER_SECOND: u64 = 50_000;
const METADATA_HEADER: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";

pub(super) struct Connection {
    pub(super) runtime: Runtime,
    pub(super) instance: String,
    channels: Vec<Channel>,
    next: AtomicUsize,
    headers: MetadataMap,
    capabilities: OnceLock<Capabilities>,
}

/// What matters here of a server's capabilities.
#[derive(Debug, Clone, Copy)]
pub(super) struct Capabilities {
    pub(super) largest_batch: u64,
    pub(super) largest_blob: u64,
    pub(super) compresses_streams: bool,
    pub(super) compresses_batches: bool,
    /// Since version 2.1, a command names `output_paths` and not `output_files`.
    pub(super) has_output_paths: bool,
}

/// A client of one service, with our limit for its answers.
macro_rules! client {
    ($service:ident, $connection:expr) => {
        $service::new($connection.channel()).max_decoding_message_size(Connection::LARGEST_ANSWER)
    };
}
pub(super) use client;

impl Connection {
    pub(super) const LARGEST_ANSWER: usize = 64 << 20;

    /// Each channel connects when it is first used.
    pub(super) fn new(settings: &ClusterSettings, slots: usize) -> std::io::Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(1 + slots / 500)
            .enable_all()
            .build()?;
        let endpoint = settings.endpoint().map_err(std::io::Error::other)?;
        let entered = runtime.enter();
        let channels = (0..=slots / SLOTS_PER_CHANNEL).map(|_| endpoint.connect_lazy());
        let channels = channels.collect();
        drop(entered);

        let mut headers = MetadataMap::new();
        for (name, value) in &settings.headers {
            let name: AsciiMetadataKey = name.parse().expect("it was checked");
            headers.append(name, value.parse().expect("it was checked"));
        }
        let about = RequestMetadata {
            tool_details: Some(ToolDetails {
                tool_name: "specnix".into(),
                tool_version: env!("CARGO_PKG_VERSION").into(),
            }),
            tool_invocation_id: uuid(),
            ..RequestMetadata::default()
        };
        let about = BinaryMetadataValue::from_bytes(&about.encode_to_vec());
        headers.insert_bin(METADATA_HEADER, about);
        Ok(Self {
            runtime,
            instance: settings.instance.clone(),
            channels,
            next: AtomicUsize::new(0),
            headers,
            capabilities: OnceLock::new(),
        })
    }

    pub(super) fn channel(&self) -> Channel {
        self.channels[self.next.fetch_add(1, Ordering::Relaxed) % self.channels.len()].clone()
    }

    pub(super) fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.clone(), tonic::Extensions::new(), message)
    }

    /// Makes a call that carries about so many bytes, and again while it fails transiently.
    pub(super) async fn with_retries<T>(
        &self,
        bytes: u64,
        mut call: impl AsyncFnMut() -> Result<T, Status>,
    ) -> Result<T, Status> {
        let limit = CALL_TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
        let mut waits = BACKOFF.into_iter();
        loop {
            let silent = |_| Status::unavailable(format!("no answer in {} s", limit.as_secs()));
            let answer = tokio::time::timeout(limit, call()).await.map_err(silent)?;
            match (answer, waits.next()) {
                (Err(status), Some(wait)) if is_transient(&status) => {
                    tokio::time::sleep(wait).await;
                }
                (answer, _) => return answer,
            }
        }
    }

    /// The same, for a thread that waits.
    pub(super) fn call<T>(
        &self,
        bytes: u64,
        call: impl AsyncFnMut() -> Result<T, Status>,
    ) -> Result<T, SendError> {
        (self.runtime.block_on(self.with_retries(bytes, call))).map_err(|it| failure(&it))
    }

    pub(super) async fn ask_capabilities(&self) -> Result<ServerCapabilities, Status> {
        let request = self.request(GetCapabilitiesRequest {
            instance_name: self.instance.clone(),
        });
        let mut client = client!(CapabilitiesClient, self);
        (client.get_capabilities(request).await).map(Response::into_inner)
    }

    pub(super) fn capabilities(&self) -> Result<Capabilities, SendError> {
        if let Some(known) = self.capabilities.get() {
            return Ok(*known);
        }
        let server = self.call(0, async || self.ask_capabilities().await)?;
        let capabilities = Capabilities::of(server).map_err(|why| SendError::Down(why.into()))?;
        Ok(*self.capabilities.get_or_init(|| capabilities))
    }
}

impl Capabilities {
    fn of(server: ServerCapabilities) -> Result<Self, &'static str> {
        let (sha256, zstd) = (
            digest_function::Value::Sha256 as i32,
            compressor::Value::Zstd as i32,
        );
        let execution = server.execution_capabilities.filter(|it| it.exec_enabled);
        let execution = execution.ok_or("it runs no actions for this instance")?;
        let storage = server.cache_capabilities.unwrap_or_default();
        if execution.digest_function != sha256 && !execution.digest_functions.contains(&sha256) {
            return Err("it does not take SHA-256 digests");
        }
        let oldest = server.deprecated_api_version.or(server.low_api_version);
        let newest = server.high_api_version.map(|it| (it.major, it.minor));
        if oldest.is_some_and(|it| it.major > 2) || newest.is_some_and(|it| it.0 < 2) {
            return Err("it does not speak version 2 of the Remote Execution API");
        }
        let limit = |bytes: i64| u64::try_from(bytes).ok().filter(|it| *it > 0);
        let largest_batch = limit(storage.max_batch_total_size_bytes).unwrap_or(u64::MAX);
        Ok(Self {
            largest_batch: largest_batch.min(LARGEST_BATCH),
            largest_blob: limit(storage.max_cas_blob_size_bytes).unwrap_or(u64::MAX),
            compresses_streams: storage.supported_compressors.contains(&zstd),
            compresses_batches: storage.supported_batch_update_compressors.contains(&zstd),
            has_output_paths: newest >= Some((2, 1)),
        })
    }
}

/// A broken connection comes as any of the first four.
pub(super) fn is_transient(status: &Status) -> bool {
    use Code::{Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted};
    matches!(
        status.code(),
        Code::Unavailable
            | Code::Unknown
            | Cancelled
            | Internal
            | Aborted
            | DeadlineExceeded
            | ResourceExhausted
    )
}

/// What a failed call means for its step.
pub(super) fn failure(status: &Status) -> SendError {
    let mut why = format!("{:?}: {}", status.code(), status.message());
    let causes = std::iter::successors(std::error::Error::source(status), |it| it.source());
    why.extend(causes.last().map(|cause| format!(": {cause}")));
    let why = specnix_sandbox::printable(why.as_bytes());
    match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => {
            SendError::Down(format!("{why}; credentials go in `?headers=FILE`"))
        }
        Code::Unavailable | Code::Unimplemented => SendError::Down(why),
        _ => SendError::Lost(why),
    }
}

/// A random one, of version 4.
pub(super) fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    let parts = (
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..],
    );
    format!(
        "{}-{}-4{}-8{}-{}",
        parts.0, parts.1, parts.2, parts.3, parts.4
    )
}
