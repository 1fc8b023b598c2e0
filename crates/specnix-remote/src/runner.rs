//! Runs an action on a Nix builder, when one has a free slot.
//!
//! What an action reads is known only afterwards, so it is sent with a guess: the files that its
//! unit has looked at so far. It is watched there, and its calls are replayed here. If each file
//! that they lead to was sent, it got the answers that it would have got here. If not, it runs again.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use specnix_compile::{
    Action, Compiler, Declined, Entry, Execution, Job, Kind, Runner, SandboxRunner, Snapshot,
    Stage, TEMPORARY_FOLDER,
};

use super::{BuilderSlot, Builders, InputArchive, RemoteOutput, RemoteRequest};

/// What `clang -cc1` may be told to do. It takes only one such option.
const CLANG_MODES: [&str; 5] = [
    "-emit-obj",
    "-S",
    "-emit-llvm",
    "-emit-llvm-bc",
    "-emit-pch",
];
/// Enough for the preprocessor alone, in bytes.
const PREPROCESSOR_MEMORY: u64 = 200_000_000;

/// Runs each action in the first slot that is free, of a builder or of this machine.
#[derive(Debug)]
pub struct NixRunner {
    /// The other machines.
    pub builders: Arc<Builders>,
    /// This one.
    pub local: SandboxRunner,
}

/// What became of an action that was sent.
enum Attempt {
    Done(Execution),
    BuilderFailed,
    GuessFailed,
}

/// A driver's question, a preprocessor and a linker are too quick.
fn is_worth_sending(action: &Action) -> bool {
    match action.kind {
        Kind::Command | Kind::DryRun | Kind::Step(Stage::Preprocess) => false,
        Kind::Step(_) => action.compiler != Compiler::Clang || action.args[1] == "-cc1",
    }
}

impl Runner for NixRunner {
    fn run(&self, job: &Job<'_>) -> Result<Execution, Declined> {
        while is_worth_sending(job.action) {
            let remote = OnceCell::new();
            let finds_remote = || {
                self.builders
                    .free_slot()
                    .is_some_and(|it| remote.set(it).is_ok())
            };
            if !finds_remote()
                && let Some(slot) = self.local.take_slot(job, finds_remote)
            {
                return SandboxRunner::watch(job, slot);
            }
            let remote = remote.get().filter(|_| !(job.is_stopped)());
            match self.run_there(remote.ok_or(Declined::Stopped)?, job)? {
                Attempt::Done(execution) => return Ok(execution),
                Attempt::BuilderFailed => {}
                Attempt::GuessFailed => break,
            }
        }
        self.local.run(job)
    }
}

impl NixRunner {
    fn run_there(&self, remote: &BuilderSlot<'_>, job: &Job<'_>) -> Result<Attempt, Declined> {
        let Job {
            action,
            snapshot,
            home,
            ..
        } = *job;
        // nvcc's steps read no file that its preprocessors have not looked at, as a rule.
        if action.compiler != Compiler::Nvcc {
            self.look_ahead(job)?;
        }
        let (mut request, mut trace) = job.request()?;
        let scratch = snapshot.scratch()?;
        let within = |path: &Path| path.strip_prefix(&scratch).unwrap_or(path).to_owned();
        let mut folders = vec![Snapshot::place(TEMPORARY_FOLDER)];
        let mut packed = BTreeSet::new();
        for mount in &mut request.mounts {
            packed.insert(mount.target.display().to_string());
            mount.source = within(&mount.source);
            folders.push(mount.source.clone());
        }
        let order = RemoteRequest {
            request,
            watched: true,
            discarded: Vec::new(),
        };
        let temporary = home.join("tmp");
        let mut pack = |archive: &mut InputArchive| {
            folders.iter().try_for_each(|it| archive.add_folder(it))?;
            packed.extend(pack_known_files(snapshot, archive)?);
            archive.add_tree(&within(&temporary), &temporary)
        };
        let Some(output) = remote.run(order, &mut pack, &|_| (), job.is_stopped)? else {
            return Ok(Attempt::BuilderFailed);
        };

        let calls = &output.report.calls;
        for (access, path) in calls {
            trace.prepare(*access, path)?;
        }
        // Each name of a folder that was listed has an entry of its own.
        let was_sent = |(path, entry): (&String, &Entry)| {
            matches!(entry, Entry::Absent | Entry::Names(_)) || packed.contains(path)
        };
        let holds = trace.lookups.workspace.iter().all(was_sent)
            && trace.outputs.is_disjoint(&packed)
            && !(calls.iter()).any(|(_, path)| path.contains(char::REPLACEMENT_CHARACTER));
        if !holds {
            remote.count(|usage| usage.redone += 1);
            return Ok(Attempt::GuessFailed);
        }

        for stream in ["stdout", "stderr"] {
            fs_err::copy(output.part(stream)?, home.join(stream))?;
        }
        for path in &trace.outputs {
            snapshot.at(path, |place| {
                copy_back(&output, &Snapshot::place(path), place)
            })?;
        }
        for name in &action.outputs {
            let place = temporary.join(&action.folder).join(name);
            copy_back(&output, &within(&place), &place)?;
        }
        remote.count(|usage| usage.compiles += 1);
        Ok(Attempt::Done(Execution::new(output.report.finished, trace)))
    }

    /// Has the preprocessor alone look at the files that a whole compile will read.
    fn look_ahead(&self, job: &Job<'_>) -> Result<(), Declined> {
        let home = tempfile::tempdir_in(job.snapshot.scratch()?)?;
        fs_err::create_dir_all(home.path().join("tmp").join(&job.action.folder))?;
        let mut action = job.action.clone();
        action
            .args
            .retain(|arg| !CLANG_MODES.contains(&arg.as_str()));
        action.args.push("-E".into());
        let execution = self.local.run(&Job {
            action: &action,
            home: home.path(),
            memory: job.memory.min(PREPROCESSOR_MEMORY),
            ..*job
        })?;
        let mut written = execution.outputs.iter();
        written.try_for_each(|path| {
            job.snapshot
                .at(path, |it| Ok(specnix_store::remove_tree(it)?))
        })
    }
}

/// Returns the paths that it added.
fn pack_known_files(
    snapshot: &Snapshot<'_>,
    archive: &mut InputArchive,
) -> io::Result<BTreeSet<String>> {
    let mut packed = BTreeSet::new();
    for (path, found) in snapshot.answers() {
        let name = Snapshot::place(&path);
        let modified = found.modified.unsigned_abs();
        let mut add_file = |mode| {
            // A file that has changed is left out. If the action wants it, the replay says why.
            let bytes = snapshot.read(&path, &found).ok()?;
            Some(archive.add_file(&name, mode, modified, &bytes))
        };
        let added = match &found.entry {
            Entry::Absent | Entry::Names(_) => None,
            _ if found.hazard.is_some() => None,
            Entry::File(_) => add_file(0o444),
            Entry::Executable(_) => add_file(0o555),
            Entry::Folder => Some(archive.add_folder(&name)),
            Entry::Link(target) => Some(archive.add_link(&name, target)),
        };
        packed.extend(added.transpose()?.map(|()| path));
    }
    Ok(packed)
}

/// Copies a file that the action wrote, if it did.
fn copy_back(output: &RemoteOutput, name: &Path, place: &Path) -> Result<(), Declined> {
    if let Some(file) = output.left_at(name)? {
        specnix_store::remove_tree(place)?;
        fs_err::copy(file, place)?;
    }
    Ok(())
}
