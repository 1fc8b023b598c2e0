//! Guesses the files that an action will look at, without running a preprocessor.
//!
//! A guess starts from the files that the command names, and from those that earlier guesses for
//! its program lacked. It then follows what each of them [needs](super::needs).

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_sandbox::Access;

use super::needs::{self, Need};
use crate::action_cache::LocalCache;
use crate::driver::MOST_RESPONSE_FILES;
use crate::files::{Entry, Lookups, Trace};
use crate::{Declined, Job, Kind, Rank, Stage, lock, logged};

const SEARCH_OPTIONS: [&str; 8] = [
    "-I",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-internal-isystem",
    "-internal-externc-isystem",
    "--include-path",
    "--system-include",
];
const OUTPUT_OPTIONS: [&str; 5] = ["-o", "-MF", "-MT", "-MQ", "-dependency-file"];
const LIBRARY_FOLDERS: &str = "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64";
/// What nearly every program opens. Most go on without it, so to learn of each would cost a whole run.
const ROUTINE: [&str; 8] = [
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/lib/x86_64-linux-gnu/libc.so.6",
    "/lib64/ld-linux-x86-64.so.2",
    "/tmp",
    "/usr/lib/x86_64-linux-gnu/gconv/gconv-modules",
    "/usr/lib/x86_64-linux-gnu/gconv/gconv-modules.cache",
    "/usr/share/locale/locale.alias",
];
const LARGEST_HEADER: u64 = 8 << 20;
/// Each action is sent with all its program's hints, so they start afresh at this size.
const MOST_LEARNT: usize = 4000;
/// A wrong guess fails at once, as a rule. One that has lasted so long is worth following.
const HEAD_START: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What the guesses for one root, or one checkout, have in common.
#[derive(Debug)]
pub(crate) struct Guesser {
    pub(super) cache: LocalCache,
    scope: Digest,
    /// The hints are kept between builds.
    by_program: Mutex<BTreeMap<String, Hints>>,
    /// For each program, the action that tries first, and since when.
    first_guesses: Mutex<HashMap<String, (Rank, Instant)>>,
    scans: Mutex<Scans>,
}

/// What earlier guesses for one program lacked.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Hints {
    paths: BTreeSet<String>,
    /// The folders in which the compiler looks for headers without being told.
    search: BTreeSet<String>,
    has_held: bool,
}

/// One that has gone stale costs a second try, and no more.
#[derive(Debug, Default)]
struct Scans {
    needs: HashMap<Digest, Arc<[Need]>>,
    /// The paths that those led to, by the folders that were searched and then by file.
    edges: HashMap<Digest, HashMap<String, Edges>>,
}

/// A file's hash when it was scanned, and the paths that it leads to.
type Edges = (Digest, Arc<[String]>);

/// One guess in the making.
struct Walk<'a> {
    job: &'a Job<'a>,
    trace: Trace<'a>,
    search: Vec<String>,
    libraries: String,
    found: HashMap<Need, Vec<String>>,
}

impl Guesser {
    pub(crate) fn new(cache: &LocalCache, scope: Digest) -> Self {
        Self {
            cache: cache.clone(),
            scope,
            by_program: Mutex::default(),
            first_guesses: Mutex::default(),
            scans: Mutex::default(),
        }
    }

    /// Returns the paths, and the folders in which it looked for headers.
    pub(super) fn guess(&self, job: &Job<'_>) -> Result<(Lookups, Vec<String>), Declined> {
        let (action, hints) = (job.action, self.hints(job.action.program(), Hints::clone));
        let libraries = action.env.get("LD_LIBRARY_PATH").map_or("", String::as_str);
        let mut walk = Walk {
            job,
            trace: job.start(Trace::looking(job.snapshot))?,
            search: hints.search.into_iter().collect(),
            libraries: [libraries, LIBRARY_FOLDERS].join(":"),
            found: HashMap::new(),
        };
        let mut starts = walk.read_command();
        starts.extend(walk.read_environment());
        starts.extend(ROUTINE.map(Into::into));
        for path in hints.paths {
            match path.strip_suffix('/') {
                Some(folder) => walk.list(folder),
                None => starts.push(path),
            }
        }

        let folders = Digest::of_json(&(&walk.search, &walk.libraries, &action.cwd));
        let (mut left, mut seen) = (vec![Arc::<[String]>::from(starts)], HashSet::new());
        while let Some(paths) = left.pop() {
            for path in paths.iter().filter(|it| it.starts_with('/')) {
                if !seen.contains(path) && seen.insert(path.clone()) {
                    left.extend(walk.visit(path, folders, &self.scans));
                }
            }
        }
        Ok((walk.trace.lookups, walk.search))
    }

