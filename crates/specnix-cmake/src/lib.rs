//! Turns a `CMake` folder into a spec and its target.
//!
//! It reads the project's `CMake` files and runs none, since the packages must be known before there
//! is a root to run `CMake` in. Building is left to `specnix-project`, as for any other spec.

mod arches;
mod condition;
mod downloads;
mod error;
mod outline;
mod packages;
mod reader;
mod requirements;
mod syntax;
mod template;
mod variables;

pub use error::Error;
pub use packages::{FileKind, KnownPackage};
pub use template::{Generated, USUAL_CUDA};

/// The file that makes a folder a `CMake` project.
pub const LISTS_FILE: &str = "CMakeLists.txt";
