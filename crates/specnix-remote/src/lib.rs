//! Runs steps on other machines: a Remote Execution `cluster`, or Nix's remote builders.
//!
//! Either gets specnix itself as its program, which there gives each step the same root as here. So it
//! needs nothing installed, and gives the same bytes. [`Builders`] counts their slots, and is the
//! compile cache's remote runner. Which packages go whole is left to `specnix-build`.

mod builders;
mod cluster;
mod machines;
mod nix;
mod runner;
mod usage;

pub use builders::{BuilderSlot, Builders, BuildersError, Sending, Settings};
pub use cluster::STEP_COMMAND;
pub use machines::{Machine, MachinesError};
pub use nix::{AGENT_COMMAND, AgentError, InputArchive, LOG, RemoteOutput, run_agent};
use specnix_compile::Declined;
pub use usage::BuilderUsage;

/// Why a step that was sent gave no report.
#[derive(Debug, Clone)]
enum SendError {
    /// It is this machine's doing, or the step is no longer wanted.
    Here(Declined),
    /// Another try may well succeed.
    Lost(String),
    /// No step will, for now.
    Down(String),
}

impl<E: Into<Declined>> From<E> for SendError {
    fn from(error: E) -> Self {
        Self::Here(error.into())
    }
}