    pub(super) fn wait_for_first_guess(&self, job: &Job<'_>) {
        let program = job.action.program();
        while !self.hints(program, |it| it.has_held) && !(job.is_stopped)() {
            let (mut first_guesses, now) = (lock(&self.first_guesses), Instant::now());
            let (rank, since) = first_guesses
                .entry(program.into())
                .or_insert((job.rank, now));
            if *rank == job.rank {
                *since = now;
            }
            if *rank == job.rank || now - *since > HEAD_START {
                return;
            }
            drop(first_guesses);
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Notes what a guess lacked, and whether it held all the same.
    pub(super) fn learn(&self, program: &str, paths: Vec<String>, search: Vec<String>, held: bool) {
        let mut by_program = lock(&self.by_program);
        let hints = by_program.entry(program.into()).or_default();
        if paths.is_empty() && (hints.has_held || !held) {
            return;
        }
        if hints.paths.len() > MOST_LEARNT {
            hints.paths.clear();
        } else if let Some(kept) = self.cache.note::<Hints>(&(self.scope, program)) {
            // Each compile of the launcher is a process.
            hints.paths.extend(kept.paths);
            hints.search.extend(kept.search);
        }
        hints.paths.extend(paths);
        hints.search.extend(search);
        hints.has_held |= held;
        logged(self.cache.add_note(&(self.scope, program), hints));
    }

    fn hints<T>(&self, program: &str, read: impl FnOnce(&Hints) -> T) -> T {
        let kept = || self.cache.note(&(self.scope, program)).unwrap_or_default();
        let mut by_program = lock(&self.by_program);
        read(by_program.entry(program.into()).or_insert_with(kept))
    }
}

impl Walk<'_> {
    /// Takes the folders to search from the command, and returns the paths that it may name.
    fn read_command(&mut self) -> Vec<String> {
        let action = self.job.action;
        let words = match &action.args[..] {
            [_, option, script] if option == "-c" => shlex::split(script).unwrap_or_default(),
            words => words.to_vec(),
        };
        let expanded = action.compiler.expand(&words, MOST_RESPONSE_FILES, |file| {
            let text = self.trace.read(&action.absolute(file))?;
            shlex::split(&text).ok_or_else(|| Declined::needs("has unclosed quotes in", file))
        });
        let words = expanded.unwrap_or(words);

        let (mut paths, mut included) = (vec![action.args[0].clone()], Vec::new());
        let previous = std::iter::once("").chain(words.iter().map(String::as_str));
        for (previous, word) in previous.zip(&words) {
            let attached = SEARCH_OPTIONS.iter().find_map(|it| word.strip_prefix(it));
            let folder = attached.map(|it| it.trim_start_matches('='));
            if ["", "&&"].contains(&previous) {
                paths.extend(self.programs(word));
            }
            match folder.or(SEARCH_OPTIONS.contains(&previous).then_some(word)) {
                Some("") => {}
                Some(folder) => self.search.push(action.absolute(folder)),
                None if OUTPUT_OPTIONS.contains(&previous) => {
                    paths.extend(word.rsplit_once('/').map(|it| action.absolute(it.0)));
                }
                None if word.starts_with('-') => {}
                None => {
                    paths.push(action.absolute(word));
                    included.extend((previous == "-include").then(|| Need::Angled(word.clone())));
                }
            }
        }
        // gcc reads this one unasked.
        included.push(Need::Angled("stdc-predef.h".into()));
        for need in included {
            paths.extend(self.search_for(need));
        }
        paths.extend_from_slice(&self.search);
        paths
    }

    /// Returns the paths that the action's variables lead to.
    fn read_environment(&mut self) -> Vec<String> {
        let (action, mut paths) = (self.job.action, Vec::new());
        for (name, value) in &action.env {
            match name.as_str() {
                "PATH" | "LD_LIBRARY_PATH" | "LD_PRELOAD" | "SPECNIX_COMPILER" => {
                    paths.extend(value.split(':').map(Into::into));
                }
                "NVVMIR_LIBRARY_DIR" if action.kind == Kind::Step(Stage::Device) => {
                    self.list(value);
                }
                "LANG" | "LC_ALL" | "LC_CTYPE" => {
                    let locale = format!("/usr/lib/locale/{}", value.replace("UTF-8", "utf8"));
                    self.list(&locale);
                    self.list(&format!("{locale}/LC_MESSAGES"));
                }
                _ => {}
            }
        }
        // bash looks its user up. A root's list of those is nobody's secret.
        let users = ["/etc/nsswitch.conf", "/etc/passwd"].map(Into::into);
        paths.extend(users.into_iter().filter(|_| !action.is_on_host()));
        // It comes last, when the compile has been paid for.
        paths.extend(self.programs("as").into_iter().filter(|_| action.is_last()));
        paths
    }

    /// Where a shell may find the first word of a command, as `ptxas` or `$CICC_PATH/cicc`.
    fn programs(&self, word: &str) -> Vec<String> {
        let in_variable = word.strip_prefix('$').and_then(|it| it.split_once('/'));
        let (variable, name) = in_variable.unwrap_or(("PATH", word));
        let folders = self.job.action.env.get(variable).map_or("", String::as_str);
        folders
            .split(':')
            .map(|it| format!("{it}/{name}"))
            .collect()
    }

    fn list(&mut self, folder: &str) {
        let Some((folder, Entry::Folder)) = self.trace.find(folder) else {
            return;
        };
        for name in self.trace.names(&folder).unwrap_or_default() {
            self.trace.find(&format!("{folder}/{name}"));
        }
    }

    /// Takes a path into the guess, and returns those that its file leads to.
    fn visit(
        &mut self,
        path: &str,
        folders: Digest,
        scans: &Mutex<Scans>,
    ) -> Option<Arc<[String]>> {
        let (path, entry) = self.trace.find(path)?;
        let (Entry::File(digest) | Entry::Executable(digest)) = entry else {
            return None;
        };
        if matches!(entry, Entry::Executable(_)) {
            // For its interpreter. If it may not run, the replay says so.
            self.trace.prepare(Access::Execute, &path).ok();
        }
        // Held all through a scan, or each of a build's first units would make the same ones.
        let mut scans = lock(scans);
        let Scans { needs, edges } = &mut *scans;
        let edges = edges.entry(folders).or_default();
        if let Some((_, known)) = edges.get(&path).filter(|it| it.0 == digest) {
            return Some(Arc::clone(known));
        }
        let scan = || self.scan(&path, &entry).unwrap_or_default().into();
        let needs = Arc::clone(needs.entry(digest).or_insert_with(scan));
        let (folder, _) = path.rsplit_once('/')?;
        // In a root, a compiler is our wrapper, and the real one lies beside it.
        // The loader asks after the folders of a RUNPATH.
        let mut next = Vec::new();
        if matches!(entry, Entry::Executable(_)) {
            next.push(format!("{path}.real"));
            next.extend(["lib", "lib64"].map(|it| format!("{folder}/../{it}")));
        }
        for need in needs.iter() {
            let beside = match need {
                Need::Quoted(name) => Some(crate::action::absolute(folder, name)),
                Need::Library(name) => Some(format!("{folder}/../lib/{name}")),
                Need::Angled(_) => None,
            };
            next.extend(beside.filter(|it| self.trace.find(it).is_some()));
            next.extend(self.search_for(need.clone()));
        }
        let next = Arc::<[String]>::from(next);
        edges.insert(path, (digest, Arc::clone(&next)));
        Some(next)
    }

    fn scan(&self, path: &str, entry: &Entry) -> Option<Vec<Need>> {
        let snapshot = self.job.snapshot;
        let libraries = snapshot.place(path).and_then(|it| needs::libraries(&it));
        libraries.or_else(|| {
            let found = snapshot.describe(path, entry).ok()?;
            let text = (found.size <= LARGEST_HEADER).then(|| snapshot.read(path, &found))?;
            Some(needs::includes(&text.ok()?))
        })
    }

    /// Every match counts and not the first alone, which serves `#include_next` too.
    fn search_for(&mut self, need: Need) -> Vec<String> {
        let search = |need: &Need| {
            let (name, folders): (_, Vec<_>) = match need {
                Need::Library(name) => (name, self.libraries.split(':').collect()),
                Need::Quoted(name) | Need::Angled(name) => {
                    (name, self.search.iter().map(String::as_str).collect())
                }
            };
            let paths = folders.iter().map(|folder| format!("{folder}/{name}"));
            paths.filter(|it| self.trace.find(it).is_some()).collect()
        };
        self.found.entry(need).or_insert_with_key(search).clone()
    }
}
