//! The description of a sandboxed process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// A process and all that it can see.
///
/// Besides its root and mounts it gets a minimal `/dev`, a read-only `/proc`, a loopback
/// interface and, unless a mount takes that place, an empty `/tmp` in memory.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(
    clippy::unsafe_derive_deserialize,
    reason = "its fields are public, so no `unsafe` relies on their values"
)]
pub struct Request {
    /// The program's path inside the sandbox. `PATH` is not searched.
    pub program: PathBuf,
    /// Its arguments, without its own name.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
    /// The folder that it starts in.
    pub cwd: PathBuf,
    /// What `/` holds.
    pub root: Root,
    /// Files and folders of the host, in any order.
    pub mounts: Vec<Mount>,
    /// What it may use.
    pub limits: Limits,
}

/// What `/` holds. It is always read-only.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Root {
    /// Only mount points.
    Empty,
    /// The host's `/usr`, and the links and loader cache that its programs need.
    HostUsr,
    /// An overlay of folders, the topmost first.
    Layers(Vec<PathBuf>),
}

/// A file or folder of the host, shown inside.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Mount {
    /// Its path on the host. Links are followed.
    pub source: PathBuf,
    /// Its absolute path inside. The mount point is created, hiding any link of the root on the
    /// way to it. Below another mount it is created in that one's source, if it is missing there.
    pub target: PathBuf,
    /// Whether the process may change it.
    pub writable: bool,
}

/// Bounds on a sandbox. The default is none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// The wall time after which every process is killed.
    pub time: Option<Duration>,
    /// The bytes of address space for each process, and of each folder that lives in memory.
    pub address_space: Option<u64>,
}

impl Request {
    /// Runs a program in `/`, with no arguments, environment, mounts or limits.
    pub fn new(root: Root, program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: PathBuf::from("/"),
            root,
            mounts: Vec::new(),
            limits: Limits::default(),
        }
    }
}

impl Mount {
    /// A mount that the process cannot change.
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
            writable: false,
        }
    }

    /// A mount that the process can change.
    pub fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            writable: true,
            ..Self::read_only(source, target)
        }
    }
}
