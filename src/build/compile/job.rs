//! One cached step: its key, its lookup, and the values that are withheld from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;
use serde::Serialize;

use super::cache::{Record, Withheld};
use super::snapshot::Reads;
use super::unit::Unit;
use super::{Declined, Reply};
use crate::digest::Digest;
use crate::gpu::compile::with_date_trap;

/// Begins the names that temporary files have while a step runs.
pub(super) const STAND_IN: &str = "specnix_7fffffff_file";
pub(super) const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";
/// Takes the place of a withheld value.
pub(super) const TRAP: &str = "specnix_7fffffff_trap";

static ARCH_LIST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(" -D__CUDA_ARCH_LIST__=[0-9,]+ ").expect("the pattern is valid"));

/// All that a step is given besides the root, its folder and the snapshot.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Job {
    /// Names it in messages, and in the memory that is remembered.
    pub(super) label: String,
    /// The program and its arguments.
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// Its folder within the temporary one.
    pub(super) folder: String,
    /// The files that it finds there, each with a hash that stands for its bytes.
    pub(super) inputs: Vec<(String, Digest)>,
    /// The files that it must leave there.
    pub(super) outputs: Vec<String>,
    /// The object that it is known to write.
    pub(super) object: Option<String>,
    /// Whether no other step of the unit runs beside it or after it. Only then may it write to the
    /// snapshot, where it could otherwise change what another step is recorded to have read.
    pub(super) is_last: bool,
    /// Whether it is nvcc's preprocessor.
    pub(super) preprocesses: bool,
    /// Whether it runs gcc or clang, which may ask for the date.
    pub(super) is_dated: bool,
    /// Its turn among the steps of its unit.
    #[serde(skip)]
    pub(super) turn: usize,
}

/// A step that has been found or run.
#[derive(Debug)]
pub(super) struct Done {
    pub(super) record: Record,
    pub(super) reads: Reads,
    /// What it printed, and the files for the caller.
    pub(super) reply: Reply,
    pub(super) entered: Vec<u8>,
    /// The folder with its temporary files, if it ran just now.
    pub(super) ran_in: Option<PathBuf>,
}

/// Puts a step's inputs into a folder.
pub(super) type Supply<'a> = &'a dyn Fn(&Path) -> Result<(), Declined>;

impl Job {
    /// The same job with the arch list and the date replaced by values that make the compiler fail if
    /// it uses them. If it does not fail, it would have given the same for any list and date.
    fn blindfolded(&self) -> Option<Self> {
        let mut job = self.is_dated.then(|| self.clone())?;
        job.env.insert(DATE_VARIABLE.into(), TRAP.into());
        if job.args.get(1).is_some_and(|mode| mode == "-cc1") {
            job.args = with_date_trap(&job.args, &format!("{TRAP}_{DATE_VARIABLE}"))?;
        }
        if let Some(script) = job.args.last_mut().filter(|_| self.preprocesses) {
            // The list stays defined, but expanding it calls a macro with too many arguments.
            let trap = format!(" '-D__CUDA_ARCH_LIST__={TRAP}(,)' '-D{TRAP}(x)=' ");
            *script = ARCH_LIST.replace(script, trap).into_owned();
        }
        Some(job)
    }

    pub(super) fn is_blindfolded(&self) -> bool {
        self.env.get(DATE_VARIABLE).is_some_and(|date| date == TRAP)
    }
}

impl Unit<'_> {
    /// Finds a job's result, or runs it. Returns the form of the job that gave it.
    pub(super) fn find_or_run(
        &self,
        job: Job,
        supply: Supply<'_>,
    ) -> Result<(Job, Done), Declined> {
        let blind = job.blindfolded();
        let _claim = (self.session.service).claim(self.key(blind.as_ref().unwrap_or(&job)));
        let tried = blind
            .as_ref()
            .and_then(|blind| self.find(&self.key(blind), &job.label));
        let mut needs = tried.as_ref().and_then(|done| done.record.needs);
        if let (Some(blind), Some(done), None) = (&blind, tried, needs) {
            return Ok((blind.clone(), done));
        }
        self.note_need(needs);
        if let Some(done) = self.find(&self.key(&job), &job.label) {
            return Ok((job, done));
        }
        // What one arch's text needs, the others' almost surely need too.
        let is_hopeless = needs.is_some() || (job.preprocesses && self.needs(Withheld::ArchList));
        if let Some(blind) = blind.filter(|_| !is_hopeless) {
            let done = self.run(&blind, supply)?;
            needs = done.record.needs;
            if needs.is_none() {
                return Ok((blind, done));
            }
            self.note_need(needs);
        }
        if needs == Some(Withheld::Date) && !job.env.contains_key(DATE_VARIABLE) {
            return Err(Declined::needs(
                "uses the clock, for want of",
                DATE_VARIABLE,
            ));
        }
        let done = self.run(&job, supply)?;
        Ok((job, done))
    }

    pub(super) fn key(&self, given: &impl Serialize) -> Digest {
        Digest::of_json(&(self.session.root_key, &self.call.cwd, given))
    }

    /// A record of a reply, whose blobs are stored.
    pub(super) fn record(&self, reads: &Reads, reply: &Reply) -> Result<Record, Declined> {
        let cache = &self.session.service.cache;
        let files = reply.files.iter();
        let files = files.map(|(path, bytes)| Ok((path.clone(), cache.add_blob(bytes)?)));
        Ok(Record {
            reads: cache.add_reads(reads)?,
            needs: None,
            stdout: cache.add_blob(&reply.stdout)?,
            stderr: cache.add_blob(&reply.stderr)?,
            files: files.collect::<Result<_, Declined>>()?,
            temporaries: Vec::new(),
            entered: Digest::of(""),
            arches: Vec::new(),
        })
    }
}

pub(super) fn mentions(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}
