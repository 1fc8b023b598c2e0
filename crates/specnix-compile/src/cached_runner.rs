//! Finds an action's result, or has it run and keeps what it leaves.

use std::sync::atomic::{AtomicBool, Ordering};

use specnix_sandbox::{Exit, Finished};

use super::action::TRAP;
use super::action_cache::{ActionCache, ActionResult, Completed, Cost, Temporary};
use super::files::{FOLDER_VARIABLE, names_folder};
use super::schedule::UnitSchedule;
use super::shipping::Guesser;
use super::temporary::Input;
use super::unit::DATE_VARIABLE;
use super::{
    Action, Compiler, Declined, Execution, Job, Kind, RemoteRunner, Runner, Snapshot, mentions,
};

/// How often an action's inputs are made again, if a cluster's storage loses them.
const MOST_LOSSES: usize = 3;

/// Gives an action's inputs. If told that one was lost, it makes sure of each.
pub(super) type Supply<'a> = &'a dyn Fn(bool) -> Result<Vec<Input>, Declined>;
pub(super) const NO_INPUTS: Supply<'static> = &|_| Ok(Vec::new());

/// A runner behind the cache, for the actions of one unit.
pub(super) struct CachedRunner<'a> {
    pub(super) cache: &'a ActionCache<'a>,
    pub(super) runner: &'a dyn Runner,
    pub(super) remote: Option<&'a dyn RemoteRunner>,
    pub(super) guesser: &'a Guesser,
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) schedule: &'a UnitSchedule<'a>,
    /// Whether one of the unit's texts has turned out to use `__CUDA_ARCH_LIST__`.
    pub(super) needs_arch_list: AtomicBool,
}

impl CachedRunner<'_> {
    /// Returns the form of the action that gave the result, too.
    pub(super) fn find_or_run(
        &self,
        action: Action,
        supply: Supply<'_>,
    ) -> Result<(Action, Completed), Declined> {
        let general = action.without_arch_list();
        let _claim = self.cache.claim(general.as_ref().unwrap_or(&action).key());
        let find = |action: &Action| self.cache.find(action, self.snapshot);
        let mut is_hopeless = false;
        if let Some(general) = &general
            && let Some(found) = find(general)
        {
            if !found.result.needs_arch_list {
                return Ok((general.clone(), found));
            }
            is_hopeless = true;
        }
        // What one arch's text needs, the others' almost surely need too.
        is_hopeless |= self
            .needs_arch_list
            .fetch_or(is_hopeless, Ordering::Relaxed);
        if let Some(found) = find(&action) {
            return Ok((action, found));
        }
        if let Some(general) = general.filter(|_| !is_hopeless) {
            let tried = self.run(&general, supply)?;
            if !tried.result.needs_arch_list {
                return Ok((general, tried));
            }
            self.needs_arch_list.store(true, Ordering::Relaxed);
        }
        let completed = self.run(&action, supply)?;
        Ok((action, completed))
    }

    /// Runs an action, and keeps what it gave unless it failed.
    pub(super) fn run(&self, action: &Action, supply: Supply<'_>) -> Result<Completed, Declined> {
        let Execution {
            finished,
            mut lookups,
            reply,
            temporaries: outputs,
            builder,
        } = self.run_uncached(action, supply)?;
        if lookups.clock {
            self.check_date(action)?;
            lookups
                .variables
                .extend([DATE_VARIABLE, "TZ"].map(Into::into));
            // clang's `__TIMESTAMP__` is the date too, where gcc's is the time of the file.
            lookups.clock = action.compiler != Compiler::Clang;
        }
        let (host, local) = (self.snapshot.host(), self.cache.local());
        let names_checkout = |text| host.is_some_and(|it| names_folder(text, it.checkout()));
        let mut is_bound = reply.texts().any(names_checkout);
        // Any other failure was an error.
        let mut needs_arch_list = !finished.exit.success();
        let (mut entered, mut temporaries, mut made) = (Vec::new(), Vec::new(), Vec::new());
        for (output, file) in outputs {
            is_bound |= output.names_checkout;
            needs_arch_list |= output.shows_trap && action.lacks_arch_list();
            if let Some(bytes) = &output.bytes {
                local.add_hashed(&output.digest, bytes)?;
            }
            entered = output.entered;
            temporaries.push(Temporary {
                digest: output.digest,
                has_stand_ins: output.has_stand_ins,
            });
            made.push(file);
        }
        (lookups.variables).extend(is_bound.then(|| FOLDER_VARIABLE.into()));
        let reads = self.cache.reads(lookups, self.snapshot)?;
        let cpu = finished.usage.cpu.as_millis();
        let result = ActionResult {
            needs_arch_list,
            temporaries,
            entered: local.add_blob(&entered)?,
            cost: Cost(host.map_or(0, |_| cpu.try_into().unwrap_or(u64::MAX))),
            ran_on: Vec::from_iter(builder.map(|it| (it, action.label.clone()))),
            ..ActionResult::new(local, &reads, &reply)?
        };
        self.cache.keep(action, &result)?;
        Ok(Completed {
            result,
            reads,
            reply,
            entered,
            made: Some(made),
            is_fetched: false,
        })
    }

    /// It is an error if the action fails, unless for want of the arch list.
    pub(super) fn run_uncached(
        &self,
        action: &Action,
        supply: Supply<'_>,
    ) -> Result<Execution, Declined> {
        let _span = tracing::debug_span!("action", label = action.label).entered();
        let mut losses = 0;
        let mut execution = loop {
            let job = Job {
                action,
                rank: self.schedule.rank(action.turn),
                is_stopped: &|| self.schedule.is_stopped(),
                snapshot: self.snapshot,
                inputs: &supply(losses > 0)?,
                memory: self.schedule.memory(action),
                guesser: self.guesser,
            };
            let ran = match self.remote {
                Some(remote) => remote.run(&job, self.runner),
                None => self.runner.run(&job, None),
            };
            match ran {
                Err(Declined::Lost) if losses < MOST_LOSSES => losses += 1,
                ran => break ran?,
            }
        };
        let Finished { exit, usage } = execution.finished;
        tracing::debug!(?exit, cpu = ?usage.cpu, builder = execution.builder, "ran");
        self.schedule.note_usage(action, usage);
        let stderr = &mut execution.reply.stderr;
        if let (Kind::DryRun, Some(driver)) = (action.kind, action.compiler.driver()) {
            let printed = String::from_utf8_lossy(stderr);
            *stderr = driver.steady(action, &printed).into();
        }
        check_exit(action, &execution.finished, stderr)?;
        Ok(execution)
    }

    /// An action that spelled a date gave what the caller would get only for a fixed one, in UTC.
    fn check_date(&self, action: &Action) -> Result<(), Declined> {
        match self.snapshot.variable("TZ") {
            _ if action.date.is_none() => Err(Declined::needs(
                "uses the clock, for want of",
                DATE_VARIABLE,
            )),
            None | Some("" | "UTC" | "UTC0") => Ok(()),
            Some(zone) => Err(Declined::needs("spells a date in the time zone", zone)),
        }
    }
}

