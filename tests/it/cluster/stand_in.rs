//! A Remote Execution server on loopback that holds its client to the API's text. What becomes of
//! an action is up to its user: a test does it harm, and a benchmark replays it.

use std::collections::{HashMap, HashSet};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::build::bazel::semver::SemVer;
use bazel_remote_apis::google::{bytestream, longrunning, protobuf, rpc};
use futures_util::stream::{self, BoxStream, StreamExt};
use prost::Message;
use specnix_base::digest::Digest;
use specnix_base::lock;
use tokio::sync::watch;
use tonic::transport::{ServerTlsConfig, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming, async_trait};

pub(crate) const INSTANCE: &str = "team/gpu";
const ZSTD: i32 = api::compressor::Value::Zstd as i32;

type Answer<T> = Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, Result<T, Status>>;
/// Returns an action's result, or nothing to leave it in the queue for ever.
pub(crate) type Worker =
    dyn Fn(&Server, &Task) -> Option<Result<api::ActionResult, Status>> + Send + Sync;

#[derive(Default)]
pub(crate) struct Settings {
    /// With none, it says that there is no limit.
    pub(crate) largest_batch: i64,
    pub(crate) compresses: bool,
    /// Before each answer.
    pub(crate) delay: Duration,
    /// Whether the stream of `Execute` ends early, so that the client must wait again.
    pub(crate) cuts_streams: bool,
    /// What `authorization` must hold.
    pub(crate) token: Option<&'static str>,
    pub(crate) tls: Option<ServerTlsConfig>,
}

pub(crate) struct Task {
    pub(crate) action: api::Action,
    pub(crate) command: api::Command,
}

#[derive(Clone)]
pub(crate) struct Server(Arc<State>);

pub(crate) struct State {
    settings: Settings,
    worker: Box<Worker>,
    folder: tempfile::TempDir,
    pub(crate) blobs: Mutex<HashMap<String, Arc<[u8]>>>,
    pub(crate) operations: Mutex<HashMap<String, watch::Sender<Option<api::ExecuteResponse>>>>,
    pub(crate) cancelled: Mutex<HashSet<String>>,
}

