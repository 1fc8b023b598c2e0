//! Why a command runs whole, in its own sandbox and uncached.

use std::io;
use std::sync::Arc;

use super::PlanError;

/// A reason not to take a command through the cache. None of them fails a build: the real compiler
/// then runs, and has the last word.
#[derive(Debug, Clone, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Declined {
    #[error("the compile cache is turned off")]
    TurnedOff,
    #[error("{0}")]
    Command(String),
    #[error("it {action} {path}")]
    Needs { action: &'static str, path: String },
    #[error("{0} changed while it was being compiled")]
    Changed(String),
    #[error(transparent)]
    Plan(Arc<PlanError>),
    #[error("{0} failed")]
    Failed(String),
    #[error("{0} gave a result that cannot be used again")]
    Unsteady(String),
    #[error("a file of an earlier step went missing again and again")]
    Lost,
    #[error("out of memory: {step} was killed after taking {}", size(*peak))]
    OutOfMemory { step: String, peak: u64 },
    #[error("out of disk space on the store's file system")]
    OutOfDisk,
    #[error("its caller has gone, or another of its steps has failed")]
    Stopped,
    #[error("compiles cannot be watched here ({0})")]
    Unwatchable(String),
    #[error(transparent)]
    Sandbox(Arc<specnix_sandbox::Error>),
    #[error(transparent)]
    Store(Arc<specnix_store::Error>),
    #[error(transparent)]
    Io(Arc<io::Error>),
}

pub(super) fn size(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::DECIMAL)
}

impl Declined {
    pub(super) fn needs(action: &'static str, path: impl Into<String>) -> Self {
        let path = path.into();
        Self::Needs { action, path }
    }

    /// Whether the cause lies in the machine and not in the command, so that the log must show it.
    pub(super) fn is_trouble(&self) -> bool {
        matches!(
            self,
            Self::OutOfMemory { .. }
                | Self::OutOfDisk
                | Self::Lost
                | Self::Unwatchable(_)
                | Self::Sandbox(_)
                | Self::Store(_)
                | Self::Io(_)
        )
    }
}

impl From<io::Error> for Declined {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::OutOfDisk,
            _ => Self::Io(error.into()),
        }
    }
}

impl From<specnix_store::Error> for Declined {
    fn from(error: specnix_store::Error) -> Self {
        match error {
            specnix_store::Error::Io(error) => error.into(),
            other => Self::Store(other.into()),
        }
    }
}

impl From<specnix_sandbox::Error> for Declined {
    fn from(error: specnix_sandbox::Error) -> Self {
        Self::Sandbox(error.into())
    }
}

impl From<PlanError> for Declined {
    fn from(error: PlanError) -> Self {
        Self::Plan(error.into())
    }
}
