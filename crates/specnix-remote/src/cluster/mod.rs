//! A client of Bazel's Remote Execution API, version 2.
//!
//! A parcel's files and specnix itself are an action's input `tree`, and go to the `storage` once.
//! The `operation` leaves the parcel's report, which is all that is downloaded. The cluster's own
//! action cache is not used: whoever can write to it could plant a result, and ours is signed.

mod connection;
mod interrupt;
mod operation;
mod settings;
mod storage;
mod tree;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::rpc;
use connection::Connection;
use operation::Operation;
pub(crate) use settings::ClusterSettings;
use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_compile::shipping::{self, Attachment, Parcel, REPORT};
use specnix_compile::{Client, Job, Slot};
use storage::Storage;

use super::{Machine, SendError};

/// The first argument that makes the program run the parcel in its working folder.
pub const STEP_COMMAND: &str = "__step";
/// Holds specnix in an action's input tree.
const PROGRAM_FOLDER: &str = "program";
/// How much of what a failed worker printed is shown.
const MOST_SHOWN: usize = 600;

pub(crate) struct Cluster {
    settings: ClusterSettings,
    slots: usize,
    program: PathBuf,
    /// The start of the names of the files that the processes of one build share.
    marks: PathBuf,
    storage: Storage,
    /// Made by the first step, so that a build with nothing to do pays nothing.
    session: Mutex<Option<Arc<Session>>>,
}

struct Session {
    connection: Connection,
    client: Client,
    /// The hash, size and mode of each of the client's files.
    files: Vec<(Digest, u64, bool)>,
}

