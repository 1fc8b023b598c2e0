//! The builder's end: the program of `derivations/builders/order.nix`.
//!
//! It succeeds whatever the step does, so a derivation that fails means a builder that failed.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use specnix_compile::shipping::{REPORT, WorkerError, run_order};
use specnix_sandbox::{Finished, JOBS_VARIABLE, Request, Streams, for_each_line};

use super::request::{FILES, FINISHED, InputArchive, RemoteRequest};

/// The first argument that makes the program act as the agent.
pub const AGENT_COMMAND: &str = "__agent";
/// Tells a step's lines from Nix's own.
pub(super) const LINE_MARK: &str = "specnix| ";
/// The file of an output that holds all that a package printed.
pub const LOG: &str = "log";

/// The builder could not run a request.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AgentError {
    /// Its files could not be handled.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its sandbox could not be made.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] specnix_sandbox::Error),
    /// Either, for a compile step.
    #[error(transparent)]
    Step(#[from] WorkerError),
}

/// Runs the request in an archive, and fills the new folder `out`. `live` gets the log as it comes.
///
/// `cores` is the builder's own job count, if it has one.
pub fn run_agent(
    archive: &Path,
    out: &Path,
    cores: Option<usize>,
    live: &mut dyn Write,
) -> Result<(), AgentError> {
    let files = out.join(FILES);
    let (mut request, discarded) = match InputArchive::open(archive, &files)? {
        RemoteRequest::Package { request, discarded } => (request, discarded),
        RemoteRequest::Steps { layers, count } => return run_steps(&layers, count, out),
    };
    let sent = files_below(&files)?;
    for mount in &mut request.mounts {
        mount.source = files.join(&mount.source);
    }
    if let Some(jobs) = request.env.get_mut(JOBS_VARIABLE) {
        let cores = cores.map_or_else(|| std::thread::available_parallelism().map(Into::into), Ok);
        *jobs = cores?.to_string();
    }

    let finished = run_logged(&request, out, live)?;

    for folder in discarded {
        specnix_store::remove_tree(files.join(folder))?;
    }
    for file in sent {
        match fs_err::remove_file(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed?,
        }
    }
    let finished = serde_json::to_vec(&finished).map_err(io::Error::from)?;
    Ok(fs_err::write(out.join(FINISHED), finished)?)
}

fn files_below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        files.extend((!entry.file_type().is_dir()).then(|| entry.into_path()));
    }
    Ok(files)
}

/// Runs them side by side, and leaves each one's report under its number.
fn run_steps(layers: &[PathBuf], count: usize, out: &Path) -> Result<(), AgentError> {
    let run = |number: usize| {
        let parcel = out.join(FILES).join(number.to_string());
        run_order(&parcel, layers)?;
        fs_err::rename(parcel.join(REPORT), out.join(number.to_string()))?;
        Ok::<_, AgentError>(())
    };
    std::thread::scope(|scope| {
        let steps: Vec<_> = (0..count).map(|it| scope.spawn(move || run(it))).collect();
        (steps.into_iter()).try_for_each(|it| it.join().expect("no step panics"))
    })?;
    Ok(specnix_store::remove_tree(out.join(FILES))?)
}

fn run_logged(request: &Request, out: &Path, live: &mut dyn Write) -> Result<Finished, AgentError> {
    let mut log = fs_err::File::create(out.join(LOG))?;
    let (streams, output) = Streams::with_one_pipe()?;
    let running = request.spawn(streams)?;
    for_each_line(output, |line, text| {
        log.write_all(line)?;
        writeln!(live, "{LINE_MARK}{text}")
    })?;
    Ok(running.wait()?)
}
