//! Runs one fully described process in namespaces. It knows nothing of rpm or GPUs.
//!
//! A [`Request`] becomes a list of set-up actions (`setup`), which a forked child carries out
//! (`child`) while the caller holds a [`Running`]. There is no weaker mode to fall back on: a
//! [`HostProcess`] is only watched, and is for commands that the user would run unconfined anyway.
//!
//! A sandbox has its own user, mount, PID, network, UTS, IPC and cgroup namespaces, no
//! capabilities, and umask 022. Its system calls are not filtered.

#[allow(unsafe_code, reason = "makes system calls that have no safe wrapper")]
mod action;
#[allow(
    unsafe_code,
    reason = "forks, and makes system calls that have no safe wrapper"
)]
mod child;
mod disguise;
mod error;
mod host;
#[allow(
    unsafe_code,
    reason = "`getdents64` has no safe wrapper for raw entries"
)]
mod listings;
mod log;
mod machine;
mod obstacle;
mod processes;
mod report;
mod request;
mod running;
#[allow(unsafe_code, reason = "seccomp has no safe wrapper")]
mod seccomp;
mod setup;
mod visit;
#[allow(unsafe_code, reason = "seccomp has no safe wrapper")]
mod watch;

pub use disguise::Disguise;
pub use error::Error;
pub use host::{HOST_TEMPORARY_FOLDER, HostProcess, WORKING_FOLDER};
pub use log::{for_each_line, printable};
pub use machine::{Machine, SECCOMP_PROFILE};
pub use obstacle::Obstacle;
pub use processes::Processes;
pub use report::{Exit, Finished, Usage};
pub use request::{Limits, Mount, Request, Root};
pub use running::{Captured, Running, Stopper, Streams, probe};
pub use visit::Visit;
pub use watch::{Access, Seen};

/// Tells a script how many jobs to run.
pub const JOBS_VARIABLE: &str = "SPECNIX_JOBS";
/// The user and group id of every sandboxed process.
pub const USER_ID: u32 = 1000;
