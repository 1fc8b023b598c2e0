//! Runs a spec's `%prep` in its sandbox, and writes what it leaves as a git tree.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use miette::{IntoDiagnostic, Result};
use serde::Serialize;
use specnix_base::best_effort::{entries, logged};
use specnix_build::Failure;
use specnix_plan::{Plan, PlannedTarget, recipe};
use specnix_project::ProjectEngine;
use specnix_sandbox::{Finished, Request, Running, Streams};
use walkdir::DirEntry;

use super::build_root::staged;
use super::history::History;
use super::{Error, source_tree};

const NOTING_PATCH: &str = include_str!("../../../derivations/enter/noting-patch.sh");
/// The standard streams become the two that the notes use, and all output goes to the log.
const START: &str = "exec specnix-section prep 7<&0 8>&1 </dev/null >&2";

/// A tree that was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Prepared {
    /// The subject of each commit, the oldest first.
    pub commits: Vec<String>,
    /// What `%prep` left beside its source folder. It is not in the tree.
    pub left_out: Vec<String>,
}

/// The folder in which a sandbox's `%prep` leaves the sources.
struct Sources<'a> {
    inside: &'a str,
    /// The sandbox's `/build`, on this machine.
    build: PathBuf,
}

/// Writes a target's patched source to a new folder, with a commit for each patch.
///
/// If `%prep` fails, the folder holds the tree as it stopped, with the rejects.
pub fn prep(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    target: &PlannedTarget,
    out: &Path,
) -> Result<Prepared> {
    if out.exists() && out.read_dir().map_or(true, |mut it| it.next().is_some()) {
        return Err(Error::NotEmpty(out.to_owned()).into());
    }
    let (step, name) = (&target.build, &plan.graph[&target.build].name);
    let spec = &plan.builds[step].unit.source.spec;
    let scratch = engine.store.scratch()?;
    let script = ("specnix-patch", NOTING_PATCH);
    let mut request = staged(engine, plan, step, scratch.path(), script)?;
    request.args = vec!["-c".into(), START.into()];
    let sources = Sources {
        inside: &recipe::source_folder(spec)?,
        build: scratch.path().join("build"),
    };

    let log = engine.store.cache_dir("prep")?.join(format!("{name}.log"));
    let mut history = History::start(out, &request.env["SOURCE_DATE_EPOCH"])?;
    let unpack = format!("Unpack {}-{}", spec.name, spec.version);
    let finished = run(&request, &log, &sources, &mut history, &unpack)?;
    let tree = sources.on_host()?;
    if let Some(tree) = &tree {
        let is_first = history.subjects.is_empty();
        if finished.exit.success() || is_first {
            let subject = if is_first {
                &unpack
            } else {
                "Run the rest of %prep"
            };
            history.commit(tree, subject, is_first).into_diagnostic()?;
        }
        source_tree::copy(tree, out, |_| true)?;
    }
    let commits = history.finish()?;
    if finished.exit.success() {
        let top = Sources {
            inside: &request.env["RPM_BUILD_DIR"],
            build: sources.build.clone(),
        };
        let left_out = beside(top.on_host()?, tree.as_deref());
        return Ok(Prepared { commits, left_out });
    }
    let mut failure = Failure::of_log(step, name, finished, log).into_diagnostic()?;
    failure.fix = Some(where_it_stopped(out));
    let failed = specnix_build::Error::Failed(Box::new(failure));
    Err(ProjectEngine::explain(plan, failed))
}

fn run(
    request: &Request,
    log: &Path,
    sources: &Sources<'_>,
    history: &mut History,
    unpack: &str,
) -> Result<Finished> {
    let log = fs_err::File::create(log).into_diagnostic()?;
    let mut running = request.spawn(Streams {
        stdin: Stdio::piped(),
        stdout: Stdio::piped(),
        stderr: log.into_file().into(),
    })?;
    follow_notes(&mut running, sources, history, unpack)?;
    Ok(running.wait()?)
}

/// Commits the tree before and after each patch, while the script waits.
fn follow_notes(
    running: &mut Running,
    sources: &Sources<'_>,
    history: &mut History,
    unpack: &str,
) -> Result<(), Error> {
    let notes = BufReader::new(running.stdout.take().expect("a pipe was asked for"));
    let mut answers = running.stdin.take().expect("a pipe was asked for");
    for note in notes.split(b'\n') {
        let note = String::from_utf8_lossy(&note?).into_owned();
        let (subject, always) = match note.split_once(' ').unwrap_or_default() {
            ("after", patch) => (patch.to_owned(), true),
            _ if history.subjects.is_empty() => (unpack.to_owned(), true),
            (_, patch) => (format!("Run %prep as far as {patch}"), false),
        };
        if let Some(tree) = sources.on_host()? {
            history.commit(&tree, &subject, always)?;
        }
        writeln!(answers)?;
    }
    Ok(())
}

impl Sources<'_> {
    /// The folder on this machine, once it exists. A link must not lead the reading elsewhere.
    fn on_host(&self) -> Result<Option<PathBuf>, Error> {
        let elsewhere = || Error::SourcesElsewhere(self.inside.to_owned());
        let below = Path::new(self.inside).strip_prefix("/build");
        match fs_err::canonicalize(self.build.join(below.map_err(|_| elsewhere())?)) {
            Ok(real) if real.starts_with(&self.build) && real.is_dir() => Ok(Some(real)),
            Ok(_) => Err(elsewhere()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// The entries of `top` that are neither the tree, nor in it, nor on the way to it.
fn beside(top: Option<PathBuf>, tree: Option<&Path>) -> Vec<String> {
    let is_apart =
        |it: &Path| tree.is_none_or(|tree| !tree.starts_with(it) && !it.starts_with(tree));
    let apart = top.into_iter().flat_map(entries).filter(|it| is_apart(it));
    let mut names: Vec<_> = apart
        .filter_map(|it| Some(it.file_name()?.display().to_string()))
        .collect();
    names.sort();
    names
}

fn where_it_stopped(out: &Path) -> String {
    let files = source_tree::walk(out)
        .filter_map(logged)
        .map(DirEntry::into_path);
    let rejects = files.filter(|file| file.extension().is_some_and(|it| it == "rej"));
    let mut rejects: Vec<_> = rejects.map(|it| format!("\n  {}", it.display())).collect();
    rejects.sort();
    let held = format!(
        "{} holds the tree as it stopped; `git status` there shows the part that is done",
        out.display()
    );
    match rejects.concat().as_str() {
        "" => held,
        list => format!("{held}. The hunks that did not apply are in:{list}"),
    }
}
