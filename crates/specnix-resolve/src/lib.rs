//! Requirements to pinned files: the lock.
//!
//! A [`Resolver`] maps each rpm requirement to packages (`names`), picks their versions from a
//! repository's index (`solver`), and writes both into a [`Lock`]. From then on
//! [`Lock::environment`] gives any target's packages with no index and no network.
//!
//! A *set* is a group of pins with one version of each package: a base such as `bookworm`, a
//! toolkit such as `cuda-12.6`, or one of `prefixes`.
//!
//! Downloading is left to `specnix-fetch`, and roots to `specnix-plan`.

mod catalog;
mod changes;
mod closure;
mod conda;
mod debian;
mod environment;
mod error;
mod index;
mod lock;
mod lock_update;
mod names;
mod prefixes;
mod pypi;
mod repositories;
mod resolver;
mod rocm;
mod run_time;
mod solver;
pub mod sources;
mod toolkit;
mod toolkit_wheels;
mod unresolved;

pub use changes::Change;
pub use environment::{Environment, NotLocked, Package, Presence, Toolkit};
pub use error::Error;
pub use lock::{BUILTINS_VERSION, CommandResult, Generated, Lock, LockError};
pub use names::{is_toolkit_requirement, is_within};
pub use prefixes::OLD_GLIBC;
pub use pypi::{Interpreter, Metadata, PyPi};
pub use repositories::taking_expired_indexes;
pub use resolver::{Asked, Resolver, Update, Want};
pub use rocm::Rocm;
pub use unresolved::Unresolved;

/// The bases that a target may get if it names none, oldest first. What is built on an older one
/// runs on more machines, and CUDA 12's headers clash with newer C libraries.
pub const BASES: [&str; 3] = [DEFAULT_BASE, "trixie", "sid-rocm"];
/// The first of those, and that of the tools.
pub const DEFAULT_BASE: &str = "bookworm";
