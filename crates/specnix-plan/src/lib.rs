//! Specs and a lock, turned into a graph of derivations.
//!
//! It runs nothing: that is left to `specnix-build`, or to Nix.

/// The text of a file in a folder of `derivations`, or the name and the text of each of several.
macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        [$(($name, embedded!($folder / $name))),*]
    };
    ($folder:literal / $name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../derivations/", $folder, "/", $name))
    };
}

mod cmake;
mod compilers;
mod file;
mod gpu_check;
mod graph;
mod node;
mod planner;
mod prefixes;
pub mod recipe;
mod results;
mod rocm;
mod root;
mod shell;
pub mod sources;
mod target_spec;
mod toolchains;
mod triggers;
mod unit;
mod user_root;
mod view;

pub use file::{Plan, PlanInputs, PlannedTarget};
pub use graph::Graph;
pub use node::{Node, NodeId, Recipe, Run};
pub use planner::{Planner, SpecBuild};
pub use results::{Recorded, Results, ResultsError};
pub use specnix_resolve::sources::LocalPath as Local;
pub use target_spec::{TargetSpec, is_rocm_requirement};
pub use toolchains::{check_toolchain, expanded};
pub use unit::{Goal, Unit, units_in_order, with_providers};
pub use user_root::UserRoot;