impl std::ops::Deref for Server {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Server {
    /// Serves until the process ends, and returns its port too.
    pub(crate) fn start(settings: Settings, worker: Box<Worker>) -> (Self, u16) {
        specnix_base::http::prepare_tls();
        let mut builder = tonic::transport::Server::builder().max_concurrent_streams(100);
        if let Some(tls) = settings.tls.clone() {
            builder = builder.tls_config(tls).unwrap();
        }
        let server = Self(Arc::new(State {
            settings,
            worker,
            folder: tempfile::tempdir().unwrap(),
            blobs: Mutex::default(),
            operations: Mutex::default(),
            cancelled: Mutex::default(),
        }));
        let it = || server.clone();
        let router = builder
            .add_service(api::capabilities_server::CapabilitiesServer::new(it()))
            .add_service(
                api::content_addressable_storage_server::ContentAddressableStorageServer::new(it()),
            )
            .add_service(api::execution_server::ExecutionServer::new(it()))
            .add_service(bytestream::byte_stream_server::ByteStreamServer::new(it()))
            .add_service(longrunning::operations_server::OperationsServer::new(it()));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) });
        let incoming = incoming.unwrap().with_nodelay(Some(true));
        let port = incoming.local_addr().unwrap().port();
        std::thread::spawn(move || runtime.block_on(router.serve_with_incoming(incoming)));
        (server, port)
    }

    pub(crate) fn add(&self, bytes: &[u8]) -> api::Digest {
        let hash = Digest::of(bytes).to_string();
        lock(&self.blobs).insert(hash.clone(), bytes.into());
        let size_bytes = bytes.len().try_into().unwrap();
        api::Digest { hash, size_bytes }
    }

    pub(crate) fn blob(&self, digest: Option<&api::Digest>) -> Result<Arc<[u8]>, Status> {
        let digest = digest.unwrap();
        let blob = lock(&self.blobs).get(&digest.hash).cloned();
        let blob = blob.or((digest.size_bytes == 0).then(Arc::default));
        blob.ok_or_else(|| Status::failed_precondition(format!("blobs/{} is missing", digest.hash)))
    }

    pub(crate) fn message<T: Message + Default>(
        &self,
        digest: Option<&api::Digest>,
    ) -> Result<T, Status> {
        Ok(T::decode(&*self.blob(digest)?).unwrap())
    }

    /// Really runs an action, with no variable and with hard links between equal files.
    pub(crate) fn run(&self, task: &Task) -> Result<api::ActionResult, Status> {
        let folder = tempfile::tempdir_in(self.folder.path()).unwrap();
        self.stage(task.action.input_root_digest.as_ref(), folder.path())?;
        let (program, args) = task.command.arguments.split_first().unwrap();
        let mut command = std::process::Command::new(folder.path().join(program));
        let ran = command
            .args(args)
            .env_clear()
            .current_dir(&folder)
            .output()?;
        assert!(task.command.output_paths.is_sorted());
        let outputs = task.command.output_paths.iter().filter_map(|path| {
            Some(api::OutputFile {
                digest: Some(self.add(&fs_err::read(folder.path().join(path)).ok()?)),
                path: path.clone(),
                ..api::OutputFile::default()
            })
        });
        Ok(api::ActionResult {
            output_files: outputs.collect(),
            exit_code: ran.status.code().unwrap_or(-1),
            stderr_digest: Some(self.add(&ran.stderr)),
            ..api::ActionResult::default()
        })
    }

    /// Removes what it has staged.
    pub(crate) fn clean(&self) {
        specnix_store::remove_tree(self.folder.path()).unwrap();
    }

    fn stage(&self, digest: Option<&api::Digest>, folder: &Path) -> Result<(), Status> {
        let directory: api::Directory = self.message(digest)?;
        assert!(directory.files.is_sorted_by_key(|it| &it.name));
        assert!(directory.directories.is_sorted_by_key(|it| &it.name));
        fs_err::create_dir_all(folder)?;
        for file in directory.files {
            let (bytes, mode) = (self.blob(file.digest.as_ref())?, [0o444, 0o555]);
            let mode = mode[usize::from(file.is_executable)];
            let kept = (self.folder.path()).join(format!("{}-{mode}", file.digest.unwrap().hash));
            if !kept.exists() {
                let new = tempfile::NamedTempFile::new_in(self.folder.path())?.into_temp_path();
                fs_err::write(&new, &bytes)?;
                fs_err::set_permissions(&new, Permissions::from_mode(mode))?;
                new.persist_noclobber(&kept).ok();
            }
            fs_err::hard_link(kept, folder.join(file.name))?;
        }
        let mut folders = directory.directories.iter();
        folders.try_for_each(|it| self.stage(it.digest.as_ref(), &folder.join(&it.name)))
    }

    async fn admit<T>(&self, request: Request<T>) -> Result<T, Status> {
        let given = request.metadata().get("authorization");
        if given.map(|it| it.to_str().unwrap()) != self.settings.token {
            return Err(Status::unauthenticated("who are you?"));
        }
        tokio::time::sleep(self.settings.delay).await;
        Ok(request.into_inner())
    }

    fn check_batch(&self, instance: &str, bytes: usize) {
        assert_eq!(instance, INSTANCE);
        let limit = self.settings.largest_batch;
        assert!(limit == 0 || i64::try_from(bytes).unwrap() <= limit);
    }

    fn take(&self, hash: &str, bytes: Vec<u8>, is_packed: bool) {
        assert!(self.settings.compresses || !is_packed);
        let unpacked = is_packed.then(|| zstd::decode_all(&*bytes).unwrap());
        assert_eq!(self.add(&unpacked.unwrap_or(bytes)).hash, hash);
    }

    fn give(&self, hash: &str, packs: bool) -> Result<Vec<u8>, Status> {
        assert!(self.settings.compresses || !packs);
        let blob = lock(&self.blobs).get(hash).cloned();
        let blob = blob.ok_or_else(|| Status::not_found(hash))?;
        Ok(if packs {
            zstd::encode_all(&*blob, -5)?
        } else {
            blob.to_vec()
        })
    }

    fn follow(&self, name: String) -> Result<Stream<longrunning::Operation>, Status> {
        let known = lock(&self.operations)
            .get(&name)
            .map(watch::Sender::subscribe);
        let mut end = known.ok_or_else(|| Status::not_found(&name))?;
        let any = |value| protobuf::Any {
            type_url: String::new(),
            value,
        };
        let about = api::ExecuteOperationMetadata {
            stage: api::execution_stage::Value::Queued.into(),
            ..api::ExecuteOperationMetadata::default()
        };
        let first = longrunning::Operation {
            name,
            metadata: Some(any(about.encode_to_vec())),
            ..longrunning::Operation::default()
        };
        let mut last = first.clone();
        let last = async move {
            let ended = end.wait_for(Option::is_some).await;
            let response = ended.map_err(|_| Status::unavailable("restarting"))?;
            let response = any(response.as_ref().unwrap().encode_to_vec());
            (last.done, last.result) = (
                true,
                Some(longrunning::operation::Result::Response(response)),
            );
            Ok(last)
        };
        Ok(stream::iter([Ok(first)]).chain(stream::once(last)).boxed())
    }
}

