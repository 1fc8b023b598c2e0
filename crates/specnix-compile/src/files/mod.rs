//! The files that a compile looks at, and whether they are still the same.
//!
//! Each call that names a file is watched, so nothing has to be known about flags: headers,
//! `.incbin`, response files and `__has_include` are all seen alike. A result rests on each file,
//! link and folder on the way, the compiler and its libraries among them, and on the absence of
//! each path that was missed. The rest of the root does not count.

mod host;
mod reads;
mod root;
mod snapshot;
mod trace;
mod workspace;

pub(super) use host::{FOLDER_VARIABLE, HostFiles, boot_id, names_folder};
pub(super) use reads::{Entry, Lookups, Reads, RootReads, STORE_TIME, variable_change};
pub(super) use root::RootFiles;
pub(super) use snapshot::Snapshot;
pub(super) use trace::Trace;
pub(super) use workspace::{Workspace, below};

/// Where the wrapper keeps nvcc's temporary files. Each action has a folder of its own there.
pub(super) const TEMPORARY_FOLDER: &str = "/tmp/specnix-compile";
/// An action's time zone, which does not exist and so means UTC. The C library looks for it when
/// it first spells a date, as for `__DATE__` or `__TIMESTAMP__`, however the macro came to be used.
pub(super) const CLOCK_MARKER: &str = "/specnix-time-zone";
