//! Finds an action's result, or has it run and keeps what it leaves.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use specnix_base::digest::Digest;
use specnix_sandbox::{Exit, Finished};

use super::action::TRAP;
use super::action_cache::{ActionCache, ActionResult, Completed, Cost, Temporary};
use super::driver::entered_files;
use super::files::{FOLDER_VARIABLE, Lookups};
use super::graph::STAND_IN;
use super::protocol::Reply;
use super::schedule::QueuePlace;
use super::unit::DATE_VARIABLE;
use super::{Action, Compiler, Declined, Job, Kind, Runner, Snapshot, Stage, mentions};

/// Puts an action's inputs into a folder.
pub(super) type Supply<'a> = &'a dyn Fn(&Path) -> Result<(), Declined>;

/// A runner behind the cache, for the actions of one unit.
pub(super) struct CachedRunner<'a> {
    pub(super) cache: &'a ActionCache<'a>,
    pub(super) runner: &'a dyn Runner,
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) ticket: &'a QueuePlace<'a>,
    /// Whether one of the unit's texts has turned out to use `__CUDA_ARCH_LIST__`.
    pub(super) needs_arch_list: AtomicBool,
}

/// What an action has just left.
pub(super) struct NewOutputs {
    pub(super) reply: Reply,
    lookups: Lookups,
    needs_arch_list: bool,
    cpu: Duration,
    /// Holds its temporary files.
    folder: PathBuf,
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
        let NewOutputs {
            reply,
            mut lookups,
            needs_arch_list,
            cpu,
            folder,
        } = self.run_uncached(action, supply)?;
        if lookups.clock {
            self.check_date(action)?;
            lookups
                .variables
                .extend([DATE_VARIABLE, "TZ"].map(Into::into));
            // clang's `__TIMESTAMP__` is the date too, where gcc's is the time of the file.
            lookups.clock = action.compiler != Compiler::Clang;
        }
        let host = self.snapshot.host();
        let names_folder = |bytes: &[u8]| host.is_some_and(|it| it.is_named_in(bytes));
        let mut is_bound = reply.texts().any(names_folder);
        let (local, mut shows_trap) = (self.cache.local(), false);
        let (mut entered, mut temporaries) = (Vec::new(), Vec::new());
        for name in action.outputs.iter().filter(|_| !needs_arch_list) {
            let bytes = read_output(&folder.join(name), action)?;
            is_bound |= names_folder(&bytes);
            let digest = if action.kind == Kind::Step(Stage::Preprocess) {
                // With `-g3` the text lists every macro, and so shows the trap.
                shows_trap |= action.lacks_arch_list() && mentions(&bytes, TRAP);
                entered = entered_files(&bytes);
                Digest::of(&bytes)
            } else {
                local.add_blob(&bytes)?
            };
            let has_stand_ins = mentions(&bytes, STAND_IN);
            temporaries.push(Temporary {
                digest,
                has_stand_ins,
            });
        }
        (lookups.variables).extend(is_bound.then(|| FOLDER_VARIABLE.into()));
        let reads = self.cache.reads(lookups, self.snapshot)?;
        let result = ActionResult {
            needs_arch_list: needs_arch_list || shows_trap,
            temporaries,
            entered: local.add_blob(&entered)?,
            cost: Cost(host.map_or(0, |_| cpu.as_millis().try_into().unwrap_or(u64::MAX))),
            ..ActionResult::new(local, &reads, &reply)?
        };
        self.cache.keep(action, &result)?;
        Ok(Completed {
            result,
            reads,
            reply,
            entered,
            ran_in: Some(folder),
            is_borrowed: false,
        })
    }

    pub(super) fn run_uncached(
        &self,
        action: &Action,
        supply: Supply<'_>,
    ) -> Result<NewOutputs, Declined> {
        let _span = tracing::debug_span!("action", label = action.label).entered();
        let home = tempfile::tempdir_in(self.snapshot.scratch()?)?.keep();
        let folder = home.join("tmp").join(&action.folder);
        fs_err::create_dir_all(&folder)?;
        supply(&folder)?;
        let execution = self.runner.run(&Job {
            action,
            snapshot: self.snapshot,
            home: &home,
            rank: self.ticket.rank(action.turn),
            memory: self.ticket.memory(action),
            is_stopped: &|| self.ticket.is_stopped(),
        })?;
        let Finished { exit, usage } = execution.finished;
        tracing::debug!(?exit, cpu = ?usage.cpu, "ran");
        self.ticket.note_usage(action, usage);

        let mut reply = Reply {
            stdout: fs_err::read(home.join("stdout"))?,
            stderr: fs_err::read(home.join("stderr"))?,
            ..Reply::default()
        };
        if action.kind == Kind::DryRun {
            let printed = String::from_utf8_lossy(&reply.stderr);
            reply.stderr = action
                .compiler
                .driver()
                .steady(action, &printed)
                .into_bytes();
        }
        // A compiler may pass over a file that it cannot write, and only the last action can write.
        let may_write = action.is_last() || action.kind == Kind::DryRun;
        if let Some(path) = execution.outputs.first().filter(|_| !may_write) {
            return Err(Declined::needs("has a device compile write", path));
        }
        for path in execution.outputs {
            let taken = self
                .snapshot
                .at(&path, |place| take_output(place, action))?;
            reply.files.extend(taken.map(|bytes| (path, bytes)));
        }
        // The action may have put a link in its folder's place.
        if !folder.symlink_metadata()?.is_dir() {
            return Err(Declined::Unsteady(action.label.clone()));
        }
        for (name, _) in &action.inputs {
            fs_err::remove_file(folder.join(name))?;
        }
        Ok(NewOutputs {
            needs_arch_list: verdict(action, &execution.finished, &reply.stderr)?,
            reply,
            lookups: execution.lookups,
            cpu: usage.cpu,
            folder,
        })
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

/// Says whether an action failed for want of the arch list. Any other failure is an error.
fn verdict(action: &Action, finished: &Finished, stderr: &[u8]) -> Result<bool, Declined> {
    const NO_MEMORY: [&str; 5] = [
        "Killed signal terminated program",
        "virtual memory exhausted",
        ": out of memory allocating",
        "LLVM ERROR: out of memory",
        "Catastrophic error: out of memory",
    ];
    let says = |text| mentions(stderr, text);
    match finished.exit {
        Exit::Code(0) => Ok(false),
        _ if action.lacks_arch_list() && says(TRAP) => Ok(true),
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

/// Reads what an action wrote, which must be a plain file and not a link to one of the host's.
fn read_output(file: &Path, action: &Action) -> Result<Vec<u8>, Declined> {
    if !file.symlink_metadata().is_ok_and(|status| status.is_file()) {
        return Err(Declined::Unsteady(action.label.clone()));
    }
    Ok(fs_err::read(file)?)
}

fn take_output(file: &Path, action: &Action) -> Result<Option<Vec<u8>>, Declined> {
    if file.symlink_metadata().is_err() {
        return Ok(None);
    }
    let bytes = read_output(file, action)?;
    fs_err::remove_file(file)?;
    Ok(Some(bytes))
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
                verdict(&action, &Finished { exit, usage }, stderr.as_bytes()).unwrap_err();
            assert!(declined.to_string().starts_with(expected), "{declined}");
        }
    }
}
