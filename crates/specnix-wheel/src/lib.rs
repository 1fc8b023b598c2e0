//! Turns a Python source package and a matrix of releases into a spec and its targets.
//!
//! Building them is left to `specnix-project`, as for any other spec.

mod active;
mod error;
mod generated;
mod index;
mod matrix;
mod package;
mod release;
mod source;
mod template;

pub use active::ActiveEnvironment;
pub use error::Error;
pub use generated::Generated;
pub use index::publish;
pub use matrix::{Cell, Matrix};
pub use package::Package;
pub use release::{CudaRelease, PythonRelease, TorchRelease};
pub use source::Source;
pub use template::{BuildOptions, Variable};
