//! One command on its way through the cache.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::cache::Withheld;
use super::history::History;
use super::job::{DATE_VARIABLE, Job};
use super::pool::Slot;
use super::protocol::STATE_VARIABLE;
use super::session::Session;
use super::snapshot::{Reads, Snapshot};
use super::trace::Trace;
use super::{Call, Declined, Reply, lock};
use crate::gpu::compile::{Command, Compiler};
use crate::sandbox::Usage;

/// The variables that gcc, the loader and nvcc read, besides `LC_*` and `GCC_*`. A step gets no
/// others, so that job counts and make's state stay out of its key.
const VARIABLES: [&str; 29] = [
    "BINUTILS_ROOT",
    "COMPILER_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CUDAFE_FLAGS",
    "C_INCLUDE_PATH",
    "DEPENDENCIES_OUTPUT",
    "G++_ROOT",
    "INCLUDES",
    "LANG",
    "LANGUAGE",
    "LD_LIBRARY_PATH",
    "LIBRARIES",
    "LIBRARY_PATH",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVVM_FLAGS",
    "NV_NVVM_VERSION",
    "OBJCPLUS_INCLUDE_PATH",
    "OBJC_INCLUDE_PATH",
    "OCG_FLAGS",
    "PATH",
    "PTXAS_FLAGS",
    "PWD",
    "SUNPRO_DEPENDENCIES",
    "SYSTEM_INCLUDES",
    "compiler-bindir",
    DATE_VARIABLE,
];
/// How the names begin of the variables that only clang and its tools read.
const CLANG_VARIABLES: [&str; 11] = [
    "CCC_",
    "CC_",
    "CLANG_",
    "COMPRESSED_BUNDLE_",
    "HIP_DEVICE_LIB_PATH",
    "HIP_PATH",
    "LLD_",
    "LLVM_",
    "OFFLOAD_BUNDLER_",
    "RC_DEBUG_",
    "ROCM_PATH",
];
/// gcc gives up at the same count, which ends a response file that names itself.
const MOST_RESPONSE_FILES: usize = 2000;
/// For a kind of step that has never been measured.
const UNKNOWN_MEMORY: u64 = 500_000_000;

/// A compile that went through the cache.
#[derive(Debug)]
pub(super) struct Compiled {
    pub(super) reply: Reply,
    pub(super) reads: Reads,
    /// Whether the compiler proper ran, and not merely the preprocessor or nothing.
    pub(super) ran: bool,
    /// Its device compiles, and whether each ran.
    pub(super) arches: Vec<(String, bool)>,
    /// The hashes of the root's device libraries that it links, if it ran.
    pub(super) device_libraries: String,
}

#[derive(Debug)]
pub(super) struct Unit<'a> {
    pub(super) session: &'a Session<'a>,
    pub(super) call: &'a Call,
    pub(super) snapshot: Snapshot<'a>,
    /// The part of the call's environment that steps get.
    pub(super) env: BTreeMap<String, String>,
    /// What is remembered of its last compile. The peaks are updated as steps end.
    pub(super) history: Mutex<History>,
    /// Whether one of its steps came from a shared cache.
    pub(super) has_borrowed: AtomicBool,
    client: &'a UnixStream,
    ticket: u64,
    needs: Mutex<Vec<Withheld>>,
    stopped: AtomicBool,
}

impl<'a> Unit<'a> {
    pub(super) fn new(session: &'a Session<'a>, call: &'a Call, client: &'a UnixStream) -> Self {
        let is_read = |name: &str| {
            let begins = |start: &&str| name.starts_with(start);
            VARIABLES.contains(&name)
                || ["LC_", "GCC_"].iter().any(begins)
                || (call.compiler == Compiler::Clang && CLANG_VARIABLES.iter().any(begins))
        };
        let mut env = call.env.clone();
        env.retain(|name, _| is_read(name));
        env.insert(STATE_VARIABLE.into(), "whole".into());
        Self {
            session,
            call,
            snapshot: Snapshot::new(&session.workspace, &session.service.store),
            env,
            history: Mutex::default(),
            has_borrowed: AtomicBool::new(false),
            client,
            ticket: session.service.tickets.fetch_add(1, Ordering::Relaxed),
            needs: Mutex::default(),
            stopped: AtomicBool::new(false),
        }
    }

