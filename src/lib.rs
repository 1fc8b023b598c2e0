//! The commands of specnix, and the work that only a command does.
//!
//! Locking, planning and building are left to the crates under `crates/`. Only `cli` prints; all
//! else returns values and emits events. specnix is not a package manager: it installs nothing on
//! the host and runs no scriptlet.

pub mod attest;
pub mod audit;
mod best_effort;
pub mod cli;
pub mod enter;
pub mod export;
