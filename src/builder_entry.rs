//! What the program does when a remote builder starts it.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use specnix_compile::shipping::run_order;
use specnix_remote::{AGENT_COMMAND, AgentError, STEP_COMMAND, run_agent};

use super::Printer;

/// Does a builder's part, if Nix or a cluster's worker started the program for that.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let done = match args.next()?.to_str()? {
        STEP_COMMAND => run_order(Path::new("."), &[]).map_err(AgentError::from),
        AGENT_COMMAND => {
            let (archive, out) = (args.next()?, std::env::var_os("out")?);
            let cores = std::env::var("NIX_BUILD_CORES").ok();
            let cores = cores.and_then(|cores| cores.parse().ok().filter(|cores| *cores > 0));
            run_agent(archive.as_ref(), out.as_ref(), cores, &mut io::stderr())
        }
        _ => return None,
    };
    let Err(error) = done else {
        return Some(ExitCode::SUCCESS);
    };
    Printer::new(false, false, true).diagnostic(&error);
    Some(ExitCode::FAILURE)
}
