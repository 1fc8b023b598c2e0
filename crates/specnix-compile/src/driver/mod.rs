//! How a command of nvcc or clang becomes actions. gcc's is one action as it stands.
//!
//! Which files a command reads is not worked out here: a runner watches that as it happens.

mod clang;
mod clang_plan;
mod command;
mod depfile;
mod linker_wrapper;
mod nvcc;
mod nvcc_plan;
mod plan;
mod response_files;
mod shell;

pub(super) use clang::DATE_OPTION;
pub use command::Compiler;
pub(super) use command::{Command, Purpose};
pub(super) use depfile::entered_files;
pub(super) use plan::{Plan, Step};
pub use plan::{PlanError, Stage};
pub(super) use response_files::MOST_RESPONSE_FILES;

use super::unit::Unit;
use super::{Action, Declined};

/// The variables that gcc, the loader and the wrapper read. A name that ends in `_` stands for all
/// that start so.
const HOST_VARIABLES: [&str; 22] = [
    "BINUTILS_ROOT",
    "COLLECT_",
    "COMPILER_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CXX_MODULE_MAPPER",
    "C_INCLUDE_PATH",
    "DEB_GCC_",
    "DEPENDENCIES_OUTPUT",
    "G++_ROOT",
    "GCC_",
    "LANG",
    "LANGUAGE",
    "LC_",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "OBJCPLUS_INCLUDE_PATH",
    "OBJC_INCLUDE_PATH",
    "PATH",
    "PWD",
    "RPM_BUILD_DIR",
    "SUNPRO_DEPENDENCIES",
];

/// Turns one command into actions.
pub(super) trait Driver: Sync {
    /// The variables that it reads beside those of the host's compiler.
    fn variables(&self) -> &'static [&'static str];

    /// Those of a command's arguments that can change its result.
    fn arguments(&self, args: &[String]) -> Vec<String> {
        args.to_vec()
    }

    /// The action that has it print its plan.
    fn dry_run(&self, unit: &Unit<'_>) -> Action;

    /// What that action printed, with nothing that differs from run to run.
    fn steady(&self, action: &Action, printed: &str) -> String;

    /// Reads that text.
    fn plan(&self, unit: &Unit<'_>, printed: &str) -> Result<Plan, Declined>;

    /// The action for a step that is to run `script`. It has no temporary files yet.
    fn action(&self, unit: &Unit<'_>, plan: &Plan, step: &Step, script: String) -> Action;
}

pub(super) fn is_listed(variables: &[&str], name: &str) -> bool {
    (variables.iter()).any(|it| name == *it || (it.ends_with('_') && name.starts_with(it)))
}

impl Compiler {
    pub(super) fn driver(self) -> Option<&'static dyn Driver> {
        match self {
            Self::Gcc => None,
            Self::Nvcc => Some(&nvcc::Nvcc),
            Self::Clang => Some(&clang::Clang),
        }
    }

    /// Whether a variable can change what it gives.
    pub(super) fn reads(self, variable: &str) -> bool {
        let own = self.driver().map(Driver::variables).unwrap_or_default();
        is_listed(&HOST_VARIABLES, variable) || is_listed(own, variable)
    }
}
