//! Follows the paths that one step names, as the kernel is about to, and fills the snapshot ahead
//! of it.

use std::collections::{BTreeMap, BTreeSet};

use super::Declined;
use super::snapshot::Snapshot;
use super::workspace::Entry;
use crate::sandbox::Access;

/// Where the wrappers keep nvcc's temporary files. Each step has a folder of its own there.
pub(super) const TEMPORARY_FOLDER: &str = "/tmp/specnix-compile";
/// The kernel's limit for one path.
const MOST_LINKS: usize = 40;
const HARMLESS_DEVICES: [&str; 5] = ["null", "zero", "random", "urandom", "tty"];

/// Where a path leads.
#[derive(Debug, PartialEq, Eq)]
enum End {
    /// Into the root or the step's temporary folder, which the key covers already.
    Elsewhere,
    /// To a file that the step writes.
    Output,
    /// To this path of the workspace, or no further than it.
    At(String, Entry),
}

#[derive(Debug)]
pub(super) struct Trace<'a> {
    snapshot: &'a Snapshot<'a>,
    /// Whether a step is to find the files, or they are only looked at.
    copies: bool,
    /// Whether the step may do as LLVM's programs do: list a folder, which is how clang finds its
    /// device libraries, and ask `/proc` for the name of a file that it has open.
    pub(super) is_of_llvm: bool,
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) outputs: BTreeSet<String>,
}

