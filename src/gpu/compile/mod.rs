//! What a compiler's command line asks for, and the steps that nvcc or clang would take for it.
//!
//! Which files a command reads is not worked out here: the engine watches that as it happens.

mod clang;
mod command;
mod depfile;
mod plan;

pub use clang::{DATE_OPTION, with_date_trap, with_steady_names};
pub use command::{Command, Compiler, Purpose, without_threads};
pub use depfile::{DepfileStyle, entered_files};
pub use plan::{DeviceCompile, Plan, PlanError, Stage, Step};