fn rpc_status(status: &Status) -> rpc::Status {
    rpc::Status {
        code: status.code().into(),
        message: status.message().into(),
        details: Vec::new(),
    }
}

/// The hash in a stream's name, and whether the stream is compressed.
fn resource(name: &str) -> (&str, bool) {
    assert!(name.starts_with(INSTANCE));
    (
        name.rsplit('/').nth(1).unwrap(),
        name.contains("/compressed-blobs/zstd/"),
    )
}

/// Implements a service, of which the calls after `without` are never made.
macro_rules! service {
    ($service:path { $($own:tt)* } without $($name:ident($from:ty) -> $to:ty),*) => {
        #[async_trait]
        impl $service for Server {
            $($own)*
            $(async fn $name(&self, _: Request<$from>) -> Answer<$to> {
                Err(Status::unimplemented(stringify!($name)))
            })*
        }
    };
}

service!(api::capabilities_server::Capabilities {
    async fn get_capabilities(&self, request: Request<api::GetCapabilitiesRequest>) -> Answer<api::ServerCapabilities> {
        assert_eq!(self.admit(request).await?.instance_name, INSTANCE);
        let compressors = Vec::from_iter(self.settings.compresses.then_some(ZSTD));
        Ok(Response::new(api::ServerCapabilities {
            cache_capabilities: Some(api::CacheCapabilities {
                max_batch_total_size_bytes: self.settings.largest_batch,
                supported_batch_update_compressors: compressors.clone(),
                supported_compressors: compressors,
                ..api::CacheCapabilities::default()
            }),
            execution_capabilities: Some(api::ExecutionCapabilities {
                digest_function: api::digest_function::Value::Sha256.into(),
                exec_enabled: true,
                ..api::ExecutionCapabilities::default()
            }),
            high_api_version: Some(SemVer { major: 2, minor: 3, ..SemVer::default() }),
            ..api::ServerCapabilities::default()
        }))
    }
} without);

service!(api::content_addressable_storage_server::ContentAddressableStorage {
    type GetTreeStream = Stream<api::GetTreeResponse>;
    type GetChunkMappingStream = Stream<api::GetChunkMappingResponse>;

    async fn find_missing_blobs(&self, request: Request<api::FindMissingBlobsRequest>) -> Answer<api::FindMissingBlobsResponse> {
        let mut missing_blob_digests = self.admit(request).await?.blob_digests;
        missing_blob_digests.retain(|it| !lock(&self.blobs).contains_key(&it.hash));
        Ok(Response::new(api::FindMissingBlobsResponse { missing_blob_digests }))
    }

    async fn batch_update_blobs(&self, request: Request<api::BatchUpdateBlobsRequest>) -> Answer<api::BatchUpdateBlobsResponse> {
        let batch = self.admit(request).await?;
        self.check_batch(&batch.instance_name, batch.requests.iter().map(|it| it.data.len()).sum());
        let responses = batch.requests.into_iter().map(|blob| {
            self.take(&blob.digest.as_ref().unwrap().hash, blob.data, blob.compressor == ZSTD);
            api::batch_update_blobs_response::Response { digest: blob.digest, status: None }
        });
        Ok(Response::new(api::BatchUpdateBlobsResponse { responses: responses.collect() }))
    }

    async fn batch_read_blobs(&self, request: Request<api::BatchReadBlobsRequest>) -> Answer<api::BatchReadBlobsResponse> {
        let batch = self.admit(request).await?;
        let bytes: i64 = batch.digests.iter().map(|it| it.size_bytes).sum();
        self.check_batch(&batch.instance_name, bytes.try_into().unwrap());
        let packs = batch.acceptable_compressors.contains(&ZSTD);
        let responses = batch.digests.into_iter().map(|digest| {
            let data = self.give(&digest.hash, packs);
            api::batch_read_blobs_response::Response {
                digest: Some(digest),
                status: data.as_ref().err().map(rpc_status),
                data: data.unwrap_or_default(),
                compressor: if packs { ZSTD } else { 0 },
            }
        });
        Ok(Response::new(api::BatchReadBlobsResponse { responses: responses.collect() }))
    }
} without
    get_tree(api::GetTreeRequest) -> Self::GetTreeStream,
    split_blob(api::SplitBlobRequest) -> api::SplitBlobResponse,
    splice_blob(api::SpliceBlobRequest) -> api::SpliceBlobResponse,
    get_chunk_mapping(api::GetChunkMappingRequest) -> Self::GetChunkMappingStream,
    register_chunk_mapping(Streaming<api::RegisterChunkMappingRequest>) -> api::RegisterChunkMappingResponse
);