impl<'a> Trace<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>, copies: bool) -> Self {
        Self {
            snapshot,
            copies,
            is_of_llvm: false,
            entries: BTreeMap::new(),
            outputs: BTreeSet::new(),
        }
    }

    /// Prepares for an access to an absolute path, or says why the step cannot be cached.
    pub(super) fn prepare(&mut self, access: Access, path: &str) -> Result<(), Declined> {
        if access == Access::Write {
            return self.add_output(path);
        }
        if self.is_of_llvm && access == Access::Read && names_own_file(path) {
            return Ok(());
        }
        match (access, self.follow(path)?) {
            (Access::List, End::At(path, Entry::Folder)) if self.is_of_llvm => self.list(&path),
            (Access::List, End::At(path, Entry::Folder)) => Err(Declined::needs("lists", path)),
            (Access::Execute, End::At(path, Entry::Executable(_))) => Err(Declined::needs(
                "runs a program from outside the root,",
                path,
            )),
            // As `mkdir -p` does on its way to the temporary folder.
            (Access::Change, End::At(path, _)) if path == "/tmp" => Ok(()),
            (Access::Change, End::At(path, _)) => Err(Declined::needs("changes", path)),
            _ => Ok(()),
        }
    }

    /// The text of a file in the workspace.
    pub(super) fn read(&mut self, path: &str) -> Result<String, Declined> {
        let End::At(path, Entry::File(_) | Entry::Executable(_)) = self.follow(path)? else {
            return Err(Declined::needs("takes options from", path));
        };
        let bytes = self.snapshot.read(&path, &self.snapshot.look(&path)?)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A step that lists a folder depends on the names in it, and must find them all.
    fn list(&mut self, folder: &str) -> Result<(), Declined> {
        let Entry::Names(names) = self.answer(&format!("{folder}/"))? else {
            return Err(Declined::Changed(folder.to_owned()));
        };
        (names.iter()).try_for_each(|name| self.answer(&format!("{folder}/{name}")).map(drop))
    }

    /// What was at an output's path before does not matter, so it is not looked at.
    fn add_output(&mut self, path: &str) -> Result<(), Declined> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let End::At(folder, Entry::Folder) = self.follow(folder)? else {
            return Ok(());
        };
        let path = format!("{folder}/{name}");
        if ["", ".", ".."].contains(&name) || self.snapshot.holds(&path) {
            return Err(Declined::needs("both reads and writes", path));
        }
        self.outputs.insert(path);
        Ok(())
    }

    fn follow(&mut self, path: &str) -> Result<End, Declined> {
        let mut path = std::borrow::Cow::Borrowed(path);
        'links: for _ in 0..MOST_LINKS {
            let mut at = String::new();
            let mut names = path.split('/').filter(|name| !["", "."].contains(name));
            while let Some(name) = names.next() {
                if name == ".." {
                    at.truncate(at.rfind('/').unwrap_or_default());
                    continue;
                }
                if at.is_empty() && !self.snapshot.covers(name) {
                    return self.enter_elsewhere(name, names, &path);
                }
                let folder = at.len();
                at.extend(["/", name]);
                if at == TEMPORARY_FOLDER {
                    return self.enter_elsewhere(name, names, &path);
                }
                if self.outputs.contains(&at) {
                    return Ok(End::Output);
                }
                match self.answer(&at)? {
                    Entry::Folder => {}
                    Entry::Link(target) => {
                        let from = if target.starts_with('/') {
                            ""
                        } else {
                            &at[..folder]
                        };
                        let rest = names.collect::<Vec<_>>().join("/");
                        path = format!("{from}/{target}/{rest}").into();
                        continue 'links;
                    }
                    entry => return Ok(End::At(at, entry)),
                }
            }
            return Ok(if at.is_empty() {
                End::Elsewhere
            } else {
                End::At(at, Entry::Folder)
            });
        }
        Err(Declined::needs("follows too many links, to", path))
    }

    /// Makes sure that the rest of a path cannot come back to the caller's files or processes.
    fn enter_elsewhere<'p>(
        &self,
        top: &str,
        mut names: impl Iterator<Item = &'p str>,
        path: &str,
    ) -> Result<End, Declined> {
        let is_private = |name| ["dev", "proc", "run", "tmp"].contains(&name);
        let mut after_parent = false;
        let strays = match top {
            "run" | "tmp" => true,
            "dev" => names.any(|name| !HARMLESS_DEVICES.contains(&name)),
            "proc" => names.any(|name| ["cwd", "root", "fd", "environ", ".."].contains(&name)),
            _ => names.any(|name| {
                let returns = after_parent && (self.snapshot.covers(name) || is_private(name));
                after_parent = name == "..";
                returns
            }),
        };
        if strays {
            return Err(Declined::needs("uses", path));
        }
        Ok(End::Elsewhere)
    }

    fn answer(&mut self, path: &str) -> Result<Entry, Declined> {
        if let Some(entry) = self.entries.get(path) {
            return Ok(entry.clone());
        }
        let entry = if self.copies {
            self.snapshot.copy(path)?
        } else {
            self.snapshot.look(path)?.entry
        };
        self.entries.insert(path.to_owned(), entry.clone());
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

    use super::super::workspace::Workspace;
    use super::*;
    use crate::digest::Digest;
    use crate::sandbox::Mount;
    use crate::store::Store;

    /// Gives the test a snapshot of `/build`, that folder on the host, and a file beside it.
    fn with_snapshot(test: impl FnOnce(&Snapshot<'_>, &std::path::Path, &std::path::Path)) {
        let dir = tempfile::tempdir().unwrap();
        let (build, outside) = (dir.path().join("build"), dir.path().join("outside"));
        fs_err::create_dir_all(build.join("include")).unwrap();
        fs_err::write(build.join("include/a.h"), "a").unwrap();
        fs_err::write(&outside, "of the host").unwrap();
        let store = Store::open(dir.path().join("store")).unwrap();
        let workspace = Workspace::open(&[Mount::writable(&build, "/build")]).unwrap();
        test(&Snapshot::new(&workspace, &store), &build, &outside);
    }

    #[test]
    fn links_and_absent_paths_are_recorded_on_the_way() {
        with_snapshot(|snapshot, build, _| {
            symlink("/build/include", build.join("link")).unwrap();
            let mut trace = Trace::new(snapshot, true);
            for path in ["/build/./link/../link/a.h", "/build/bits/b.h", "/usr/c.h"] {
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
                trace.entries,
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
            let mut trace = Trace::new(snapshot, true);
            for path in ["/build/absolute", "/build/relative", "/build/up/outside"] {
                assert!(trace.read(path).is_err(), "{path}");
            }
            assert!(snapshot.look("/build/up/outside").is_err());
            let is_file = |entry: &Entry| matches!(entry, Entry::File(_));
            assert!(!trace.entries.values().any(is_file));
        });
    }

    #[test]
    fn a_link_that_a_step_leaves_in_the_copy_is_not_written_through() {
        with_snapshot(|snapshot, _, outside| {
            let host_folder = outside.parent().unwrap();
            let mut trace = Trace::new(snapshot, true);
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
            Trace::new(snapshot, true)
                .prepare(Access::Read, copied)
                .unwrap();
            snapshot.look(only_seen).unwrap();
            fs_err::write(build.join("include/a.h"), "swapped").unwrap();
            fs_err::write(build.join("b.h"), "swapped").unwrap();
            let mut later = Trace::new(snapshot, true);
            later.prepare(Access::Read, copied).unwrap();
            assert_eq!(later.entries[copied], Entry::File(Digest::of("a")));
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
                (Access::Read, "/usr/../build/include/a.h"),
                (Access::Read, "/proc/self/cwd/a.h"),
                (Access::Read, "/dev/stdin"),
            ] {
                assert!(
                    Trace::new(snapshot, true).prepare(access, path).is_err(),
                    "{path}"
                );
            }
        });
    }
}
