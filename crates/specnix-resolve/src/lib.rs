//! Requirements to pinned files: the lock.
//!
//! A [`Resolver`] maps each rpm requirement to packages (`names`), picks their versions from a
//! repository's index (`solver`), and writes both into a [`Lock`]. From then on
//! [`Lock::environment`] gives any target's packages with no index and no network.
//!
//! A *set* is a group of pins with one version of each package: a base such as `bookworm`, or a
//! toolkit such as `cuda-12.6`.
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
mod repositories;
mod resolver;
mod rocm;
mod run_time;
mod solver;
pub mod sources;
mod toolkit;
mod unresolved;

pub use changes::Change;
pub use environment::{Environment, NotLocked, Package, Presence, Toolkit};
pub use error::Error;
pub use lock::{BUILTINS_VERSION, CommandResult, Generated, Lock, LockError};
pub use names::{is_toolkit_requirement, is_within};
pub use repositories::taking_expired_indexes;
pub use resolver::{Asked, Resolver, Update, Want};
pub use rocm::Rocm;
pub use unresolved::Unresolved;

/// The base of a target that names none. CUDA 12's headers clash with newer C libraries.
pub const DEFAULT_BASE: &str = "bookworm";
