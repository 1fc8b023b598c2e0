//! Takes one command of any build through the cache, with no sandbox and no server.
//!
//! Its actions run among the machine's own files, watched as in a sandbox. Whatever goes wrong, the
//! caller runs the plain compiler.

mod checkout;
mod invocation;
mod log;
mod programs;
mod runner;
mod slots;
mod stand_ins;
mod tools;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use checkout::Checkout;
pub use invocation::{Invocation, find_program};
use invocation::{refuse_native, unit_of};
pub use log::{LogLine, Statistics};
pub(crate) use programs::check_program;
use runner::HostRunner;
use slots::MachineSlots;
use specnix_base::digest::Digest;
use specnix_base::with_causes;
use specnix_cache::Caches;
use specnix_store::Store;
pub use stand_ins::{stand_in_for, with_stand_ins};
pub(crate) use tools::{LIBRARY, tool_path, write_tools};

use crate::action_cache::{ActionCache, LocalCache, ResultStore};
use crate::cached_runner::CachedRunner;
use crate::driver::Purpose;
use crate::files::HostFiles;
use crate::graph::Compiled;
use crate::protocol::Reply;
use crate::schedule::{Peaks, Scheduler, UnitSchedule};
use crate::shipping::Guesser;
use crate::{Compiles, Declined, Miss, RemoteRunner, Snapshot, file_name, history, lock, logged};

/// The cache is measured each time that this part of its limit has been added.
const TRIM_EVERY: u64 = 10;

/// Where and how a command is cached.
pub struct Launcher<'a> {
    /// Holds the results.
    pub store: &'a Store,
    /// Are asked on a miss.
    pub caches: &'a Caches,
    /// How many compiles the machine runs at once.
    pub slots: usize,
    /// The other machines.
    pub remote: Option<&'a dyn RemoteRunner>,
    /// The most bytes that the results take.
    pub size_limit: u64,
    /// Gets a line for each compile.
    pub log: &'a Path,
    /// Whether the results will be pushed, as those of the build that has this log.
    pub pushes: bool,
    /// Whether the compiler gets every path as it was given.
    pub keeps_paths: bool,
}

/// What is left for the caller to do.
#[derive(Debug)]
pub enum Outcome {
    /// To write these files and messages.
    Done(Reply),
    /// To become the compiler.
    RunWhole {
        /// A job slot, which it must keep open.
        slot: Option<File>,
        /// What is wrong with the machine, if that is the cause.
        trouble: Option<String>,
    },
}

