//! Answers the compilers of one package step for as long as it runs.

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use specnix_cache::Caches;
use specnix_sandbox::Mount;
use specnix_store::Store;

use super::action_cache::{ActionCache, LocalCache, ResultStore};
use super::cached_runner::CachedRunner;
use super::driver::Purpose;
use super::files::{RootFiles, Workspace};
use super::protocol::{Call, Reply};
use super::runner::SandboxRunner;
use super::schedule::{Scheduler, UnitSchedule};
use super::shipping::Guesser;
use super::unit::Unit;
use super::{
    Client, Compiles, Declined, Miss, Pool, PushListener, RanOn, RemoteRunner, Sampler, Snapshot,
    Tally, by_descriptor, history, link_size, lock, logged,
};

/// Further callers wait to be accepted, so that an unbounded `make -j` cannot use up our threads
/// and descriptors.
const MOST_CALLERS: usize = 256;

/// How the compiles of one build are to run.
pub struct ServiceSettings {
    /// This machine's job slots. Commands that run whole take them too.
    pub jobs: usize,
    /// How many actions can run at once, here or elsewhere.
    pub slots: usize,
    /// Whether commands are split and cached. If not, each runs whole, though still in its turn.
    pub splits: bool,
    /// The other machines.
    pub remote: Option<Arc<dyn RemoteRunner>>,
}

/// What the package steps of one build share.
pub struct Service {
    store: Store,
    settings: ServiceSettings,
    runner: SandboxRunner,
    client: Client,
    results: ResultStore,
    scheduler: Scheduler,
}

/// A package step that is about to run.
#[derive(Debug)]
pub struct PackageStep<'a> {
    /// Its key and names.
    pub compiles: Compiles,
    /// The layers of its root, the topmost first.
    pub layers: &'a [PathBuf],
    /// All else that it can see.
    pub mounts: &'a [Mount],
    /// A folder that does not exist yet, and that it cannot reach.
    pub folder: &'a Path,
    /// Is shown each unit, in an audit by sample.
    pub sampler: Option<&'a Sampler>,
}

/// The engine's side of one package step.
pub struct Server<'a> {
    service: &'a Service,
    root: RootFiles,
    workspace: Workspace,
    guesser: Guesser,
    cache: ActionCache<'a>,
    mounts: Vec<Mount>,
    listener: UnixListener,
    sampler: Option<&'a Sampler>,
    tally: Mutex<Tally>,
    ran_on: Mutex<RanOn>,
    report: Mutex<fs_err::File>,
    progress: &'a (dyn Fn(&Tally) + Sync),
}

impl Service {
    /// Results are also taken from `caches`.
    pub fn new(
        store: &Store,
        client: Client,
        settings: ServiceSettings,
        caches: &Caches,
        listener: Option<PushListener>,
    ) -> Result<Self, specnix_store::Error> {
        Ok(Self {
            store: store.clone(),
            runner: SandboxRunner {
                pool: Pool::of_this_machine(settings.jobs),
                dry_runs: (settings.remote.as_ref()).map(|_| Pool::new(settings.jobs, 0)),
            },
            settings,
            client,
            results: ResultStore::new(LocalCache::open(store)?, caches, listener),
            scheduler: Scheduler::default(),
        })
    }
}

impl<'a> Server<'a> {
    /// Opens the socket. `progress` is told of each unit that ends.
    pub fn open(
        service: &'a Service,
        step: PackageStep<'a>,
        progress: &'a (dyn Fn(&Tally) + Sync),
    ) -> io::Result<Self> {
        fs_err::create_dir(step.folder)?;
        // A socket's path may have only 107 bytes.
        let folder = fs_err::File::open(step.folder)?;
        let listener = UnixListener::bind(by_descriptor(&folder).join("socket"))?;
        let local = &service.results.local;
        let report = local.report_of(&step.compiles.name);
        fs_err::create_dir_all(report.parent().unwrap_or(&report))?;
        let root = RootFiles::new(step.layers, local)?;
        Ok(Self {
            service,
            guesser: Guesser::new(local, root.identity),
            root,
            ran_on: Mutex::default(),
            workspace: Workspace::open(step.mounts)?,
            mounts: service.client.install(step.folder)?,
            listener,
            sampler: step.sampler,
            tally: Mutex::new(Tally::new(local.note(&step.compiles.name))),
            cache: ActionCache::open(&service.results, step.compiles)?,
            report: Mutex::new(fs_err::File::create(report)?),
            progress,
        })
    }

