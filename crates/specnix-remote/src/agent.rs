//! The builder's end: the program of `derivations/builders/order.nix`.
//!
//! It succeeds whatever the step does, so a derivation that fails means a builder that failed.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use specnix_sandbox::{JOBS_VARIABLE, Request, Seen, Streams, for_each_line};

use super::request::{FILES, InputArchive, REPORT, Report};

/// The first argument that makes the program act as the agent.
pub const AGENT_COMMAND: &str = "__agent";
/// Tells a step's lines from Nix's own.
pub(super) const LINE_MARK: &str = "specnix| ";
/// The file of an output that holds all that an unwatched step printed.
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
    let mut order = InputArchive::open(archive, &files)?;
    let sent = files_below(&files)?;
    for mount in &mut order.request.mounts {
        mount.source = files.join(&mount.source);
    }
    if let Some(jobs) = order.request.env.get_mut(JOBS_VARIABLE) {
        let cores = cores.map_or_else(|| std::thread::available_parallelism().map(Into::into), Ok);
        *jobs = cores?.to_string();
    }

    let report = if order.watched {
        run_watched(&order.request, out)?
    } else {
        run_logged(&order.request, out, live)?
    };

    for folder in &order.discarded {
        specnix_store::remove_tree(files.join(folder))?;
    }
    for file in sent {
        match fs_err::remove_file(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed?,
        }
    }
    let report = serde_json::to_vec(&report).map_err(io::Error::from)?;
    Ok(fs_err::write(out.join(REPORT), report)?)
}

fn files_below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        files.extend((!entry.file_type().is_dir()).then(|| entry.into_path()));
    }
    Ok(files)
}

fn run_watched(request: &Request, out: &Path) -> Result<Report, AgentError> {
    let (mut calls, mut known) = (Vec::new(), HashSet::new());
    let finished = request.run_watched::<AgentError>(out, |seen| {
        if let Seen::Path(access, path) = seen {
            let call = (access, path.display().to_string());
            calls.extend(known.insert(call.clone()).then_some(call));
        }
        Ok(())
    })?;
    Ok(Report { finished, calls })
}

fn run_logged(request: &Request, out: &Path, live: &mut dyn Write) -> Result<Report, AgentError> {
    let mut log = fs_err::File::create(out.join(LOG))?;
    let (streams, output) = Streams::with_one_pipe()?;
    let running = request.spawn(streams)?;
    for_each_line(output, |line, text| {
        log.write_all(line)?;
        writeln!(live, "{LINE_MARK}{text}")
    })?;
    Ok(Report {
        finished: running.wait()?,
        calls: Vec::new(),
    })
}
