//! Decides where a compile step runs, and what is done when it does not come back right.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use specnix_compile::shipping::{Parcel, Report, Verdict, decode};
use specnix_compile::{
    Action, Compiler, Declined, Execution, Job, Kind, RemoteRunner, RemoteWait, Runner, Stage,
    WaitQueue, Waiter,
};

use super::builders::{Builder, Route};
use super::{BuilderSlot, Builders, SendError};

/// After so many tries that were lost, a step runs here.
const MOST_LOSSES: u32 = 3;
/// The same for wrong guesses at its files. Each [`DEAR_GUESS`] of its time counts as another.
const MOST_WRONG_GUESSES: u64 = 24;
const DEAR_GUESS: Duration = Duration::from_secs(2);

/// Where a step has found a slot.
enum Turn<'a> {
    There(BuilderSlot<'a>),
    /// It has run by now.
    Here(Box<Execution>),
}

/// A step in the queue for a builder's slot.
struct Wait<'a, 'f> {
    builders: &'a Builders,
    fits: &'f dyn Fn(&Builder) -> bool,
    place: RefCell<Option<Waiter<'a>>>,
    found: OnceCell<BuilderSlot<'a>>,
}

impl RemoteWait for Wait<'_, '_> {
    fn is_over(&self) -> bool {
        let is_first = self.place.borrow().as_ref().is_some_and(Waiter::is_first);
        if is_first && let Some(slot) = self.builders.free_slot(self.fits) {
            self.found.get_or_init(|| slot);
            self.give_up();
        }
        self.found.get().is_some()
    }

    fn give_up(&self) {
        self.place.take();
    }
}

impl Builder {
    fn takes(&self, action: &Action) -> bool {
        match (&self.route, action.kind) {
            // Other drivers search the whole machine.
            (Route::Cluster(_), Kind::DryRun) => {
                action.compiler == Compiler::Nvcc && !action.is_on_host()
            }
            (Route::Cluster(_), Kind::Step(_)) => true,
            // There and back through Nix takes longer than a dry run, a preprocessor or a linker.
            (Route::Nix(..), Kind::DryRun | Kind::Step(Stage::Preprocess)) | (_, Kind::Command) => {
                false
            }
            (Route::Nix(..), Kind::Step(_)) => {
                action.compiler != Compiler::Clang || action.args[1] == "-cc1"
            }
        }
    }
}

impl RemoteRunner for Builders {
    fn run(&self, job: &Job<'_>, here: &dyn Runner) -> Result<Execution, Declined> {
        let is_taken = self.all.iter().any(|it| it.takes(job.action));
        let (mut losses, mut wrong_guesses) = (0, 0);
        while is_taken && losses < MOST_LOSSES && wrong_guesses < MOST_WRONG_GUESSES {
            let slot = match self.wait(job, here)? {
                Turn::There(slot) => slot,
                Turn::Here(execution) => return Ok(*execution),
            };
            match slot.attempt(job) {
                Ok((Verdict::Done(execution), cpu)) => {
                    slot.count(|usage| {
                        usage.compiles += 1;
                        usage.cpu_milliseconds += u64::try_from(cpu.as_millis()).unwrap_or(0);
                    });
                    return Ok(*execution);
                }
                Ok((Verdict::Lacked, cpu)) => {
                    slot.count(|usage| usage.redone += 1);
                    wrong_guesses += 1 + cpu.as_secs() / DEAR_GUESS.as_secs();
                    continue;
                }
                Ok((Verdict::Unusual, _)) => break,
                Ok((Verdict::Starved, _)) => {}
                Err(SendError::Here(why)) => return Err(why),
                Err(SendError::Lost(why)) if losses + 1 < MOST_LOSSES => {
                    tracing::debug!(why, "a step was lost");
                }
                Err(SendError::Lost(why) | SendError::Down(why)) => slot.suspend(&why),
            }
            slot.count(|usage| usage.lost += 1);
            losses += 1;
        }
        let execution = here.run(job, None)?;
        if wrong_guesses > 0 {
            job.learn_from(&execution)?;
        }
        Ok(execution)
    }
}

impl Builders {
    /// Takes a builder's slot if one is free, and else the first to come free, there or here.
    fn wait(&self, job: &Job<'_>, here: &dyn Runner) -> Result<Turn<'_>, Declined> {
        let fits = |it: &Builder| it.takes(job.action);
        let wait = Wait {
            builders: self,
            fits: &fits,
            place: RefCell::new(Some(self.queue.join(job.rank))),
            found: OnceCell::new(),
        };
        while !wait.is_over() {
            if (job.is_stopped)() {
                return Err(Declined::Stopped);
            } else if self.also_runs_here || !self.any_is_up(&fits) {
                match here.run(job, Some(&wait)) {
                    Err(Declined::Stopped) if wait.found.get().is_some() => {}
                    ran => return Ok(Turn::Here(ran?.into())),
                }
            } else {
                WaitQueue::wait();
            }
        }
        Ok(Turn::There(wait.found.into_inner().expect("it is over")))
    }
}

impl BuilderSlot<'_> {
    /// Also gives the processor time that the step took there.
    fn attempt(&self, job: &Job<'_>) -> Result<(Verdict, Duration), SendError> {
        let (builder, processors) = (self.builder(), &self.builders.processors);
        let take_processor =
            || (processors.take(job.rank, 0, job.is_stopped)).ok_or(Declined::Stopped);
        job.wait_for_first_guess();
        let processor = take_processor()?;
        let (mut parcel, report);
        match &builder.route {
            Route::Cluster(cluster) => {
                parcel = Parcel::of(job, Some(cluster.storage()))?;
                report = cluster.run(job, &mut parcel, processor)?;
            }
            Route::Nix(nix, batches) => {
                parcel = Parcel::of(job, None)?;
                drop(processor);
                report = batches.run(nix, &builder.machine, job, &parcel)?;
            }
        }
        let _processor = take_processor()?;
        let unread = |error| SendError::Lost(format!("its report cannot be read: {error}"));
        let report: Report = decode(&report).map_err(unread)?;
        let cpu = report.finished.usage.cpu;
        match parcel.judge(report, self.address())? {
            Some(verdict) => Ok((verdict, cpu)),
            None => Err(SendError::Lost("it answered for another step".into())),
        }
    }
}
