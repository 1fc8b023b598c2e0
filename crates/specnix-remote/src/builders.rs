//! The other machines of one run, their slots, and which of them are left alone after a failure.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use specnix_base::best_effort::logged;
use specnix_base::lock;
use specnix_compile::{Declined, Pool, WaitQueue};
use specnix_sandbox::Request;
use specnix_store::{Scratch, Store};

use super::cluster::Cluster;
use super::nix::{Batches, InputArchive, NixClient, RemoteOutput, RemoteRequest};
use super::{BuilderUsage, Machine, SendError};

/// How long a builder that failed is left alone. It doubles each time that it fails again.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_mins(16);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// With more slots than this for each of its own, this machine has enough to do feeding them.
const MOST_SLOTS_TO_RUN_HERE: usize = 50;
/// Each slot holds a few descriptors, and a process usually may hold 1,024.
const MOST_SLOTS_BY_DEFAULT: usize = 100;

/// Which steps go to the builders.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sending {
    /// Compiles, but to Nix's builders a package without CUDA or ROCm goes whole
    #[default]
    Auto,
    /// Single compiles only, which the compile cache then keeps
    Compiles,
    /// Every package whole, which only Nix's builders take
    Packages,
}

/// How builders are used.
#[derive(Debug)]
pub struct Settings<'a> {
    /// What they are sent.
    pub sending: Sending,
    /// This machine's job slots.
    pub jobs: usize,
    /// The specnix program.
    pub program: &'a Path,
    /// A folder through which several processes share the slots, as those of one build do.
    pub shared: Option<&'a Path>,
}

/// Builders that cannot be used.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BuildersError {
    /// There is no Nix to reach them with.
    #[error("builders are reached through `nix`, which cannot be run")]
    #[diagnostic(help(
        "put Nix 2.8 or later on PATH (it needs no daemon), or leave out --builders"
    ))]
    NixMissing(#[source] io::Error),
    /// None takes what is to be sent.
    #[error("a cluster runs single compiles, and no package whole")]
    #[diagnostic(help("leave out `--send packages`, or name one of Nix's builders too"))]
    NoneForPackages,
    /// There is no folder for their files.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] specnix_store::Error),
}

/// The remote builders of one run of the program.
pub struct Builders {
    pub(super) all: Vec<Builder>,
    sending: Sending,
    /// Whether this machine takes steps too while they have all their slots filled.
    pub(super) also_runs_here: bool,
    /// The compile steps that wait for a slot.
    pub(super) queue: WaitQueue,
    /// Admits steps to be packed or judged. A thousand at once would starve the connections.
    pub(super) processors: Pool,
    /// Holds the state that other processes must see.
    folder: PathBuf,
    /// That folder, if there are no others.
    own: Option<Scratch>,
    running: Mutex<Vec<u32>>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

pub(super) struct Builder {
    pub(super) machine: Machine,
    pub(super) route: Route,
    usage: Mutex<BuilderUsage>,
    /// Its time is when it failed, and its length the seconds of its pause.
    failure: PathBuf,
}

/// How a builder is reached.
pub(super) enum Route {
    Nix(Arc<NixClient>, Batches),
    Cluster(Arc<Cluster>),
}

/// A slot of one builder, given back when dropped.
pub struct BuilderSlot<'a> {
    pub(super) builders: &'a Builders,
    index: usize,
    _held: Option<File>,
}

