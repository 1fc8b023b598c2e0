//! Nix's remote builders.
//!
//! A package's sandbox request, or a `batch` of compile steps, becomes an archive, and that the
//! input of a derivation. The `client` has a local `nix` ship it, and the `agent` runs it there.

mod agent;
mod batch;
mod client;
mod request;

pub use agent::{AGENT_COMMAND, AgentError, LOG, run_agent};
pub(crate) use batch::Batches;
pub(crate) use client::NixClient;
pub use client::RemoteOutput;
pub use request::InputArchive;
pub(crate) use request::RemoteRequest;
