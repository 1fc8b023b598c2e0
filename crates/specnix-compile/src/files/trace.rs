//! Follows the paths that one action names, as the kernel is about to, and fills the snapshot ahead
//! of it.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use specnix_sandbox::{Access, WORKING_FOLDER};

use super::root::interpreter_of;
use super::snapshot::Use;
use super::{CLOCK_MARKER, Entry, Lookups, Snapshot, TEMPORARY_FOLDER};
use crate::{Compiler, Declined};

/// The kernel's limit for one path.
const MOST_LINKS: usize = 40;
const HARMLESS_DEVICES: [&str; 5] = ["null", "zero", "random", "urandom", "tty"];
const HARMLESS_SYS: [&str; 4] = [
    "/sys/devices/system/",
    "/sys/fs/",
    "/sys/kernel/mm/",
    "/sys/bus/node/",
];

/// Where a path leads.
#[derive(Debug, PartialEq, Eq)]
enum End {
    /// To a device, the action's temporary folder or a file that it writes.
    Elsewhere,
    /// To this path of the root, or no further than it.
    Root(String, Entry),
    /// The same in the workspace.
    Workspace(String, Entry),
}

/// What one action has looked at so far.
#[derive(Debug)]
pub(crate) struct Trace<'a> {
    snapshot: &'a Snapshot<'a>,
    /// The compiler that is to find the files. With none, they are only looked at.
    reader: Option<(Compiler, Use)>,
    /// Compilers read a header again for each `#include`.
    prepared: HashSet<String>,
    /// Where each folder that a path has named really is, if it is one.
    folders: HashMap<String, Option<String>>,
    /// Its outputs, and the object that it is yet to write.
    unread: HashSet<String>,
    /// On the host, the programs that it runs, less those that a caller has taken.
    pub(crate) programs: Vec<String>,
    /// What it found.
    pub lookups: Lookups,
    /// The files of the workspace that it writes.
    pub outputs: BTreeSet<String>,
}

impl<'a> Trace<'a> {
    /// A trace that copies each file into the snapshot, for an action of this compiler.
    pub(crate) fn copying(snapshot: &'a Snapshot<'a>, compiler: Compiler) -> Self {
        Self {
            reader: Some((compiler, Use::Copied)),
            ..Self::looking(snapshot)
        }
    }

    /// The same for an action that has run on another machine, and so needs no copies.
    pub(crate) fn replaying(snapshot: &'a Snapshot<'a>, compiler: Compiler) -> Self {
        Self {
            reader: Some((compiler, Use::Read)),
            ..Self::looking(snapshot)
        }
    }

