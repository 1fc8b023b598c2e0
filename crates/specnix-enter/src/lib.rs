//! Uses and debugs results: `run`, `shell` and `prep`, and the host's GPU.
//!
//! A command of the user's runs as a [`Visit`](specnix_sandbox::Visit), which changes what files it
//! sees and guards nothing. Unattended scripts of a spec still run in the build's own sandbox.

mod build_root;
mod driver;
mod error;
mod history;
mod host;
mod native;
mod prep;
mod run_root;
mod source_tree;
mod working_copy;

use std::ffi::OsString;

pub use build_root::in_build;
pub use driver::Driver;
pub use error::Error;
pub use native::native_arches;
pub use prep::{Prepared, prep};
pub use run_root::{only_program, shell_root, with_result};
use specnix_sandbox::Visit;
use specnix_store::Store;
pub use working_copy::use_working_copy;

/// A root that is ready to be entered.
#[derive(Debug)]
pub struct PreparedRoot {
    /// What the user should know first.
    pub notes: Vec<String>,
    /// What may make the command fail.
    pub warnings: Vec<String>,
    visit: Visit,
    /// The words before the user's command.
    launcher: Vec<OsString>,
}

impl PreparedRoot {
    /// Sets a variable for the command.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.visit.env.insert(name.to_owned(), value.into());
    }

    /// Becomes a command in that root, whose paths the store keeps until the command ends.
    ///
    /// It returns only on failure.
    pub fn exec(&self, store: &Store, command: &[OsString]) -> miette::Report {
        match store.keep_across_exec() {
            Ok(()) => self.visit.exec(&[&self.launcher, command].concat()).into(),
            Err(error) => Error::Io(error).into(),
        }
    }
}
