//! Sends compile steps that become ready together as one derivation, since each costs a `nix`
//! and an ssh connection. They come back together.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_compile::shipping::Parcel;
use specnix_compile::{Declined, Job};

use super::client::POLL_INTERVAL;
use super::{InputArchive, NixClient, RemoteOutput, RemoteRequest};
use crate::{Machine, SendError};

/// How long the first step of a batch waits for others.
const BATCH_DELAY: Duration = Duration::from_millis(200);

/// The batches of one builder that can still be joined. A batch lasts as long as its longest step,
/// so each is for one program, in one root.
#[derive(Default)]
pub(crate) struct Batches(Mutex<HashMap<(Vec<PathBuf>, String), OpenBatch>>);

struct OpenBatch {
    batch: Arc<Batch>,
    archive: InputArchive,
    count: usize,
    /// The name of each file that the archive holds, by its bytes and its mode.
    packed: HashMap<(Digest, bool), String>,
}

#[derive(Default)]
struct Batch {
    /// The steps that wait for it, besides the first.
    followers: AtomicUsize,
    output: OnceLock<Result<RemoteOutput, SendError>>,
}

impl Batches {
    /// Returns the parcel's report.
    pub(crate) fn run(
        &self,
        nix: &NixClient,
        machine: &Machine,
        job: &Job<'_>,
        parcel: &Parcel<'_>,
    ) -> Result<Vec<u8>, SendError> {
        let key = (job.layers().to_vec(), job.action.program().to_owned());
        let mut open = lock(&self.0);
        if !open.contains_key(&key) {
            open.insert(key.clone(), OpenBatch::new(nix.archive()?));
        }
        let open_batch = open.get_mut(&key).expect("it is there now");
        let (batch, number) = (Arc::clone(&open_batch.batch), open_batch.count);
        if let Err(error) = open_batch.add(parcel) {
            // Nobody would send it.
            drop((number == 0).then(|| open.remove(&key)));
            return Err(error);
        }
        batch.followers.fetch_add(number.min(1), Ordering::Relaxed);
        drop(open);

        if number == 0 {
            std::thread::sleep(BATCH_DELAY);
            let OpenBatch { archive, count, .. } = lock(&self.0).remove(&key).expect("it leads");
            let stopped = || (job.is_stopped)() && batch.followers.load(Ordering::Relaxed) == 0;
            let layers = key.0;
            tracing::debug!(count, "sending a batch");
            let request = RemoteRequest::Steps { layers, count };
            (batch.output).get_or_init(|| nix.send(machine, request, archive, &|_| (), &stopped));
        }
        loop {
            if let Some(output) = batch.output.get() {
                let report = output.as_ref().map_err(Clone::clone)?;
                let report = report.part(&number.to_string()).and_then(fs_err::read);
                return report.map_err(|error| SendError::Down(format!("no report: {error}")));
            } else if (job.is_stopped)() {
                batch.followers.fetch_sub(1, Ordering::Relaxed);
                return Err(Declined::Stopped.into());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl OpenBatch {
    fn new(archive: InputArchive) -> Self {
        Self {
            batch: Arc::default(),
            archive,
            count: 0,
            packed: HashMap::new(),
        }
    }

    /// Adds nothing unless all of it can be read.
    fn add(&mut self, parcel: &Parcel<'_>) -> Result<(), SendError> {
        let mut new = HashMap::new();
        for file in &parcel.attachments {
            if !self.packed.contains_key(&(file.digest, file.is_program)) {
                new.insert(file.digest, (file.read)()?);
            }
        }
        for file in &parcel.attachments {
            let (name, key) = (
                format!("{}/{}", self.count, file.path),
                (file.digest, file.is_program),
            );
            if let Some(original) = self.packed.get(&key) {
                self.archive.add_hard_link(&name, original)?;
            } else {
                let mode = if file.is_program { 0o555 } else { 0o444 };
                self.archive.add_file(&name, mode, &new[&file.digest])?;
                self.packed.insert(key, name);
            }
        }
        self.count += 1;
        Ok(())
    }
}