    pub(crate) fn looking(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            reader: None,
            prepared: HashSet::new(),
            folders: HashMap::new(),
            unread: HashSet::new(),
            programs: Vec::new(),
            lookups: Lookups::default(),
            outputs: BTreeSet::new(),
        }
    }

    /// Prepares for an access to an absolute path, or says why the action cannot be cached.
    pub(crate) fn prepare(&mut self, access: Access, path: &str) -> Result<(), Declined> {
        // LLVM's programs list a folder to find device libraries, and ask for an open file's name.
        let is_llvm = matches!(self.reader, Some((Compiler::Clang, _)));
        self.lookups.clock |= path == CLOCK_MARKER;
        let host = self.snapshot.host();
        match access {
            Access::Write => {
                let output = self.expect_output(path)?;
                self.outputs.extend(output);
                return Ok(());
            }
            Access::Resolve if host.is_some_and(|it| it.is_on_the_way(path)) => return Ok(()),
            Access::Read | Access::Resolve if is_llvm && names_own_file(path) => return Ok(()),
            Access::Read | Access::Resolve if !self.prepared.insert(path.to_owned()) => {
                return Ok(());
            }
            _ => {}
        }
        match (access, self.follow(path)?) {
            (Access::List, End::Root(path, Entry::Folder)) => self.answer(&(path + "/")).map(drop),
            (Access::List, End::Workspace(path, Entry::Folder)) if host.is_some() => {
                self.answer(&(path + "/")).map(drop)
            }
            (Access::List, End::Workspace(path, Entry::Folder)) if is_llvm => self.list(&path),
            (Access::List, End::Workspace(path, Entry::Folder)) => {
                Err(Declined::needs("lists", path))
            }
            (Access::Execute, End::Root(path, Entry::Executable(_))) => {
                let root = self.snapshot.root_of(&path).expect("it ends in the root");
                self.prepare_interpreter(root.interpreter(&path)?)
            }
            (Access::Execute, End::Workspace(path, Entry::Executable(_))) if host.is_some() => {
                let interpreter = interpreter_of(path.as_ref())?;
                self.programs.push(path);
                self.prepare_interpreter(interpreter)
            }
            (Access::Execute, End::Workspace(path, Entry::Executable(_))) => Err(Declined::needs(
                "runs a program from outside the root,",
                path,
            )),
            (Access::Change, End::Workspace(path, _)) => Err(Declined::needs("changes", path)),
            _ => Ok(()),
        }
    }

    /// The kernel reads a program's loader with no call that could be watched.
    fn prepare_interpreter(&mut self, path: Option<String>) -> Result<(), Declined> {
        match path {
            Some(path) if self.prepared.insert(format!("exec {path}")) => {
                self.prepare(Access::Execute, &path)
            }
            _ => Ok(()),
        }
    }

    /// The text of a file in the workspace.
    pub(crate) fn read(&mut self, path: &str) -> Result<String, Declined> {
        let End::Workspace(path, Entry::File(_) | Entry::Executable(_)) = self.follow(path)? else {
            return Err(Declined::needs("takes options from", path));
        };
        let bytes = self.snapshot.read(&path, &self.snapshot.look(&path)?)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// What a path leads to, if that is anything of the root or the workspace.
    pub(crate) fn find(&mut self, path: &str) -> Option<(String, Entry)> {
        match self.follow(path).ok()? {
            End::Elsewhere | End::Root(_, Entry::Absent) | End::Workspace(_, Entry::Absent) => None,
            End::Root(path, entry) | End::Workspace(path, entry) => Some((path, entry)),
        }
    }

    /// An action that lists a folder depends on the names in it, and must find them all.
    fn list(&mut self, folder: &str) -> Result<(), Declined> {
        let names = self.names(folder)?;
        (names.iter()).try_for_each(|name| self.answer(&format!("{folder}/{name}")).map(drop))
    }

    /// What a folder holds, whose path has no link on the way.
    pub(crate) fn names(&mut self, folder: &str) -> Result<Vec<String>, Declined> {
        match self.answer(&format!("{folder}/"))? {
            Entry::Names(names) => Ok(names),
            _ => Err(Declined::Changed(folder.to_owned())),
        }
    }

    /// What was at an output's path before does not matter, so it is not looked at.
    pub(crate) fn expect_output(&mut self, path: &str) -> Result<Option<String>, Declined> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let End::Workspace(folder, Entry::Folder) = self.follow(folder)? else {
            return Ok(None);
        };
        let path = format!("{folder}/{name}");
        if ["", ".", ".."].contains(&name) || self.snapshot.holds(&path) {
            return Err(Declined::needs("both reads and writes", path));
        }
        self.unread.insert(path.clone());
        Ok(Some(path))
    }

    /// Thousands of headers share a few folders, so each of those is walked to once.
    fn follow(&mut self, path: &str) -> Result<End, Declined> {
        let is_temporary = (self.snapshot.host()).is_some_and(|it| it.start_of(path).is_none());
        let Some((folder, name)) = path.rsplit_once('/').filter(|_| !is_temporary) else {
            return self.walk(path, None);
        };
        if !self.folders.contains_key(folder) {
            let found = match self.walk(folder, None) {
                Ok(End::Root(at, Entry::Folder) | End::Workspace(at, Entry::Folder)) => Some(at),
                _ => None,
            };
            (self.folders).insert(folder.into(), found.filter(|at| !at.is_empty()));
        }
        self.walk(path, self.folders[folder].clone().map(|at| (at, name)))
    }

    /// `shortcut` is where all but the last name lead, and that name.
    fn walk(&mut self, path: &str, mut shortcut: Option<(String, &str)>) -> Result<End, Declined> {
        let (host, mut path) = (self.snapshot.host(), Cow::Borrowed(path));
        'links: for _ in 0..MOST_LINKS {
            let (mut at, rest) = match (shortcut.take(), host.map(|it| it.start_of(&path))) {
                (Some(shortcut), _) => shortcut,
                (None, None) => (String::new(), &*path),
                (None, Some(Some((start, rest)))) => (start.to_owned(), rest),
                (None, Some(None)) => return Ok(End::Elsewhere),
            };
            let mut entry = Entry::Folder;
            let mut names = rest.split('/').filter(|name| !["", "."].contains(name));
            while let Some(name) = names.next().filter(|_| entry == Entry::Folder) {
                let folder = at.len();
                if name == ".." && (at == WORKING_FOLDER || at.ends_with("/..")) {
                    at.push_str("/..");
                    continue;
                } else if name == ".." {
                    at.truncate(at.rfind('/').unwrap_or_default());
                    continue;
                }
                at.extend(["/", name]);
                let strays = match at.as_str() {
                    "/run" if host.is_none() => Some(true),
                    // What is there tells how many threads to start, or else which GPU this is.
                    "/sys" if host.is_some() => {
                        Some(!HARMLESS_SYS.iter().any(|it| rest.starts_with(it)))
                    }
                    "/dev" => Some(names.any(|name| !HARMLESS_DEVICES.contains(&name))),
                    "/proc" => {
                        Some(names.any(|it| ["cwd", "root", "fd", "environ", ".."].contains(&it)))
                    }
                    TEMPORARY_FOLDER if host.is_none() => Some(names.any(|name| name == "..")),
                    _ => self.unread.contains(&at).then_some(false),
                };
                match strays {
                    // The rest of the path could come back to the caller's files or processes.
                    Some(true) => return Err(Declined::needs("uses", &*path)),
                    Some(false) => return Ok(End::Elsewhere),
                    None => entry = self.answer(&at)?,
                }
                if let Entry::Link(target) = &entry {
                    let from = if target.starts_with('/') {
                        ""
                    } else {
                        &at[..folder]
                    };
                    let rest = names.collect::<Vec<_>>().join("/");
                    path = format!("{from}/{target}/{rest}").into();
                    continue 'links;
                }
            }
            return Ok(match self.snapshot.root_of(&at) {
                Some(_) => End::Root(at, entry),
                None => End::Workspace(at, entry),
            });
        }
        Err(Declined::needs("follows too many links, to", path))
    }

    fn answer(&mut self, path: &str) -> Result<Entry, Declined> {
        let (snapshot, root) = (self.snapshot, self.snapshot.root_of(path));
        let known = if root.is_none() {
            &mut self.lookups.workspace
        } else {
            &mut self.lookups.root
        };
        if let Some(entry) = known.get(path) {
            return Ok(entry.clone());
        }
        let entry = match (root, self.reader) {
            (Some(root), _) => root.look(path)?,
            (None, Some((_, how))) => snapshot.show(path, how)?,
            (None, None) => snapshot.look(path)?.entry,
        };
        known.insert(path.to_owned(), entry.clone());
        Ok(entry)
    }
}

