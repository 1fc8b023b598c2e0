//! Runs a step on a remote builder, when one has a free slot.
//!
//! What a step reads is known only afterwards, so it is sent with a guess: the files that its unit
//! has looked at so far. It is watched there, and its calls are replayed here. If each file that
//! they lead to was sent, it got the answers that it would have got here. If not, it runs again.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::Declined;
use super::job::Job;
use super::snapshot::Snapshot;
use super::trace::{TEMPORARY_FOLDER, Trace};
use super::unit::Unit;
use super::workspace::Entry;
use crate::build::builders::{Builders, Delivery, Order, Parcel, Seat};
use crate::sandbox::Finished;
use crate::store;

/// What `clang -cc1` may be told to do. It takes only one such option.
const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"];

/// What became of a step that was sent.
enum Trip<'a> {
    Done(Finished, Trace<'a>),
    BuilderFailed,
    GuessFailed,
}

impl Job {
    /// A driver's question, a preprocessor and a linker are too quick.
    fn is_worth_sending(&self) -> bool {
        !self.preprocesses && (self.is_dated || self.is_of_nvcc())
    }

    /// Such a step reads no file that nvcc's preprocessors have not looked at, as a rule.
    fn is_of_nvcc(&self) -> bool {
        self.args[0] == "/bin/sh"
    }
}

impl Unit<'_> {
    /// Runs a job in the first slot that is free. Either way its files end up in `home` and in the
    /// snapshot.
    pub(super) fn run_anywhere(
        &self,
        job: &Job,
        home: &Path,
    ) -> Result<(Finished, Trace<'_>), Declined> {
        let builders = self.session.service.builders.as_deref();
        let mut builders = builders.filter(|_| job.is_worth_sending());
        loop {
            let seat = OnceCell::new();
            let finds_seat = || {
                let free = builders.and_then(Builders::free_seat);
                free.is_some_and(|free| seat.set(free).is_ok())
            };
            if !finds_seat()
                && let Some(_slot) = self.take_slot(job, finds_seat)
            {
                let mut trace = self.trace();
                return Ok((self.watch(job, home, &mut trace)?, trace));
            }
            let seat = seat.get().filter(|_| !self.is_stopped());
            match self.run_there(seat.ok_or(Declined::Stopped)?, job, home)? {
                Trip::Done(finished, trace) => return Ok((finished, trace)),
                Trip::BuilderFailed => {}
                Trip::GuessFailed => builders = None,
            }
        }
    }

    fn run_there(&self, seat: &Seat<'_>, job: &Job, home: &Path) -> Result<Trip<'_>, Declined> {
        if !job.is_of_nvcc() {
            self.look_ahead(job)?;
        }
        let mut trace = self.trace();
        let mut request = self.request(job, home, &mut trace)?;
        let scratch = self.snapshot.scratch()?;
        let within = |path: &Path| path.strip_prefix(&scratch).unwrap_or(path).to_owned();
        let mut folders = vec![Snapshot::place(TEMPORARY_FOLDER)];
        let mut packed = BTreeSet::new();
        for mount in &mut request.mounts {
            packed.insert(mount.target.display().to_string());
            mount.source = within(&mount.source);
            folders.push(mount.source.clone());
        }
        let order = Order {
            request,
            watched: true,
            discarded: Vec::new(),
        };
        let temporary = home.join("tmp");
        let mut pack = |parcel: &mut Parcel| {
            folders.iter().try_for_each(|it| parcel.add_folder(it))?;
            packed.extend(self.pack_known_files(parcel)?);
            parcel.add_tree(&within(&temporary), &temporary)
        };
        let Some(delivery) = seat.run(order, &mut pack, &|_| (), &|| self.is_stopped())? else {
            return Ok(Trip::BuilderFailed);
        };

        let calls = &delivery.report.calls;
        for (access, path) in calls {
            trace.prepare(*access, path)?;
        }
        // Each name of a folder that was listed has an entry of its own.
        let was_sent = |(path, entry): (&String, &Entry)| {
            matches!(entry, Entry::Absent | Entry::Names(_)) || packed.contains(path)
        };
        let holds = trace.entries.iter().all(was_sent)
            && trace.outputs.is_disjoint(&packed)
            && !(calls.iter()).any(|(_, path)| path.contains(char::REPLACEMENT_CHARACTER));
        if !holds {
            seat.count(|share| share.redone += 1);
            return Ok(Trip::GuessFailed);
        }

        for stream in ["stdout", "stderr"] {
            fs_err::copy(delivery.part(stream)?, home.join(stream))?;
        }
        for path in &trace.outputs {
            let bring = |place: &Path| bring_home(&delivery, &Snapshot::place(path), place);
            self.snapshot.at(path, bring)?;
        }
        for name in &job.outputs {
            let place = temporary.join(&job.folder).join(name);
            bring_home(&delivery, &within(&place), &place)?;
        }
        seat.count(|share| share.compiles += 1);
        Ok(Trip::Done(delivery.report.finished, trace))
    }

    /// Has the preprocessor alone look at the files that a whole compile will read.
    fn look_ahead(&self, job: &Job) -> Result<(), Declined> {
        let home = tempfile::tempdir_in(self.snapshot.scratch()?)?;
        fs_err::create_dir_all(home.path().join("tmp").join(&job.folder))?;
        let mut job = job.clone();
        job.args.retain(|arg| !ACTIONS.contains(&arg.as_str()));
        job.label = "the look ahead".into();
        job.args.push("-E".into());
        let _slot = self.take_slot(&job, || false).ok_or(Declined::Stopped)?;
        let mut trace = self.trace();
        let finished = self.watch(&job, home.path(), &mut trace)?;
        self.note_usage(&job, finished.usage);
        let mut written = trace.outputs.iter();
        written.try_for_each(|path| self.snapshot.at(path, |it| Ok(store::remove_tree(it)?)))
    }

    /// Returns the paths that it added.
    fn pack_known_files(&self, parcel: &mut Parcel) -> io::Result<BTreeSet<String>> {
        let mut packed = BTreeSet::new();
        for (path, found) in self.snapshot.answers() {
            let name = Snapshot::place(&path);
            let modified = found.modified.unsigned_abs();
            let mut add_file = |mode| {
                // A file that has changed is left out. If the step wants it, the replay says why.
                let bytes = self.snapshot.read(&path, &found).ok()?;
                Some(parcel.add_file(&name, mode, modified, &bytes))
            };
            let added = match &found.entry {
                Entry::Absent | Entry::Names(_) => None,
                _ if found.hazard.is_some() => None,
                Entry::File(_) => add_file(0o444),
                Entry::Executable(_) => add_file(0o555),
                Entry::Folder => Some(parcel.add_folder(&name)),
                Entry::Link(target) => Some(parcel.add_link(&name, target)),
            };
            packed.extend(added.transpose()?.map(|()| path));
        }
        Ok(packed)
    }
}

/// Copies a file that the step wrote, if it did.
fn bring_home(delivery: &Delivery, name: &Path, place: &Path) -> Result<(), Declined> {
    if let Some(file) = delivery.left_at(name)? {
        store::remove_tree(place)?;
        fs_err::copy(file, place)?;
    }
    Ok(())
}
