//! Drives evaluate → resolve → plan → build for one project.
//!
//! Errors here are reports for people: each part's own typed error, passed on whole.
//! Printing them is left to the commands.

mod adjustments;
mod bases;
mod build_requires;
mod draft_roots;
mod engine;
mod evaluate;
mod failure;
mod files;
mod flake;
mod folder;
mod generated;
mod init;
mod inputs;
mod link;
mod locking;
mod loose;
mod missing;
mod nix_paths;
mod nix_store;
mod open;
mod own_files;
mod payload_arches;
mod planning;
mod provides;
mod provides_cache;
mod push;
mod python_extras;
mod relink;
mod rich;
mod root_contents;
mod root_filler;
mod source_package;
pub mod spec_host;
mod supply;
mod target_check;

pub use adjustments::Adjustments;
pub use engine::{Options, ProjectEngine};
pub use files::{LOCK_FILE, RESULTS_FILE, name_in};
pub use flake::{Flake, FlakeInput};
pub use folder::is_folder;
pub use init::{Initialised, find_specs, init, init_cmake};
pub use inputs::state_of_inputs;
pub use locking::{Locked, ProjectLocker};
pub use nix_store::{
    NixOutput, NixStore, downloads_of, nix_version, rebuild_with_nix, result_to_nix,
};
pub use open::{Project, is_spec};
pub use payload_arches::arches_in;
pub use planning::{Planned, ProjectPlanner};
pub use push::{LinkedIn, Push, PushError, PushOrder, Pushed};
pub use source_package::{is_source_package, unpack_source_packages};
pub use supply::supply;