    /// Reads the command line, with the options that come from response files and variables.
    pub(super) fn command(&self) -> Result<Command, Declined> {
        let compiler = self.call.compiler;
        let words = |text: &str, source: &str| {
            shlex::split(text).ok_or_else(|| Declined::needs("has unclosed quotes in", source))
        };
        let from = |variable| match self.env.get(variable) {
            Some(text) if compiler == Compiler::Nvcc => words(text, variable),
            _ => Ok(Vec::new()),
        };
        let (before, after) = (from("NVCC_PREPEND_FLAGS")?, from("NVCC_APPEND_FLAGS")?);
        let args = [before, self.call.args.clone(), after].concat();
        let mut trace = Trace::new(&self.snapshot, false);
        let mut allowance = 0..MOST_RESPONSE_FILES;
        let args = compiler.expand(&args, &mut |file| {
            (allowance.next()).ok_or_else(|| Declined::needs("never stops reading", file))?;
            words(&trace.read(&self.absolute(file))?, file)
        })?;
        Ok(Command::read(compiler, &args, &self.call.cwd))
    }

    pub(super) fn compile(&self, command: &Command) -> Result<Compiled, Declined> {
        if !self.session.service.reuse {
            return Err(Declined::TurnedOff);
        }
        if let Some(library) = self.call.env.get("LD_PRELOAD").filter(|it| !it.is_empty()) {
            return Err(Declined::needs("preloads", library));
        }
        // The client puts this character for bytes that are not UTF-8.
        let mut texts = (self.call.args.iter().chain(self.env.values())).chain([&self.call.cwd]);
        if let Some(text) = texts.find(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Declined::needs("uses text that is not UTF-8,", text));
        }
        if self.call.compiler != Compiler::Gcc {
            return self.split(command);
        }
        let job = Job {
            label: "gcc".into(),
            args: [std::slice::from_ref(&self.call.wrapper), &self.call.args].concat(),
            env: self.env.clone(),
            object: command.output.clone(),
            is_last: true,
            is_dated: true,
            ..Job::default()
        };
        let (_, done) = self.find_or_run(job, &|_| Ok(()))?;
        Ok(Compiled {
            ran: done.ran_in.is_some(),
            reply: done.reply,
            reads: done.reads,
            arches: Vec::new(),
            device_libraries: String::new(),
        })
    }

    /// Follows one of its steps, and fills the snapshot ahead of it.
    pub(super) fn trace(&self) -> Trace<'_> {
        let mut trace = Trace::new(&self.snapshot, true);
        trace.is_of_llvm = self.is_clang();
        trace
    }

    pub(super) fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') {
            path.to_owned()
        } else {
            format!("{}/{path}", self.call.cwd)
        }
    }

    /// Waits for a slot and for the memory that this step took last time, or else for the most
    /// that any step of its kind has taken in this build. It gives up if `needless` or stopped.
    pub(super) fn take_slot(&self, job: &Job, needless: impl Fn() -> bool) -> Option<Slot<'a>> {
        let service = self.session.service;
        let own = lock(&self.history).peaks.get(&job.label).copied();
        let memory = own.or_else(|| lock(&service.peaks).get(&job.label).copied());
        let (rank, memory) = ((self.ticket, job.turn), memory.unwrap_or(UNKNOWN_MEMORY));
        service
            .pool
            .take(rank, memory, || self.is_stopped() || needless())
    }

    /// Waits for a slot in which the client may run the command whole.
    pub(super) fn take_slot_for_whole(&self, alone: bool) -> Option<Slot<'a>> {
        let known = lock(&self.history).peaks.values().max().copied();
        let memory = if alone {
            u64::MAX
        } else {
            known.unwrap_or(UNKNOWN_MEMORY)
        };
        let pool = &self.session.service.pool;
        pool.take((self.ticket, 0), memory, || self.caller_has_gone())
    }

    pub(super) fn note_usage(&self, job: &Job, usage: Usage) {
        let peak = usage.peak_memory;
        let mut tally = lock(&self.session.tally);
        tally.cpu += usage.cpu;
        tally.peak_memory = peak.max(tally.peak_memory);
        lock(&self.history).peaks.insert(job.label.clone(), peak);
        let mut peaks = lock(&self.session.service.peaks);
        let most = peaks.entry(job.label.clone()).or_default();
        *most = peak.max(*most);
    }

    pub(super) fn note_need(&self, need: Option<Withheld>) {
        lock(&self.needs).extend(need);
    }

    /// Whether one of its steps has turned out to need this value.
    pub(super) fn needs(&self, value: Withheld) -> bool {
        lock(&self.needs).contains(&value)
    }

    /// Ends its running steps soon.
    pub(super) fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed) || self.caller_has_gone()
    }

    pub(super) fn caller_has_gone(&self) -> bool {
        let mut client = [PollFd::new(self.client, PollFlags::RDHUP)];
        poll(&mut client, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }
}