/// Whether a path is `/proc/self/fd`, or one of its entries besides the standard streams.
fn names_own_file(path: &str) -> bool {
    let descriptor = path.strip_prefix("/proc/self/fd/");
    path == "/proc/self/fd" || descriptor.is_some_and(|it| it.parse().is_ok_and(|fd: u32| fd > 2))
}

#[cfg(test)]
mod tests {
    use fs_err::os::unix::fs::symlink;
    use specnix_base::digest::Digest;

    use super::super::super::tests::Machine;
    use super::*;

    /// Gives the test a snapshot of `/build`, that folder on the host, and a file beside it.
    fn with_snapshot(test: impl FnOnce(&Snapshot<'_>, &std::path::Path, &std::path::Path)) {
        let machine = Machine::new();
        machine.write("build/include/a.h", "a");
        machine.write("outside", "of the host");
        let (build, outside) = (machine.path("build"), machine.path("outside"));
        machine.with_snapshot(|snapshot| test(snapshot, &build, &outside));
    }

    #[test]
    fn links_and_absent_paths_are_recorded_on_the_way() {
        with_snapshot(|snapshot, build, _| {
            symlink("/build/include", build.join("link")).unwrap();
            let mut trace = Trace::copying(snapshot, Compiler::Gcc);
            for path in [
                "/usr/../build/./link/../link/a.h",
                "/build/bits/b.h",
                "/usr/c.h",
            ] {
                trace.prepare(Access::Read, path).unwrap();
            }
            let expected = [
                ("/build", Entry::Folder),
                ("/build/bits", Entry::Absent),
                ("/build/include", Entry::Folder),
                ("/build/include/a.h", Entry::File(Digest::of("a"))),
                ("/build/link", Entry::Link("/build/include".into())),
            ];
            assert_eq!(
                trace.lookups.workspace,
                expected.map(|(p, e)| (p.to_owned(), e)).into()
            );
        });
    }

    #[test]
    fn a_link_to_a_file_of_the_host_is_copied_as_a_link_and_never_read() {
        with_snapshot(|snapshot, build, outside| {
            symlink(outside, build.join("absolute")).unwrap();
            symlink("../outside", build.join("relative")).unwrap();
            symlink("..", build.join("up")).unwrap();
            let mut trace = Trace::copying(snapshot, Compiler::Gcc);
            for path in ["/build/absolute", "/build/relative", "/build/up/outside"] {
                assert!(trace.read(path).is_err(), "{path}");
            }
            assert!(snapshot.look("/build/up/outside").is_err());
            let is_file = |entry: &Entry| matches!(entry, Entry::File(_));
            assert!(!trace.lookups.workspace.values().any(is_file));
        });
    }

    #[test]
    fn a_link_that_a_step_leaves_in_the_copy_is_not_written_through() {
        with_snapshot(|snapshot, _, outside| {
            let host_folder = outside.parent().unwrap();
            let mut trace = Trace::copying(snapshot, Compiler::Gcc);
            trace.prepare(Access::Read, "/build/include").unwrap();
            let swap = |place: &std::path::Path| {
                fs_err::remove_dir(place)?;
                Ok(symlink(host_folder, place)?)
            };
            snapshot.at("/build/include", swap).unwrap();
            assert!(trace.prepare(Access::Read, "/build/include/a.h").is_err());
            assert!(!host_folder.join("a.h").exists());
        });
    }

    #[test]
    fn an_answer_stands_when_the_file_is_swapped() {
        with_snapshot(|snapshot, build, _| {
            let (copied, only_seen) = ("/build/include/a.h", "/build/b.h");
            fs_err::write(build.join("b.h"), "b").unwrap();
            Trace::copying(snapshot, Compiler::Gcc)
                .prepare(Access::Read, copied)
                .unwrap();
            snapshot.look(only_seen).unwrap();
            fs_err::write(build.join("include/a.h"), "swapped").unwrap();
            fs_err::write(build.join("b.h"), "swapped").unwrap();
            let mut later = Trace::copying(snapshot, Compiler::Gcc);
            later.prepare(Access::Read, copied).unwrap();
            assert_eq!(
                later.lookups.workspace[copied],
                Entry::File(Digest::of("a"))
            );
            let copy = snapshot.at(copied, |place| Ok(fs_err::read(place)?));
            assert_eq!(copy.unwrap(), b"a");
            let refused = later.prepare(Access::Read, only_seen);
            assert!(matches!(refused, Err(Declined::Changed(_))));
        });
    }

    #[test]
    fn what_a_list_of_paths_cannot_capture_is_declined() {
        with_snapshot(|snapshot, _, _| {
            for (access, path) in [
                (Access::List, "/build/include"),
                (Access::Change, "/build/include/a.h"),
                (Access::Write, "/build/include/a.h"),
                (Access::Read, "/tmp/specnix-compile/../../build/include/a.h"),
                (Access::Read, "/proc/self/cwd/a.h"),
                (Access::Read, "/dev/stdin"),
            ] {
                assert!(
                    Trace::copying(snapshot, Compiler::Gcc)
                        .prepare(access, path)
                        .is_err(),
                    "{path}"
                );
            }
        });
    }
}
