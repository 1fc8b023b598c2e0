//! Packs an action for a worker, and judges what comes back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use specnix_base::digest::Digest;
use specnix_sandbox::{Access, WORKING_FOLDER};

use super::{FILES, ORDER, Order, Report, encode, input_name, output_name};
use crate::cached_runner::check_exit;
use crate::files::{Entry, HostFiles, Lookups, STORE_TIME, Trace, below};
use crate::protocol::Reply;
use crate::temporary::TemporaryFile;
use crate::{Declined, Execution, Job, Output};

/// Downloads a blob of this hash and size from where an action has left it.
pub type Storage = Arc<dyn Fn(Digest, u64) -> Option<Vec<u8>> + Send + Sync>;

/// An action with its files.
pub struct Parcel<'a> {
    /// What the worker's folder must hold. The judging needs none of it.
    pub attachments: Vec<Attachment<'a>>,
    job: &'a Job<'a>,
    /// Without one, the worker has the whole root, and everything comes back.
    storage: Option<Storage>,
    order: Digest,
    /// The true working folder.
    cwd: String,
    /// What the worker will find, by its path there.
    sent: HashMap<String, Entry>,
    search: Vec<String>,
}

/// One file of a parcel.
pub struct Attachment<'a> {
    /// Its path in the worker's folder.
    pub path: String,
    /// Its hash.
    pub digest: Digest,
    /// Its length.
    pub size: u64,
    /// Whether it can be run.
    pub is_program: bool,
    /// Whether other actions are likely to have it too.
    pub is_shared: bool,
    /// Gives its bytes.
    pub read: Box<dyn Fn() -> Result<Vec<u8>, Declined> + 'a>,
}

/// What a report is worth.
#[derive(Debug)]
pub enum Verdict {
    /// It is what a run here would have given.
    Done(Box<Execution>),
    /// The action looked for a file that was not sent. The next parcel will have it.
    Lacked,
    /// The worker ran out of memory or disk.
    Starved,
    /// The action did something that only a run here can judge.
    Unusual,
}

impl Attachment<'_> {
    /// A file that is at hand.
    pub fn of(path: &str, bytes: Vec<u8>) -> Self {
        Self {
            path: path.to_owned(),
            digest: Digest::of(&bytes),
            size: bytes.len() as u64,
            is_program: false,
            is_shared: false,
            read: Box::new(move || Ok(bytes.clone())),
        }
    }
}

impl Job<'_> {
    /// The layers of its root, the topmost first.
    pub fn layers(&self) -> &[PathBuf] {
        self.snapshot.layers()
    }

    /// While no guess for its program has held, one action tries and the others wait here.
    pub fn wait_for_first_guess(&self) {
        self.guesser.wait_for_first_guess(self);
    }

    /// Betters later guesses by a run here.
    pub fn learn_from(&self, execution: &Execution) -> Result<(), Declined> {
        let (guess, _) = self.guesser.guess(self)?;
        let guessed: HashSet<_> = guess.found().map(|(path, _)| path).collect();
        let read = execution.lookups.found().map(|(path, _)| path);
        let lacked = read.filter(|path| !guessed.contains(path)).cloned();
        (self.guesser).learn(self.action.program(), lacked.collect(), Vec::new(), true);
        Ok(())
    }
}

