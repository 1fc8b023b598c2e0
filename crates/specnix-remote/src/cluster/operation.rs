//! Has a cluster run one action, and follows it through broken streams to its end.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant};

use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{self, CancelOperationRequest, operation};
use prost::Message;
use specnix_compile::Declined;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::api::execution_client::ExecutionClient;
use super::api::execution_stage::Value as Stage;
use super::api::{
    ActionResult, ExecuteOperationMetadata, ExecuteRequest, ExecuteResponse, WaitExecutionRequest,
};
use super::connection::{BACKOFF, Connection, client, failure, is_transient};
use super::{ClusterSettings, check_status, interrupt};
use crate::SendError;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How often a step that hears nothing asks whether the server is still there.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);
/// How long a cancellation may take, and a wait for the name that it needs.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Operation<'a> {
    connection: &'a Connection,
    settings: &'a ClusterSettings,
    /// A file that is touched while any step of the build runs there, or ends.
    progress: &'a Path,
    name: RefCell<Option<String>>,
    /// Its stage, and when that began.
    stage: Cell<(Stage, Instant)>,
}

impl<'a> Operation<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        settings: &'a ClusterSettings,
        progress: &'a Path,
    ) -> Self {
        Self {
            connection,
            settings,
            progress,
            name: RefCell::default(),
            stage: Cell::new((Stage::Unknown, Instant::now())),
        }
    }

    pub(super) fn run(
        &self,
        request: &ExecuteRequest,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<ActionResult, SendError> {
        let _running = interrupt::Running::start();
        self.connection.runtime.block_on(async {
            let mut following = std::pin::pin!(self.follow(request));
            let why = tokio::select! {
                ended = &mut following => return ended,
                why = self.supervise(is_stopped) => why,
            };
            if self.name.borrow().is_none() {
                timeout(CANCEL_TIMEOUT, following).await.ok();
            }
            timeout(CANCEL_TIMEOUT, self.cancel()).await.ok();
            Err(why)
        })
    }

    async fn follow(&self, request: &ExecuteRequest) -> Result<ActionResult, SendError> {
        let mut waits = BACKOFF.into_iter();
        let response = loop {
            let began = Instant::now();
            let status = match self.listen(request).await {
                Ok(response) => break response,
                Err(status) => status,
            };
            // A proxy may cut every stream after a while, which is no sign of trouble.
            if began.elapsed() > BACKOFF.iter().sum() {
                waits = BACKOFF.into_iter();
            }
            match waits.next() {
                Some(wait) if is_transient(&status) => sleep(wait).await,
                _ if status.code() == Code::Unimplemented && self.name.borrow().is_some() => {
                    return Err(SendError::Lost("it cannot resume a wait".into()));
                }
                _ => return Err(failure(&status)),
            }
        };
        self.note_progress();
        let result = check_status(response.status).map(|()| response.result.unwrap_or_default());
        // This is the fate of one action, and says nothing of the server.
        result.map_err(|status| match failure(&status) {
            SendError::Down(why) => SendError::Lost(why),
            lost => lost,
        })
    }

    /// Starts the action or waits for it again, and reads one stream to its end.
    async fn listen(&self, request: &ExecuteRequest) -> Result<ExecuteResponse, Status> {
        let (connection, name) = (self.connection, self.name.borrow().clone());
        let mut client = client!(ExecutionClient, connection);
        let stream = match name {
            None => client.execute(connection.request(request.clone())).await,
            Some(name) => {
                let request = connection.request(WaitExecutionRequest { name });
                client.wait_execution(request).await
            }
        };
        let mut stream = stream?.into_inner();
        while let Some(longrunning::Operation {
            name,
            metadata,
            done,
            result,
        }) = stream.message().await?
        {
            self.name.replace(Some(name).filter(|it| !it.is_empty()));
            let about = metadata.and_then(|it| ExecuteOperationMetadata::decode(&*it.value).ok());
            let stage = about.map_or(Stage::Unknown, |it| it.stage());
            if stage != self.stage.get().0 {
                self.stage.set((stage, Instant::now()));
            }
            match result.filter(|_| done) {
                Some(operation::Result::Response(any)) => {
                    let response = ExecuteResponse::decode(&*any.value);
                    return response.map_err(|error| Status::data_loss(error.to_string()));
                }
                Some(operation::Result::Error(status)) => {
                    let status = Some(status);
                    return Ok(ExecuteResponse {
                        status,
                        ..ExecuteResponse::default()
                    });
                }
                None if done => return Err(Status::data_loss("an operation has no result")),
                None => {}
            }
        }
        Err(Status::aborted("the stream ended before the action"))
    }

    /// Returns once the action is to be given up.
    async fn supervise(&self, is_stopped: &dyn Fn() -> bool) -> SendError {
        let (settings, mut probed) = (self.settings, Instant::now());
        loop {
            sleep(POLL_INTERVAL).await;
            let (stage, since) = self.stage.get();
            let (waited, patience) = (since.elapsed(), settings.queue_timeout);
            let is_stalled = || waited > patience && self.time_since_progress() > patience;
            if is_stopped() || interrupt::has_come() {
                return Declined::Stopped.into();
            } else if stage == Stage::Queued && is_stalled() {
                return SendError::Down(format!(
                    "it has run no step for {} s; does a worker have the platform properties?",
                    patience.as_secs()
                ));
            } else if stage != Stage::Queued && waited > settings.step_timeout {
                return SendError::Lost("a step ran past `step-timeout`".into());
            } else if stage == Stage::Executing && self.time_since_progress() > POLL_INTERVAL {
                self.note_progress();
            }
            if probed.elapsed() > PROBE_INTERVAL {
                let connection = self.connection;
                let probe =
                    connection.with_retries(0, async || connection.ask_capabilities().await);
                if let Err(status) = probe.await {
                    return failure(&status);
                }
                probed = Instant::now();
            }
        }
    }

    /// A server that lacks this call cancels an action when nobody waits for it.
    async fn cancel(&self) {
        let Some(name) = self.name.take() else { return };
        let request = self.connection.request(CancelOperationRequest { name });
        let mut client = client!(OperationsClient, self.connection);
        if let Err(status) = client.cancel_operation(request).await {
            tracing::debug!(%status, "cannot cancel an action");
        }
    }

    fn note_progress(&self) {
        // Without the note, a queue is only given up too early.
        std::fs::File::create(self.progress).ok();
    }

    fn time_since_progress(&self) -> Duration {
        let time = self.progress.metadata().and_then(|it| it.modified());
        time.map_or(Duration::MAX, |it| it.elapsed().unwrap_or_default())
    }
}
