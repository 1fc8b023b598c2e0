//! Answers the compilers of one package step for as long as it runs.

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;
use std::{fmt, thread};

use super::history::Miss;
use super::pool::Pool;
use super::share::Share;
use super::unit::Unit;
use super::workspace::Workspace;
use super::{Call, Declined, Reply, Service, Tally, by_descriptor, lock};
use crate::digest::Digest;
use crate::gpu::compile::{Command, Purpose};
use crate::sandbox::Mount;

/// Further callers wait to be accepted, so that an unbounded `make -j` cannot use up our threads
/// and descriptors.
const MOST_CALLERS: usize = 256;

/// A package step that is about to run.
#[derive(Debug, Clone, Copy)]
pub(in crate::build) struct Guest<'a> {
    /// Its name.
    pub(in crate::build) name: &'a str,
    /// The key of its root, which stands for the content of every layer.
    pub(in crate::build) root_key: Digest,
    /// Those layers, the topmost first.
    pub(in crate::build) layers: &'a [PathBuf],
    /// All else that it can see.
    pub(in crate::build) mounts: &'a [Mount],
    /// A folder that does not exist yet, and that it cannot reach.
    pub(in crate::build) folder: &'a Path,
    /// Is shown each unit, in an audit by sample.
    pub(in crate::build) sampler: Option<&'a super::Sampler>,
}

/// The engine's side of one package step.
pub(in crate::build) struct Session<'a> {
    pub(super) service: &'a Service,
    pub(super) root_key: Digest,
    pub(super) layers: Vec<PathBuf>,
    pub(super) workspace: Workspace,
    pub(super) share: Share,
    name: &'a str,
    mounts: Vec<Mount>,
    listener: UnixListener,
    sampler: Option<&'a super::Sampler>,
    pub(super) tally: Mutex<Tally>,
    report: Mutex<fs_err::File>,
    progress: &'a (dyn Fn(&Tally) + Sync),
}

impl fmt::Debug for Session<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({})", self.name)
    }
}

impl<'a> Session<'a> {
    /// Opens the socket. `progress` is told of each unit that ends.
    pub(in crate::build) fn open(
        service: &'a Service,
        guest: Guest<'a>,
        progress: &'a (dyn Fn(&Tally) + Sync),
    ) -> io::Result<Self> {
        fs_err::create_dir(guest.folder)?;
        // A socket's path may have only 107 bytes.
        let folder = fs_err::File::open(guest.folder)?;
        let listener = UnixListener::bind(by_descriptor(&folder).join("socket"))?;
        let report = service.cache.report_of(guest.name);
        fs_err::create_dir_all(report.parent().unwrap_or(&report))?;
        Ok(Self {
            service,
            root_key: guest.root_key,
            layers: guest.layers.to_vec(),
            workspace: Workspace::open(guest.mounts)?,
            share: Share::open(service, guest.root_key, guest.name)?,
            name: guest.name,
            mounts: service.client.install(guest.folder)?,
            listener,
            sampler: guest.sampler,
            tally: Mutex::new(Tally::new(service.cache.note(&guest.name))),
            report: Mutex::new(fs_err::File::create(report)?),
            progress,
        })
    }