impl Builders {
    /// `warn` is told when a builder fails, which no build does for that. Nothing is reached yet.
    pub fn new(
        machines: Vec<Machine>,
        settings: &Settings<'_>,
        store: &Store,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, BuildersError> {
        let has_nix = machines.iter().any(|it| !it.is_cluster());
        if settings.sending == Sending::Packages && !has_nix {
            return Err(BuildersError::NoneForPackages);
        }
        let nix = has_nix.then(|| NixClient::new(store, settings.program).map(Arc::new));
        let nix = nix.transpose().map_err(BuildersError::NixMissing)?;
        let own = settings.shared.is_none().then(|| store.scratch());
        let own = own.transpose()?;
        let folder = settings.shared.or(own.as_ref().map(Scratch::path));
        let folder = folder.expect("it is one or the other").to_owned();

        let builder = |(index, machine): (usize, Machine)| {
            let marks = folder.join(format!("builder-{index}"));
            Builder {
                route: match &machine.cluster {
                    Some(it) => {
                        Route::Cluster(Cluster::new(it, &machine, settings.program, &marks))
                    }
                    None => Route::Nix(nix.clone().expect("it has one"), Batches::default()),
                },
                usage: Mutex::new(BuilderUsage {
                    address: machine.address.clone(),
                    ..BuilderUsage::default()
                }),
                failure: marks.with_extension("failure"),
                machine,
            }
        };
        let slots: usize = machines.iter().map(|machine| machine.slots).sum();
        if slots > MOST_SLOTS_BY_DEFAULT && own.is_some() {
            let maximum = getrlimit(Resource::Nofile).maximum;
            let current = maximum;
            setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
        }
        Ok(Self {
            running: Mutex::new(vec![0; machines.len()]),
            all: machines.into_iter().enumerate().map(builder).collect(),
            sending: if has_nix {
                settings.sending
            } else {
                Sending::Compiles
            },
            also_runs_here: slots <= settings.jobs.saturating_mul(MOST_SLOTS_TO_RUN_HERE),
            queue: WaitQueue::default(),
            processors: Pool::new(settings.jobs, 0),
            folder,
            own,
            warn: Box::new(warn),
        })
    }

    /// What they are sent.
    pub fn sending(&self) -> Sending {
        self.sending
    }

    /// What each builder has done for this process so far.
    pub fn usage(&self) -> Vec<BuilderUsage> {
        let usage = |builder: &Builder| {
            let mut usage = lock(&builder.usage).clone();
            if let Route::Cluster(cluster) = &builder.route {
                (usage.sent_bytes, usage.received_bytes) = cluster.traffic();
            }
            usage
        };
        self.all.iter().map(usage).collect()
    }

    /// How many steps they can run at once.
    pub fn slots(&self) -> usize {
        self.all.iter().map(|it| it.machine.slots).sum()
    }

    /// Waits for a slot that takes a package, unless `stopped` or every such builder has failed.
    pub fn wait_for_slot(&self, stopped: &dyn Fn() -> bool) -> Option<BuilderSlot<'_>> {
        let is_nix = |it: &Builder| matches!(it.route, Route::Nix(..));
        while !stopped() && self.any_is_up(&is_nix) {
            if let Some(slot) = self.free_slot(&is_nix) {
                return Some(slot);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        None
    }

    pub(super) fn any_is_up(&self, fits: &dyn Fn(&Builder) -> bool) -> bool {
        self.all.iter().any(|it| fits(it) && !it.is_suspended())
    }

    /// A free slot of the builder with the least load for its speed, this step included.
    pub(super) fn free_slot(&self, fits: &dyn Fn(&Builder) -> bool) -> Option<BuilderSlot<'_>> {
        let mut running = lock(&self.running);
        let all = self.all.iter().zip(running.iter()).enumerate();
        let open = all.filter(|(_, (it, running))| {
            (**running as usize) < it.machine.slots && fits(it) && !it.is_suspended()
        });
        let load = |it: &Builder, running: u32| f64::from(running + 1) / it.machine.speed;
        let mut open: Vec<_> = open.map(|(at, (it, now))| (at, load(it, *now))).collect();
        open.sort_by(|(_, left), (_, right)| left.total_cmp(right));
        let (index, held) = open.into_iter().find_map(|(index, _)| match self.own {
            Some(_) => Some((index, None)),
            None => Some((index, Some(self.lock_slot(index)?))),
        })?;
        running[index] += 1;
        Some(BuilderSlot {
            builders: self,
            index,
            _held: held,
        })
    }

    /// Between processes, a slot is a file that the kernel unlocks if its holder is killed.
    fn lock_slot(&self, index: usize) -> Option<File> {
        let slots = self.all[index].machine.slots;
        let first = fastrand::usize(..slots);
        (first..slots).chain(0..first).find_map(|slot| {
            let file = File::create(self.folder.join(format!("slot-{index}-{slot}"))).ok()?;
            file.try_lock().ok().map(|()| file)
        })
    }
}

impl Builder {
    /// How long its last pause was, and whether that still lasts.
    fn pause(&self) -> Option<(Duration, bool)> {
        let status = self.failure.metadata().ok()?;
        let pause = Duration::from_secs(status.len());
        Some((pause, SystemTime::now() < status.modified().ok()? + pause))
    }

    fn is_suspended(&self) -> bool {
        self.pause().is_some_and(|(_, lasts)| lasts)
    }
}

impl BuilderSlot<'_> {
    /// Runs a package's request, whose files `pack` adds. `line` gets what it prints. The folders
    /// `discarded` do not come back.
    ///
    /// Gives `None` if the builder failed or the step was `stopped`. An error is this machine's.
    pub fn run(
        &self,
        (request, discarded): (Request, Vec<PathBuf>),
        pack: &dyn Fn(&mut InputArchive) -> io::Result<()>,
        line: &dyn Fn(&str),
        stopped: &dyn Fn() -> bool,
    ) -> io::Result<Option<RemoteOutput>> {
        let Builder { machine, route, .. } = self.builder();
        let Route::Nix(nix, _) = route else {
            unreachable!("only these give a package a slot");
        };
        let mut archive = nix.archive()?;
        pack(&mut archive)?;
        let request = RemoteRequest::Package { request, discarded };
        match nix.send(machine, request, archive, line, stopped) {
            Ok(output) => {
                self.count(|usage| usage.packages += 1);
                Ok(Some(output))
            }
            Err(SendError::Here(Declined::Stopped)) => Ok(None),
            Err(SendError::Here(error)) => Err(io::Error::other(error)),
            Err(SendError::Lost(why) | SendError::Down(why)) => {
                self.count(|usage| usage.lost += 1);
                self.suspend(&why);
                Ok(None)
            }
        }
    }

    /// The builder's URL.
    pub fn address(&self) -> &str {
        &self.builder().machine.address
    }

    pub(super) fn builder(&self) -> &Builder {
        &self.builders.all[self.index]
    }

    pub(super) fn count(&self, note: impl FnOnce(&mut BuilderUsage)) {
        note(&mut lock(&self.builder().usage));
    }

    pub(super) fn suspend(&self, why: &str) {
        let (builder, _alone) = (self.builder(), lock(&self.builders.running));
        let pause = match builder.pause() {
            None => {
                let address = self.address();
                let text =
                    format!("the builder {address} failed, so its steps run elsewhere:\n  {why}");
                (self.builders.warn)(&text);
                FIRST_PAUSE
            }
            // Its other running steps fail together with the first.
            Some((_, true)) => return,
            Some((pause, false)) => (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE),
        };
        logged(File::create(&builder.failure).and_then(|it| it.set_len(pause.as_secs())));
    }
}

impl Drop for BuilderSlot<'_> {
    fn drop(&mut self) {
        lock(&self.builders.running)[self.index] -= 1;
        self.builders.queue.wake_first();
    }
}
