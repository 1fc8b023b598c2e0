//! Why a sandbox did not start, or did not end as it should.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use super::action::Action;
use super::{Machine, Obstacle};

const WITHOUT_SANDBOX: &str = "Without a sandbox, `specnix cached -- COMMAND` still speeds up any build, \
    and `specnix build --cache URL` still gives what a cache has.";

/// A sandbox that could not be started or followed to its end.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// The machine does not allow what a sandbox needs.
    #[error("the sandbox could not {action}: {obstacle}")]
    #[diagnostic(code(specnix::sandbox::blocked), help("{}\n{WITHOUT_SANDBOX}", obstacle.fix_on(&Machine::this())))]
    Blocked {
        /// What was tried.
        action: String,
        /// What stands in the way.
        obstacle: Obstacle,
        /// The kernel's answer.
        source: io::Error,
    },
    /// A part of the set-up failed for a reason that lies in the request.
    #[error("the sandbox could not {action}")]
    #[diagnostic(code(specnix::sandbox::setup))]
    Setup {
        /// What was tried.
        action: String,
        /// The kernel's answer.
        source: io::Error,
    },
    /// The sandbox was set up, but its program is missing or cannot run.
    #[error("the sandbox could not run {program}")]
    #[diagnostic(code(specnix::sandbox::not_started))]
    NotStarted {
        /// Its path inside.
        program: String,
        /// The kernel's answer.
        source: io::Error,
    },
    /// A layer or a mount's source is not there.
    #[error("a file for the sandbox is missing")]
    MissingSource(#[source] io::Error),
    /// A mount's target is relative, is `/`, or holds `..`.
    #[error("cannot mount at `{}`: a target is an absolute path below `/`, without `..`", .0.display())]
    BadTarget(PathBuf),
    /// A path, argument or variable that no process can be given.
    #[error("`{}` holds a NUL byte, which a process cannot be given", .0.to_string_lossy().escape_debug())]
    NulByte(OsString),
    /// Forking, or talking to the child, failed.
    #[error("could not run the sandbox's process")]
    Process(#[source] io::Error),
    /// The sandbox ended without a report.
    #[error("the sandbox was killed from outside")]
    #[diagnostic(help("if nobody killed it, the machine may have run out of memory"))]
    Vanished,
    /// A captured process printed more than was allowed.
    #[error("the command printed more than {limit} bytes")]
    TooMuchOutput {
        /// The most bytes that a stream could hold.
        limit: u64,
    },
}

impl Error {
    /// The kernel's answer, if it refused a part of the set-up.
    pub fn refusal(&self) -> Option<&io::Error> {
        match self {
            Self::Blocked { source, .. } | Self::Setup { source, .. } => Some(source),
            _ => None,
        }
    }

    pub(super) fn of(action: &Action, errno: i32) -> Self {
        let source = io::Error::from_raw_os_error(errno);
        if let Action::Execute { args, .. } = action {
            let program = args[0].to_string_lossy().into_owned();
            return Self::NotStarted { program, source };
        }
        let obstacle = Obstacle::find(action, errno, &Machine::this());
        let action = action.to_string();
        match obstacle {
            Some(obstacle) => Self::Blocked {
                action,
                obstacle,
                source,
            },
            None => Self::Setup { action, source },
        }
    }
}