    /// What the step's sandbox needs in order to call.
    pub fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    /// Serves while `step` runs, which must leave no process of the sandbox behind.
    pub fn serve<T>(&self, step: impl FnOnce() -> T) -> T {
        /// Ends the accepting even if the step panics.
        struct Closer<'a>(&'a UnixListener);
        impl Drop for Closer<'_> {
            fn drop(&mut self) {
                let closed = rustix::net::shutdown(self.0, rustix::net::Shutdown::Both);
                logged(closed);
            }
        }

        let callers = Pool::new(MOST_CALLERS.max(2 * self.service.settings.slots), 0);
        let span = &tracing::Span::current();
        thread::scope(|scope| {
            scope.spawn(|| {
                // If accepting fails, later callers are refused, and say so.
                let _closer = Closer(&self.listener);
                while let Some(slot) = callers.take((0, 0), 0, || false)
                    && let Ok((client, _)) = self.listener.accept()
                {
                    scope.spawn(move || {
                        // A caller that is killed or talks nonsense is simply hung up on.
                        logged(span.in_scope(|| self.answer(&client)));
                        drop(slot);
                    });
                }
            });
            let _closer = Closer(&self.listener);
            step()
        })
    }

    /// Takes a line of the step's log, which may tell how far it has come.
    pub fn read_line(&self, line: &str) {
        lock(&self.tally).read_line(line);
    }

    /// The counts of a step that has succeeded. They are remembered for the next estimate.
    pub fn finish(self) -> io::Result<Tally> {
        let mut tally = lock(&self.tally).clone();
        tally.vouchers.clone_from(&lock(&self.cache.fetched).1);
        tally.ran_on = std::mem::take(&mut lock(&self.ran_on));
        if tally.done() > 0 {
            (self.cache.local()).add_note(&self.cache.compiles.name, &tally.done())?;
        }
        Ok(tally)
    }

    fn answer(&self, client: &UnixStream) -> io::Result<()> {
        let call = Call::receive(client)?;
        let began = Instant::now();
        let has_gone = || {
            let mut client = [PollFd::new(client, PollFlags::RDHUP)];
            poll(&mut client, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
        };
        let schedule = self.service.scheduler.add_unit(&has_gone);
        let snapshot = Snapshot::new(&self.root, &self.workspace, &call.env, &self.service.store);
        let unit = Unit::read(&call, &snapshot);
        let _span = tracing::debug_span!("compile", unit = unit.name()).entered();
        let mut whole = Reply {
            run_whole: true,
            ..Reply::default()
        };
        let declined = match unit.command.purpose {
            Purpose::Probe | Purpose::Filter => return whole.send(client),
            Purpose::Link => {
                let warning = link_size::warning(&unit, &self.workspace);
                whole.stderr = warning.unwrap_or_default().into_bytes();
                None
            }
            Purpose::Compile | Purpose::Uncacheable(_) => {
                match self.compile(&unit, &snapshot, &schedule, began) {
                    Ok(reply) => return reply.send(client),
                    Err(why) => Some(why),
                }
            }
        };
        drop(snapshot);

        let memory = schedule.memory_when_whole(declined.as_ref());
        let slot = self
            .service
            .runner
            .pool
            .take(schedule.rank(0), memory, has_gone);
        let Some(_slot) = slot.filter(|_| !has_gone()) else {
            return Ok(());
        };
        if let Some(why) = declined {
            tracing::debug!(%why, "runs whole");
            if why.is_trouble() {
                let alone = matches!(why, Declined::OutOfMemory { .. });
                let how = if alone { "whole and alone" } else { "whole" };
                let why = specnix_base::with_causes(&why);
                writeln!(
                    whole.stderr,
                    "specnix: {why}; compiling {} {how}",
                    unit.name()
                )?;
            }
            self.add_to_report(&Miss::whole(unit.name(), why.to_string()));
            self.update(&schedule, |tally| {
                tally.count_whole(unit.command.has_device_code, began);
            });
        }
        whole.send(client)?;
        io::copy(&mut { client }, &mut io::sink()).map(drop)
    }

    fn compile(
        &self,
        unit: &Unit<'_>,
        snapshot: &Snapshot<'_>,
        schedule: &UnitSchedule<'_>,
        began: Instant,
    ) -> Result<Reply, Declined> {
        let (cache, settings) = (&self.cache, &self.service.settings);
        unit.check_options()?;
        if !settings.splits {
            return Err(Declined::TurnedOff);
        }
        let runner = CachedRunner {
            cache,
            runner: &self.service.runner,
            remote: settings.remote.as_deref(),
            guesser: &self.guesser,
            snapshot,
            schedule,
            needs_arch_list: false.into(),
        };
        let (compiled, miss) = history::compile(unit, &runner)?;
        if let Some(sampler) = self.sampler {
            sampler.see(&cache.compiles.name, unit, &runner, &compiled);
        }
        if let Some(miss) = &miss {
            self.add_to_report(miss);
        }
        for (url, label) in compiled.ran_on {
            let mut ran_on = lock(&self.ran_on);
            let units = ran_on.entry(url).or_default();
            units.entry(unit.name().into()).or_default().insert(label);
        }
        self.update(schedule, |tally| {
            tally.count(compiled.ran, &compiled.arches, began);
        });
        Ok(compiled.reply)
    }

    fn update(&self, schedule: &UnitSchedule<'_>, change: impl FnOnce(&mut Tally)) {
        let (mut tally, usage) = (lock(&self.tally), *lock(&schedule.usage));
        change(&mut tally);
        tally.cpu += usage.cpu;
        tally.peak_memory = usage.peak_memory.max(tally.peak_memory);
        tally.fetched = lock(&self.cache.fetched).0;
        (self.progress)(&tally);
    }

    fn add_to_report(&self, miss: &Miss) {
        let line = serde_json::to_string(miss).expect("a miss is plain text") + "\n";
        // A full disk is named by the compile that meets it. It must not cost the client its reply.
        logged(lock(&self.report).write_all(line.as_bytes()));
    }
}