impl Launcher<'_> {
    /// Compiles through the cache, or else waits until the plain compiler may run.
    pub fn run(&self, invocation: &Invocation) -> Result<Outcome, specnix_store::Error> {
        let local = LocalCache::of_host(self.store)?;
        let slots = MachineSlots {
            store: self.store,
            count: self.slots,
        };
        let scheduler = Scheduler::default();
        let schedule = scheduler.add_unit(&|| false);
        let mut line = LogLine {
            has_device_code: invocation.command.has_device_code,
            ..LogLine::default()
        };
        let compiled = self.compile(invocation, &local, &slots, &schedule, &mut line);
        if let Err(Some(why)) = &compiled {
            tracing::debug!(%why, "runs whole");
            let name = invocation.command.source.as_deref().unwrap_or_default();
            line.miss = Some(Miss::whole(name, with_causes(why)));
        }
        if !matches!(compiled, Err(None)) {
            logged(specnix_base::json_lines::append(self.log, &line));
            logged(self.trim(&local));
        }
        Ok(match compiled {
            Ok(reply) => Outcome::Done(reply),
            Err(why) => {
                let memory = schedule.memory_when_whole(why.as_ref());
                // Another launcher may start a server, which would hold the slot for ever.
                let slot = (invocation.compiler.as_ref()).map(|_| slots.take(memory, || false));
                Outcome::RunWhole {
                    slot: slot.and_then(logged),
                    trouble: why.filter(Declined::is_trouble).map(|it| with_causes(&it)),
                }
            }
        })
    }

    /// A command that is no compile has no reason to run whole.
    fn compile(
        &self,
        invocation: &Invocation,
        local: &LocalCache,
        slots: &MachineSlots<'_>,
        schedule: &UnitSchedule<'_>,
        line: &mut LogLine,
    ) -> Result<Reply, Option<Declined>> {
        let Some(compiler) = &invocation.compiler else {
            let unknown = Declined::needs(
                "is run by an unknown compiler,",
                invocation.program.to_string_lossy(),
            );
            return Err(invocation.command.source.as_ref().map(|_| unknown));
        };
        let mut checkout = Checkout::of(&invocation.cwd, &invocation.command);
        let call = invocation.call(compiler, &mut checkout, self.keeps_paths);
        let files = HostFiles::new(&checkout.top, &self.store.dir().join("tmp"), local);
        let snapshot = Snapshot::on_host(&files, &call.env, self.store);
        let unit = unit_of(&call, &snapshot, compiler, &checkout);
        let _span = tracing::debug_span!("compile", unit = unit.name()).entered();
        line.has_device_code = unit.command.has_device_code;
        if let Purpose::Probe | Purpose::Filter | Purpose::Link = unit.command.purpose {
            return Err(None);
        }
        unit.check_options()?;
        refuse_native(&unit, compiler)?;

        let name = file_name(unit.name());
        let names = Compiles {
            key: Digest::of_json(&(
                self.log.to_string_lossy(),
                checkout.top.to_string_lossy(),
                name,
            )),
            name: name.to_owned(),
            // No package has a slash in its name.
            package: format!("host/{name}"),
        };
        line.to_push = self.pushes.then(|| names.clone());
        let results = ResultStore::new(local.clone(), self.caches, None);
        let cache = if self.pushes {
            ActionCache::open(&results, names).map_err(Declined::from)?
        } else {
            ActionCache::without_journal(&results, names)
        };
        // A unit that is new is taken to need what the largest of this checkout has.
        let about = ("peaks", checkout.top.to_string_lossy());
        let known: Peaks = local.note(&about).unwrap_or_default();
        lock(&schedule.peaks).clone_from(&known);
        let runner = CachedRunner {
            cache: &cache,
            runner: &HostRunner::new(slots),
            remote: self.remote,
            guesser: &Guesser::new(local, Digest::of(files.checkout())),
            snapshot: &snapshot,
            schedule,
            needs_arch_list: false.into(),
        };
        let outcome = history::compile(&unit, &runner);
        let mut peaks = lock(&schedule.peaks).clone();
        for (label, most) in &known {
            peaks
                .entry(label.clone())
                .and_modify(|it| *it = *most.max(it));
        }
        if peaks != known {
            logged(local.add_note(&about, &peaks));
        }

        let (
            Compiled {
                mut reply,
                arches,
                saved,
                ..
            },
            miss,
        ) = outcome?;
        (line.miss, line.arches, line.saved_milliseconds) = (miss, arches, saved.0);
        for (path, bytes) in &mut reply.files {
            if is_depfile(path, &call.args)
                && let Ok(text) = str::from_utf8(bytes)
            {
                *bytes = checkout.restore(text).into_bytes();
            }
        }
        Ok(reply)
    }

    /// Keeps the cache within its limit, without measuring it each time.
    fn trim(&self, local: &LocalCache) -> Result<(), Declined> {
        if local.written() == 0 {
            return Ok(());
        }
        let counter = slots::open_number(&self.store.cache_dir(slots::FOLDER)?.join("added"))?;
        counter.lock()?;
        let (added, step) = (
            slots::read_number(&counter) + local.written(),
            self.size_limit / TRIM_EVERY,
        );
        slots::write_number(&counter, if added < step { added } else { 0 })?;
        drop(counter);
        if added >= step {
            self.store.trim(&local.folder, self.size_limit - step)?;
        }
        Ok(())
    }
}

/// The log of the last build, and of each compile outside one since.
pub fn last_log(store: &Store) -> io::Result<PathBuf> {
    Ok(LocalCache::of_host(store)
        .map_err(io::Error::other)?
        .folder
        .join("log"))
}

fn is_depfile(path: &str, args: &[String]) -> bool {
    let name = Path::new(path).file_name();
    let mut named = args
        .windows(2)
        .filter(|it| ["-MF", "--dependency-output"].contains(&&*it[0]));
    Path::new(path).extension() == Some("d".as_ref())
        || named.any(|it| Path::new(&it[1]).file_name() == name)
}