service!(bytestream::byte_stream_server::ByteStream {
    type ReadStream = Stream<bytestream::ReadResponse>;

    async fn read(&self, request: Request<bytestream::ReadRequest>) -> Answer<Self::ReadStream> {
        let request = self.admit(request).await?;
        let (hash, packs) = resource(&request.resource_name);
        let bytes = self.give(hash, packs)?;
        let chunks = bytes[request.read_offset.try_into().unwrap()..].chunks(64 << 10);
        let chunks: Vec<_> = chunks.map(|it| Ok(bytestream::ReadResponse { data: it.into() })).collect();
        Ok(Response::new(stream::iter(chunks).boxed()))
    }

    async fn write(&self, request: Request<Streaming<bytestream::WriteRequest>>) -> Answer<bytestream::WriteResponse> {
        let (mut chunks, mut bytes) = (self.admit(request).await?, Vec::new());
        while let Some(chunk) = chunks.message().await? {
            assert_eq!(usize::try_from(chunk.write_offset), Ok(bytes.len()));
            bytes.extend(chunk.data);
            if chunk.finish_write {
                let (hash, is_packed) = resource(&chunk.resource_name);
                let committed_size = bytes.len().try_into().unwrap();
                self.take(hash, bytes, is_packed);
                return Ok(Response::new(bytestream::WriteResponse { committed_size }));
            }
        }
        Err(Status::invalid_argument("the write was not finished"))
    }
} without query_write_status(bytestream::QueryWriteStatusRequest) -> bytestream::QueryWriteStatusResponse);

service!(api::execution_server::Execution {
    type ExecuteStream = Stream<longrunning::Operation>;
    type WaitExecutionStream = Stream<longrunning::Operation>;

    async fn execute(&self, request: Request<api::ExecuteRequest>) -> Answer<Self::ExecuteStream> {
        let request = self.admit(request).await?;
        let action: api::Action = self.message(request.action_digest.as_ref())?;
        assert!(request.skip_cache_lookup && action.do_not_cache);
        let task = Task { command: self.message(action.command_digest.as_ref())?, action };
        let (server, name) = (self.clone(), fastrand::u128(..).to_string());
        lock(&self.operations).insert(name.clone(), watch::Sender::default());
        let updates = self.follow(name.clone())?;
        std::thread::spawn(move || {
            let result = (server.worker)(&server, &task)?;
            let response = api::ExecuteResponse {
                status: result.as_ref().err().map(rpc_status),
                result: result.ok(),
                ..api::ExecuteResponse::default()
            };
            lock(&server.operations).get(&name)?.send_replace(Some(response))
        });
        let most = if self.settings.cuts_streams { 1 } else { 2 };
        Ok(Response::new(updates.take(most).boxed()))
    }

    async fn wait_execution(&self, request: Request<api::WaitExecutionRequest>) -> Answer<Self::WaitExecutionStream> {
        self.follow(self.admit(request).await?.name).map(Response::new)
    }
} without);

service!(longrunning::operations_server::Operations {
    async fn cancel_operation(&self, request: Request<longrunning::CancelOperationRequest>) -> Answer<protobuf::Empty> {
        let name = self.admit(request).await?.name;
        lock(&self.cancelled).insert(name);
        Ok(Response::new(protobuf::Empty {}))
    }
} without
    list_operations(longrunning::ListOperationsRequest) -> longrunning::ListOperationsResponse,
    get_operation(longrunning::GetOperationRequest) -> longrunning::Operation,
    delete_operation(longrunning::DeleteOperationRequest) -> protobuf::Empty,
    wait_operation(longrunning::WaitOperationRequest) -> longrunning::Operation
);