impl Cluster {
    pub(crate) fn new(
        settings: &ClusterSettings,
        machine: &Machine,
        program: &Path,
        marks: &Path,
    ) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            slots: machine.slots,
            program: program.to_owned(),
            marks: marks.to_owned(),
            storage: Storage {
                turn: marks.with_extension("upload"),
                ..Storage::default()
            },
            session: Mutex::default(),
        })
    }

    /// The bytes that were sent and received.
    pub(crate) fn traffic(&self) -> (u64, u64) {
        let Storage { sent, received, .. } = &self.storage;
        (
            sent.load(Ordering::Relaxed),
            received.load(Ordering::Relaxed),
        )
    }

    pub(crate) fn storage(self: &Arc<Self>) -> shipping::Storage {
        let this = Arc::clone(self);
        Arc::new(move |digest, size| {
            let connection = &this.session().ok()?.connection;
            let bytes = this.storage.download(connection, digest, size);
            let lost = |why: &_| tracing::debug!(?why, "cannot download a file");
            bytes.inspect_err(lost).ok()
        })
    }

    /// Returns the parcel's report. It gives `processor` back once it has only to wait.
    pub(crate) fn run(
        &self,
        job: &Job<'_>,
        parcel: &mut Parcel<'_>,
        processor: Slot<'_>,
    ) -> Result<Vec<u8>, SendError> {
        let session = self.session()?;
        let (connection, mut own) = (&session.connection, std::mem::take(&mut parcel.attachments));
        own.extend(session.attachments());
        let files: Vec<_> = own.iter().collect();
        let mut messages = Vec::new();
        let request = api::ExecuteRequest {
            instance_name: self.settings.instance.clone(),
            skip_cache_lookup: true,
            action_digest: Some(self.action(&session, parcel, &files, &mut messages)?),
            inline_output_files: vec![REPORT.into()],
            ..api::ExecuteRequest::default()
        };
        let blobs: Vec<_> = files.into_iter().chain(&messages).collect();
        drop(processor);
        self.storage.upload(connection, &blobs)?;
        let digests: Vec<_> = blobs.into_iter().map(|it| it.digest).collect();
        drop((own, messages));

        let progress = self.marks.with_extension("progress");
        let operation = Operation::new(connection, &self.settings, &progress);
        let result = operation.run(&request, job.is_stopped);
        let report = result.and_then(|result| self.report(connection, result));
        if let Err(SendError::Lost(_) | SendError::Down(_)) = report {
            // Not every server names the blobs that it has evicted, so the next try asks.
            let mut present = lock(&self.storage.present);
            for digest in digests {
                present.remove(&digest);
            }
        }
        report
    }

    #[expect(
        deprecated,
        reason = "servers before version 2.2 read the older fields"
    )]
    fn action<'a>(
        &self,
        session: &Session,
        parcel: &Parcel<'_>,
        files: &[&'a Attachment<'a>],
        messages: &mut Vec<Attachment<'static>>,
    ) -> Result<api::Digest, SendError> {
        let properties = self.settings.properties.clone().into_iter();
        let properties = properties.map(|(name, value)| api::platform::Property { name, value });
        let platform = Some(api::Platform {
            properties: properties.collect(),
        });
        let mut command = api::Command {
            arguments: session.client.command_in(&format!("./{PROGRAM_FOLDER}")),
            output_files: parcel.outputs().chain([REPORT.into()]).collect(),
            platform: platform.clone(),
            ..api::Command::default()
        };
        command.arguments.push(STEP_COMMAND.into());
        command.output_files.sort();
        if session.connection.capabilities()?.has_output_paths {
            command.output_paths = std::mem::take(&mut command.output_files);
        }
        let action = api::Action {
            command_digest: Some(tree::add(&command, messages)),
            input_root_digest: Some(tree::encode(files, messages)),
            do_not_cache: true,
            platform,
            ..api::Action::default()
        };
        Ok(tree::add(&action, messages))
    }

    fn report(
        &self,
        connection: &Connection,
        result: api::ActionResult,
    ) -> Result<Vec<u8>, SendError> {
        let blob = |digest: Option<api::Digest>, inlined: Vec<u8>| {
            let wrong = || SendError::Lost("its result names no sound digest".into());
            let (digest, size) = digest.as_ref().and_then(own_digest).ok_or_else(wrong)?;
            if Digest::of(&inlined) != digest {
                return self.storage.download(connection, digest, size);
            }
            self.storage.received.fetch_add(size, Ordering::Relaxed);
            Ok(inlined)
        };
        let digests = result.output_files.iter();
        let digests = digests.filter_map(|it| own_digest(it.digest.as_ref()?));
        lock(&self.storage.present).extend(digests.map(|it| it.0));
        let report = result.output_files.into_iter().find(|it| it.path == REPORT);
        if let Some(report) = report.filter(|_| result.exit_code == 0) {
            return blob(report.digest, report.contents);
        }
        let said = blob(result.stderr_digest, Vec::new()).unwrap_or(result.stderr_raw);
        let said = specnix_sandbox::printable(&said[..said.len().min(MOST_SHOWN)]);
        let status = result.exit_code;
        let why = format!("a worker ended with status {status} and no report. {said}");
        Err(SendError::Lost(why))
    }

    fn session(&self) -> io::Result<Arc<Session>> {
        let mut session = lock(&self.session);
        if let Some(session) = &*session {
            return Ok(Arc::clone(session));
        }
        let client = Client::find(&self.program)?;
        let describe = |(_, file): &(String, PathBuf)| {
            let status = fs_err::metadata(file)?;
            let digest = Digest::of_reader(fs_err::File::open(file)?)?;
            Ok((digest, status.len(), status.mode() & 0o100 != 0))
        };
        let new = Session {
            connection: Connection::new(&self.settings, self.slots)?,
            files: client
                .files()
                .iter()
                .map(describe)
                .collect::<io::Result<_>>()?,
            client,
        };
        Ok(Arc::clone(session.insert(new.into())))
    }
}

impl Session {
    fn attachments(&self) -> Vec<Attachment<'_>> {
        let files = self.client.files().iter().zip(&self.files);
        let files = files.map(|((name, file), &(digest, size, is_program))| Attachment {
            path: format!("{PROGRAM_FOLDER}/{name}"),
            digest,
            size,
            is_program,
            is_shared: true,
            read: Box::new(move || Ok(fs_err::read(file)?)),
        });
        files.collect()
    }
}

fn api_digest(digest: Digest, size: u64) -> api::Digest {
    api::Digest {
        hash: digest.to_string(),
        size_bytes: size.cast_signed(),
    }
}

fn own_digest(digest: &api::Digest) -> Option<(Digest, u64)> {
    Some((
        digest.hash.parse().ok()?,
        digest.size_bytes.try_into().ok()?,
    ))
}

/// For a status within a message.
fn check_status(status: Option<rpc::Status>) -> Result<(), tonic::Status> {
    let failed = status.filter(|it| it.code != 0);
    failed.map_or(Ok(()), |it| {
        Err(tonic::Status::new(it.code.into(), it.message))
    })
}
