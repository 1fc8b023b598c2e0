//! Runs steps on Nix's remote builders.
//!
//! A step's sandbox request and its files become an archive, and that the input of a derivation
//! whose program is specnix itself. A local `nix` ships it, and at the other end the `agent` runs
//! it in the same sandbox as here. So a builder needs only Nix, and gives the same bytes.
//! Which steps go there is left to `specnix-build`. docs/builders.md has the rules.

mod agent;
mod machines;
mod nix;
mod request;
mod runner;

use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fmt, io};

pub use agent::{AGENT_COMMAND, AgentError, LOG, run_agent};
pub use machines::{Machine, MachinesError};
use nix::{NixClient, SendError};
pub use nix::{NixMissing, RemoteOutput};
pub use request::{InputArchive, RemoteRequest};
pub use runner::NixRunner;
use serde::Serialize;
use specnix_store::Store;

/// How long a builder that failed is left alone. It doubles each time that it fails again.
const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_mins(16);
/// How often a waiter asks whether it is still wanted.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Which steps go to the builders.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sending {
    /// The compiles of a package that is built with CUDA or ROCm, and other packages whole
    #[default]
    Auto,
    /// Single compiles only, which the compile cache then keeps
    Compiles,
    /// Every package whole
    Packages,
}

/// What one builder has done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct BuilderUsage {
    /// Its address.
    pub address: String,
    /// The package steps that it ran.
    pub packages: usize,
    /// The compile steps that it ran.
    pub compiles: usize,
    /// The compile steps that ran again here, because they looked for a file that was not sent.
    pub redone: usize,
    /// The steps that ran again elsewhere, because it failed.
    pub lost: usize,
}

/// The remote builders of one run of the program, and their slots.
pub struct Builders {
    machines: Vec<Machine>,
    /// What they are sent.
    pub sending: Sending,
    nix: NixClient,
    loads: Mutex<Vec<Load>>,
    freed: Condvar,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

#[derive(Debug, Default)]
struct Load {
    running: u32,
    /// Since when it has been left alone, and for how long.
    rest: Option<(Instant, Duration)>,
    usage: BuilderUsage,
}

/// A slot of one builder, given back when dropped.
#[derive(Debug)]
pub struct BuilderSlot<'a> {
    builders: &'a Builders,
    index: usize,
}

impl Builders {
    /// `program` is specnix. `warn` is told when a builder fails, which no build does for that.
    pub fn new(
        machines: Vec<Machine>,
        sending: Sending,
        store: &Store,
        program: &Path,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, NixMissing> {
        let load = |machine: &Machine| {
            let mut load = Load::default();
            load.usage.address.clone_from(&machine.address);
            load
        };
        Ok(Self {
            nix: NixClient::new(store, program)?,
            loads: Mutex::new(machines.iter().map(load).collect()),
            machines,
            sending,
            freed: Condvar::new(),
            warn: Box::new(warn),
        })
    }

    /// What each builder has done so far.
    pub fn usage(&self) -> Vec<BuilderUsage> {
        self.loads().iter().map(|it| it.usage.clone()).collect()
    }

    /// How many steps they can run at once.
    pub fn slots(&self) -> usize {
        self.machines.iter().map(|machine| machine.slots).sum()
    }

    /// A free slot of the builder with the least load for its speed, this step included.
    fn free_slot(&self) -> Option<BuilderSlot<'_>> {
        self.choose(&mut self.loads())
    }

    /// Waits for a slot, unless `stopped` or every builder has failed.
    pub fn wait_for_slot(&self, stopped: &dyn Fn() -> bool) -> Option<BuilderSlot<'_>> {
        let mut loads = self.loads();
        while !stopped() && !loads.iter().all(Load::is_resting) {
            if let Some(remote) = self.choose(&mut loads) {
                return Some(remote);
            }
            (loads, _) = (self.freed.wait_timeout(loads, POLL_INTERVAL)).expect("no holder panics");
        }
        None
    }

    fn choose(&self, loads: &mut [Load]) -> Option<BuilderSlot<'_>> {
        let all = loads.iter().zip(&self.machines).enumerate();
        let open = all.filter(|(_, (load, machine))| {
            !load.is_resting() && (load.running as usize) < machine.slots
        });
        let weighed = open.map(|(at, (load, it))| (at, f64::from(load.running + 1) / it.speed));
        let (index, _) = weighed.min_by(|(_, left), (_, right)| left.total_cmp(right))?;
        loads[index].running += 1;
        Some(BuilderSlot {
            builders: self,
            index,
        })
    }

    fn loads(&self) -> MutexGuard<'_, Vec<Load>> {
        self.loads.lock().expect("no holder panics")
    }
}

impl fmt::Debug for Builders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.machines).finish()
    }
}

impl Load {
    fn is_resting(&self) -> bool {
        self.rest
            .is_some_and(|(since, rest)| since.elapsed() < rest)
    }
}

impl BuilderSlot<'_> {
    /// Runs a request, whose files `pack` adds. `line` gets what a package step prints.
    ///
    /// Gives `None` if the builder failed or the step was `stopped`. An error is this machine's.
    pub fn run(
        &self,
        order: RemoteRequest,
        pack: &mut dyn FnMut(&mut InputArchive) -> io::Result<()>,
        line: &dyn Fn(&str),
        stopped: &dyn Fn() -> bool,
    ) -> io::Result<Option<RemoteOutput>> {
        let Builders { nix, machines, .. } = self.builders;
        match nix.send(&machines[self.index], order, pack, line, stopped) {
            Ok(output) => Ok(Some(output)),
            Err(SendError::Here(error)) => Err(error),
            Err(SendError::Stopped) => Ok(None),
            Err(SendError::There(why)) => {
                self.give_rest(&why);
                Ok(None)
            }
        }
    }

    /// Notes what became of a step.
    pub fn count(&self, note: impl FnOnce(&mut BuilderUsage)) {
        note(&mut self.builders.loads()[self.index].usage);
    }

    fn give_rest(&self, why: &str) {
        let mut loads = self.builders.loads();
        let load = &mut loads[self.index];
        load.usage.lost += 1;
        match load.rest {
            None => {
                let address = &load.usage.address;
                let text =
                    format!("the builder {address} failed, so its steps run elsewhere:\n  {why}");
                (self.builders.warn)(&text);
                load.rest = Some((Instant::now(), FIRST_REST));
            }
            // Its other running steps fail together with the first.
            Some(_) if load.is_resting() => {}
            Some((_, rest)) => load.rest = Some((Instant::now(), LONGEST_REST.min(2 * rest))),
        }
    }
}

impl Drop for BuilderSlot<'_> {
    fn drop(&mut self) {
        self.builders.loads()[self.index].running -= 1;
        self.builders.freed.notify_all();
    }
}