impl<'a> Parcel<'a> {
    /// `storage` is that of a cluster. Any other builder is given the root's layers beside this.
    pub fn of(job: &'a Job<'a>, storage: Option<Storage>) -> Result<Self, Declined> {
        let (action, snapshot) = (job.action, job.snapshot);
        let (mut guess, search) = job.guesser.guess(job)?;
        guess.root.retain(|_, _| storage.is_some());
        let ((args, env), host) = (job.command(), snapshot.host());
        let cwd = match host {
            Some(_) => std::env::current_dir()?.display().to_string(),
            None => action.cwd.clone(),
        };
        let inputs = job.inputs.iter();
        let inputs = inputs.map(|it| (it.name.clone(), it.file.digest, it.renames.clone()));
        let mut order = Order {
            args,
            env,
            kind: action.kind,
            cwd: cwd.clone(),
            checkout: host.map(HostFiles::checkout).map(Into::into),
            mounted: (snapshot.tops().to_vec(), action.is_last() || host.is_some()),
            folders: Vec::new(),
            links: Vec::new(),
            hard_links: Vec::new(),
            times: BTreeMap::new(),
            folder: action.folder.clone(),
            inputs: inputs.collect(),
            outputs: action.outputs.clone(),
            has_storage: storage.is_some(),
        };
        let mut parcel = Self {
            attachments: Vec::new(),
            job,
            storage,
            order: Digest::of(""),
            cwd,
            sent: HashMap::new(),
            search,
        };
        parcel.add_files(&guess, &mut order)?;
        for (number, input) in job.inputs.iter().enumerate() {
            parcel.attachments.push(Attachment {
                path: input_name(number),
                digest: input.file.digest,
                size: input.file.size,
                is_program: false,
                is_shared: false,
                read: Box::new(|| input.file.bytes()),
            });
        }
        let order = Attachment::of(ORDER, encode(&order)?);
        parcel.order = order.digest;
        parcel.attachments.push(order);
        Ok(parcel)
    }

    /// The files that the worker leaves beside its report, for later actions.
    pub fn outputs(&self) -> impl Iterator<Item = String> {
        (0..self.job.action.outputs.len()).map(output_name)
    }

    /// Replays the calls of a report from the builder at this URL.
    ///
    /// `None` if it does not answer this parcel.
    pub fn judge(&self, report: Report, url: &str) -> Result<Option<Verdict>, Declined> {
        let is_answer = report.order == self.order;
        is_answer.then(|| self.replay(report, url)).transpose()
    }

    fn replay(&self, mut report: Report, url: &str) -> Result<Verdict, Declined> {
        let (job, action) = (self.job, self.job.action);
        let mut trace = job.start(Trace::replaying(job.snapshot, action.compiler))?;
        let is_usual = report.calls.iter().all(|(access, path)| {
            (path.is_ascii() || !path.contains(char::REPLACEMENT_CHARACTER))
                && job.see(&mut trace, *access, path).is_ok()
        });
        if !self.holds(&trace.lookups, &report.calls) {
            return Ok(Verdict::Lacked);
        } else if !is_usual || (trace.outputs.iter()).any(|it| self.was_sent(it).is_some()) {
            return Ok(Verdict::Unusual);
        }
        let ended = check_exit(action, &report.finished, &report.stderr);
        if let Err(Declined::OutOfMemory { .. } | Declined::OutOfDisk) = ended {
            return Ok(Verdict::Starved);
        } else if report.finished.exit.success() && report.outputs.len() != action.outputs.len() {
            return Err(job.unsteady());
        }

        let (lookups, written) = job.conclude(trace)?;
        let files = written.into_iter().filter_map(|path| {
            let bytes = report.written.remove(&self.path_there(&path))?;
            Some((path, bytes.into_vec()))
        });
        let reply = Reply {
            run_whole: false,
            files: files.collect(),
            stdout: report.stdout.into_vec(),
            stderr: report.stderr.into_vec(),
        };
        let outputs = report.outputs.into_iter();
        Ok(Verdict::Done(Box::new(Execution {
            finished: report.finished,
            lookups,
            reply,
            temporaries: outputs.map(|it| self.temporary(it)).collect(),
            builder: Some(url.to_owned()),
        })))
    }