    /// What the step's sandbox needs in order to call.
    pub(in crate::build) fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    /// Serves while `step` runs, which must leave no process of the sandbox behind.
    pub(in crate::build) fn serve<T>(&self, step: impl FnOnce() -> T) -> T {
        /// Ends the accepting even if the step panics.
        struct Closer<'a>(&'a UnixListener);
        impl Drop for Closer<'_> {
            fn drop(&mut self) {
                rustix::net::shutdown(self.0, rustix::net::Shutdown::Both).ok();
            }
        }

        let callers = Pool::new(MOST_CALLERS.max(2 * self.service.jobs), 0);
        thread::scope(|scope| {
            scope.spawn(|| {
                // If accepting fails, later callers are refused, and say so.
                let _closer = Closer(&self.listener);
                while let Some(seat) = callers.take((0, 0), 0, || false)
                    && let Ok((client, _)) = self.listener.accept()
                {
                    // A caller that is killed or talks nonsense is simply hung up on.
                    scope.spawn(move || drop((self.answer(&client), seat)));
                }
            });
            let _closer = Closer(&self.listener);
            step()
        })
    }

    /// Takes a line of the step's log, which may tell how far it has come.
    pub(in crate::build) fn read_line(&self, line: &str) {
        lock(&self.tally).read_line(line);
    }

    /// The counts of a step that has succeeded. They are remembered for the next estimate.
    pub(in crate::build) fn finish(self) -> io::Result<Tally> {
        let mut tally = lock(&self.tally).clone();
        tally.vouchers = self.share.vouchers();
        if tally.done() > 0 {
            self.service.cache.add_note(&self.name, &tally.done())?;
        }
        Ok(tally)
    }

    fn answer(&self, client: &UnixStream) -> io::Result<()> {
        let call = Call::receive(client)?;
        let began = Instant::now();
        let unit = Unit::new(self, &call, client);
        let (command, unread) = match unit.command() {
            Ok(command) => (command, None),
            Err(why) => (
                Command::read(call.compiler, &call.args, &call.cwd),
                Some(why),
            ),
        };
        let mut whole = Reply {
            run_whole: true,
            ..Reply::default()
        };
        let source = command.source.as_ref().or(command.output.as_ref());
        let source = source.cloned().unwrap_or_default();
        let declined = match (&command.purpose, unread) {
            (Purpose::Probe | Purpose::Filter, _) => return whole.send(client),
            (Purpose::Link, _) => {
                whole.stderr = unit.link_warning(&command).unwrap_or_default().into_bytes();
                None
            }
            (_, Some(why)) => Some(why),
            (Purpose::Uncacheable(why), _) => Some(Declined::Command(why.clone())),
            (Purpose::Compile, None) => match self.compile(&unit, &command, &source, began) {
                Ok(reply) => return reply.send(client),
                Err(why) => Some(why),
            },
        };
        let alone = matches!(declined, Some(Declined::OutOfMemory { .. }));
        let Some(_slot) = unit
            .take_slot_for_whole(alone)
            .filter(|_| !unit.caller_has_gone())
        else {
            return Ok(());
        };
        if let Some(why) = declined {
            if why.is_trouble() {
                let how = if alone { "whole and alone" } else { "whole" };
                let causes = std::iter::successors(std::error::Error::source(&why), |e| e.source());
                let why = causes.fold(why.to_string(), |text, cause| format!("{text}: {cause}"));
                writeln!(whole.stderr, "specnix: {why}; compiling {source} {how}")?;
            }
            self.add_to_report(&Miss {
                unit: source,
                whole: true,
                arches: Vec::new(),
                reasons: vec![why.to_string()],
            });
            self.update(|tally| tally.count_whole(command.has_device_code, began));
        }
        drop(unit);
        whole.send(client)?;
        io::copy(&mut { client }, &mut io::sink()).map(drop)
    }

    fn compile(
        &self,
        unit: &Unit<'_>,
        command: &Command,
        source: &str,
        began: Instant,
    ) -> Result<Reply, Declined> {
        let cache = &self.service.cache;
        let about = (&unit.call.cwd, source, &command.output);
        *lock(&unit.history) = cache.note(&about).unwrap_or_default();
        let compiled = unit.compile(command)?;
        if let Some(sampler) = self.sampler {
            sampler.see(self.name, unit, command, &compiled);
        }
        if compiled.ran {
            let arches = compiled.arches.iter().filter(|(_, ran)| *ran);
            self.add_to_report(&Miss {
                unit: source.to_owned(),
                whole: false,
                arches: arches.map(|(arch, _)| arch.clone()).collect(),
                reasons: unit.explain(&compiled)?,
            });
            cache.add_note(&about, &*lock(&unit.history))?;
        }
        self.update(|tally| tally.count(compiled.ran, &compiled.arches, began));
        Ok(compiled.reply)
    }

    fn update(&self, change: impl FnOnce(&mut Tally)) {
        let mut tally = lock(&self.tally);
        change(&mut tally);
        tally.fetched = self.share.fetched();
        (self.progress)(&tally);
    }

    fn add_to_report(&self, miss: &Miss) {
        let line = serde_json::to_string(miss).expect("a miss is plain text") + "\n";
        // A full disk is named by the compile that meets it. It must not cost the client its reply.
        lock(&self.report).write_all(line.as_bytes()).ok();
    }
}
