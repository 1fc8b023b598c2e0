//! The nodes of a plan. Both executors, the engine and `derivations/nix`, give them this meaning.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use specnix_base::digest::Digest;
use specnix_fetch::{Download, GitTree, PackageFormat};

use super::Local;

/// Names a node within one plan. It enters no hash.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct NodeId(pub(super) String);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One derivation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Node {
    /// The name part of its store path.
    pub name: String,
    /// How it comes to be.
    #[serde(flatten)]
    pub recipe: Recipe,
}

/// How a node comes to be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Recipe {
    /// A downloaded file, addressed by the hash of its bytes.
    Download(Download),
    /// A fetched git tree, addressed by its NAR hash.
    Git(GitTree),
    /// A file or folder of the project.
    Local(Local),
    /// A small file, addressed by the hash of its bytes. A root step finds it executable.
    Text {
        /// Its content.
        text: String,
    },
    /// A package's files. A `.deb` has `bin`, `sbin`, `lib` and `lib64` moved under `usr`.
    Unpack {
        /// The kind of package.
        format: PackageFormat,
        /// Its download.
        archive: NodeId,
    },
    /// A read-only overlay. It has no path of its own.
    Root {
        /// Its layers, the topmost first. That one holds the mount points.
        layers: Vec<NodeId>,
    },
    /// A script's output.
    Run(Run),
}

/// A script that runs with no network. Its output is addressed by its NAR hash.
///
/// With a root, it is a *root step*: `/bin/bash /step/script` runs as user 1000 in the empty
/// folder `/build`, finds each input read-only at `/step/<name>`, and fills the folder `/out`.
///
/// Without one, it is a *tool step*: the graph's busybox runs it with `sh -e` and has its applets
/// on `PATH`. Each input is a variable that holds a path in `/nix/store`, and the script creates
/// `$out`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Run {
    /// The [`Recipe::Root`] that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<NodeId>,
    /// What it may read. In a root step, a name may hold `/`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, NodeId>,
    /// Its environment. The executor adds only `SPECNIX_JOBS`, which is in no hash.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The script.
    pub script: String,
}

impl Run {
    /// Whether it runs the sections of a spec.
    pub fn runs_spec(&self) -> bool {
        self.inputs.keys().any(|name| name.starts_with("sections/"))
    }
}

impl Recipe {
    /// The nodes that this one is made from.
    pub fn inputs(&self) -> Vec<&NodeId> {
        match self {
            Self::Download(_) | Self::Git(_) | Self::Local(_) | Self::Text { .. } => Vec::new(),
            Self::Unpack { archive, .. } => vec![archive],
            Self::Root { layers } => layers.iter().collect(),
            Self::Run(run) => run.root.iter().chain(run.inputs.values()).collect(),
        }
    }

    /// The hash of the content, where that is known without building.
    pub fn pinned_hash(&self) -> Option<Digest> {
        match self {
            Self::Download(download) => Some(download.sha256),
            Self::Git(tree) => Some(tree.sha256),
            Self::Local(local) => Some(local.sha256),
            Self::Text { text } => Some(Digest::of(text)),
            Self::Unpack { .. } | Self::Root { .. } | Self::Run(_) => None,
        }
    }
}
