//! What a build tells whoever is watching.

use std::time::Duration;

use specnix_compile::{Compiles, Tally};
use specnix_plan::{NodeId, Recipe};
use specnix_sandbox::Usage;

use super::Forecast;

/// Receives events, from several threads at once.
pub trait Events: Sync {
    /// Takes one event.
    fn emit(&self, event: Event<'_>);
}

impl<F: Fn(Event<'_>) + Sync> Events for F {
    fn emit(&self, event: Event<'_>) {
        self(event);
    }
}

/// Something that happened during a build.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// There is work to do. A build that finds its goals in the store emits nothing.
    Planned(&'a Forecast),
    /// Another process is making this node, and this one waits for it.
    Waiting(&'a NodeId),
    /// A node that was forecast turned out to be in the store.
    Reused(&'a NodeId, Work),
    /// Work on a node began.
    Started(&'a NodeId, Work),
    /// This many bytes of a download have arrived. The count starts again with each try.
    Received(&'a NodeId, u64),
    /// A script printed a line.
    Line(&'a NodeId, &'a str),
    /// One of a root step's compiles has ended, which brings them this far.
    Compiled(&'a NodeId, &'a Tally),
    /// A script has printed and compiled nothing for this long, and is running these commands.
    Silent(&'a NodeId, Duration, &'a str),
    /// A root step left this line in `/out/warnings`.
    Warning(&'a NodeId, &'a str),
    /// A node is in the store.
    Finished {
        /// The node.
        id: &'a NodeId,
        /// What was done.
        work: Work,
        /// The wall time that it took.
        elapsed: Duration,
        /// What its sandbox used, if it had one.
        usage: Option<Usage>,
    },
    /// Nothing is running any more, whether the build succeeded or not.
    Ended,
}

/// Something new in the store, for a push that runs beside the build.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Made {
    /// A node's output.
    Node(NodeId),
    /// More compile steps of a package step that is still running.
    Compiles(Compiles),
}

/// The kind of work that makes a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Fetching a file of this many bytes, or a git tree.
    Download(Option<u64>),
    /// Storing a small text or a file of the project.
    Copy,
    /// Unpacking a package.
    Unpack,
    /// Running a script in busybox.
    ToolStep,
    /// Running a script in a root.
    RootStep,
}

impl Work {
    /// A root needs none.
    pub(super) fn of(recipe: &Recipe) -> Option<Self> {
        Some(match recipe {
            Recipe::Download(file) => Self::Download(Some(file.size)),
            Recipe::Git(_) => Self::Download(None),
            Recipe::Local(_) | Recipe::Text { .. } => Self::Copy,
            Recipe::Unpack { .. } => Self::Unpack,
            Recipe::Run(run) if run.root.is_none() => Self::ToolStep,
            Recipe::Run(_) => Self::RootStep,
            Recipe::Root { .. } => return None,
        })
    }

    /// Whether it counts as a step that is built or reused.
    pub fn is_step(self) -> bool {
        matches!(self, Self::Unpack | Self::ToolStep | Self::RootStep)
    }
}