/// Tells why an action failed, unless it was for want of the arch list.
pub(super) fn check_exit(
    action: &Action,
    finished: &Finished,
    stderr: &[u8],
) -> Result<(), Declined> {
    const NO_MEMORY: [&str; 5] = [
        "Killed signal terminated program",
        "virtual memory exhausted",
        ": out of memory allocating",
        "LLVM ERROR: out of memory",
        "Catastrophic error: out of memory",
    ];
    let says = |text| mentions(stderr, text);
    match finished.exit {
        Exit::Code(0) => Ok(()),
        _ if action.lacks_arch_list() && says(TRAP) => Ok(()),
        _ if says("No space left on device") => Err(Declined::OutOfDisk),
        _ if finished.exit.is_kill() || NO_MEMORY.into_iter().any(says) => {
            Err(Declined::OutOfMemory {
                step: action.label.clone(),
                peak: finished.usage.peak_memory,
            })
        }
        _ => Err(Declined::Failed(action.label.clone())),
    }
}

#[cfg(test)]
mod tests {
    use specnix_sandbox::Usage;

    use super::*;

    #[test]
    fn a_lack_of_memory_or_disk_is_told_from_a_fault_in_the_source() {
        let action = Action {
            label: "cicc for sm_90a".into(),
            ..super::super::tests::action()
        };
        let usage = Usage {
            cpu: std::time::Duration::ZERO,
            peak_memory: 3_000_000_000,
        };
        let killed = "out of memory: cicc for sm_90a was killed after taking 3 GB";
        for (exit, stderr, expected) in [
            (Exit::Signal(9), "", killed),
            (
                Exit::Code(1),
                "g++: fatal error: Killed signal terminated program cc1plus",
                killed,
            ),
            (
                Exit::Code(1),
                "error writing to a.s: No space left on device",
                "out of disk space",
            ),
            (
                Exit::Code(1),
                "error: 'puts(\"out of memory\")' is wrong",
                "cicc for sm_90a failed",
            ),
        ] {
            let declined =
                check_exit(&action, &Finished { exit, usage }, stderr.as_bytes()).unwrap_err();
            assert!(declined.to_string().starts_with(expected), "{declined}");
        }
    }
}
