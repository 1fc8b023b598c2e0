//! GPU architectures, the toolchains that support them, fat binaries and offload bundles.
//!
//! Pure: it reads bytes and tables. Running compilers is left to `specnix-compile`.

mod arch;
mod arch_list;
mod bundle;
mod container;
mod fatbin;
mod hip_toolchain;
mod host_file;
mod kernels;
mod listing;
mod processors;
mod toolchain;
mod toolchain_table;

pub use arch::{Arch, ArchError, Vendor};
pub use arch_list::{ArchList, list_macro_names};
pub use container::{Compression, FatbinError, ImageKind};
pub use host_file::is_code_section;
pub use kernels::{Kernel, kernels};
pub use listing::{ListedImage, compiled_arches, is_container, list_images};
pub use processors::amd_processors;
pub use toolchain::{Mismatch, Toolchain, ToolchainError, ToolchainWarning};
pub use toolchain_table::Toolchains;