    fn add_files(&mut self, guess: &Lookups, order: &mut Order) -> Result<(), Declined> {
        let (snapshot, mut inodes) = (self.job.snapshot, HashMap::new());
        for (path, entry) in guess.found() {
            let there = self.path_there(path);
            match entry {
                _ if self.sent.contains_key(&there) => continue,
                Entry::Absent | Entry::Names(_) => continue,
                Entry::Folder => order.folders.push(there.clone()),
                Entry::Link(target) => order.links.push((there.clone(), target.clone())),
                Entry::File(digest) | Entry::Executable(digest) => {
                    let found = snapshot.describe(path, entry)?;
                    if found.hazard.is_some() {
                        continue;
                    }
                    if found.modified != STORE_TIME {
                        order.times.insert(there.clone(), found.modified);
                    }
                    if snapshot.host().is_some() {
                        let first = inodes.insert(found.inode, there.clone());
                        order.hard_links.extend(first.map(|it| (it, there.clone())));
                    }
                    let path = path.clone();
                    self.attachments.push(Attachment {
                        path: format!("{FILES}{there}"),
                        digest: *digest,
                        size: found.size,
                        is_program: matches!(entry, Entry::Executable(_)),
                        is_shared: true,
                        read: Box::new(move || snapshot.read(&path, &found)),
                    });
                }
            }
            self.sent.insert(there, entry.clone());
        }
        Ok(())
    }

    /// Says whether the worker had all that an action found here, and learns what it had not.
    fn holds(&self, lookups: &Lookups, calls: &[(Access, String)]) -> bool {
        let (job, snapshot) = (self.job, self.job.snapshot);
        let is_there = |path: &str, entry: &Entry| match entry {
            _ if self.storage.is_none() && snapshot.root_of(path).is_some() => true,
            Entry::Names(names) => {
                (names.iter()).all(|name| self.was_sent(&format!("{path}{name}")).is_some())
            }
            _ => self.was_sent(path) == Some(entry),
        };
        let found = lookups.found();
        let lacked: Vec<_> = found.filter(|(path, it)| !is_there(path, it)).collect();

        // A folder makes no difference to a call that only passes it on the way to nothing.
        let (mut any, mut fruitful) = (Trace::looking(snapshot), Trace::looking(snapshot));
        let mut search = Vec::new();
        for (access, path) in calls.iter().filter(|_| !lacked.is_empty()) {
            let folder = path.rsplit_once('/').filter(|_| *access == Access::Write);
            let path = folder.map_or(&**path, |(folder, _)| folder);
            if let Some((_, entry)) = any.find(path) {
                fruitful.find(path);
                // gcc asks after each of its own folders when it starts.
                let is_searched = (*access, entry) == (Access::Read, Entry::Folder)
                    && path.contains("/include")
                    && !self.search.iter().any(|it| it == path);
                search.extend(is_searched.then(|| path.to_owned()));
            }
        }
        let passed: HashSet<_> = fruitful.lookups.found().map(|(path, _)| path).collect();
        let holds = (lacked.iter()).all(|it| *it.1 == Entry::Folder && !passed.contains(it.0));
        let lacked: Vec<_> = lacked.into_iter().map(|(path, _)| path.clone()).collect();
        if !holds {
            tracing::debug!(?lacked, "the guess was wrong");
        }
        (job.guesser).learn(job.action.program(), lacked, search, holds);
        holds
    }

    fn was_sent(&self, path: &str) -> Option<&Entry> {
        (self.sent.get(path)).or_else(|| self.sent.get(&self.path_there(path)))
    }

    /// The launcher names files from its working folder, and a worker has them at their true paths.
    fn path_there(&self, path: &str) -> String {
        let Some(rest) = below(WORKING_FOLDER, path) else {
            return path.to_owned();
        };
        let mut there = self.cwd.trim_end_matches('/').to_owned();
        for name in rest.split('/').filter(|name| !name.is_empty()) {
            match name {
                ".." => there.truncate(there.rfind('/').unwrap_or_default()),
                name => there.extend(["/", name]),
            }
        }
        there
    }

    /// A file that has come back is about to enter the cache.
    fn temporary(&self, output: Output) -> (Output, TemporaryFile) {
        let (digest, size) = (output.digest, output.size);
        let (cache, storage) = (self.job.guesser.cache.clone(), self.storage.clone());
        let read = Arc::new(move || {
            cache
                .blob(&digest)
                .or_else(|| storage.as_ref()?(digest, size))
        });
        (output, TemporaryFile { digest, size, read })
    }
}
