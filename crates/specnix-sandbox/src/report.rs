//! How a sandbox ended, and the fixed-size message in which its first process says so.

use std::fmt;
use std::time::Duration;

/// A sandbox in which no process is left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Finished {
    /// How its program ended.
    pub exit: Exit,
    /// What all its processes used.
    pub usage: Usage,
}

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It ran past its time limit.
    TimedOut,
    /// A [`Stopper`](super::Stopper) ended it.
    Stopped,
}

/// What the processes of a sandbox used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    /// User and system time, summed.
    pub cpu: Duration,
    /// The most resident bytes of any one process. It is never less than the caller's own heap,
    /// since the program starts as a copy of the caller.
    pub peak_memory: u64,
}

impl Exit {
    /// Whether the program exited with status 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

    /// Whether it got SIGKILL, or is a shell whose last command did.
    pub fn is_kill(self) -> bool {
        self == Self::Signal(libc::SIGKILL) || self == Self::Code(128 + libc::SIGKILL)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
            Self::TimedOut => f.write_str("its time limit"),
            Self::Stopped => f.write_str("a request to stop"),
        }
    }
}

/// What a sandbox tells its caller. Only the first report counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    /// The set-up action at this index failed.
    Failed {
        action: usize,
        errno: i32,
    },
    Finished(Finished),
}

/// A kind, a status or errno, and two figures, as native 64-bit words.
pub(super) type Message = [[u8; 8]; 4];

impl Report {
    /// Allocates nothing, so that it can be called after `fork`.
    pub(super) fn encode(self) -> Message {
        let word = |number: i32| u64::from(number.unsigned_abs());
        let words = match self {
            Self::Failed { action, errno } => [0, word(errno), action as u64, 0],
            Self::Finished(Finished { exit, usage }) => {
                let (kind, number) = match exit {
                    Exit::Code(code) => (1, code),
                    Exit::Signal(signal) => (2, signal),
                    Exit::TimedOut => (3, 0),
                    Exit::Stopped => (4, 0),
                };
                let micros = u64::try_from(usage.cpu.as_micros()).unwrap_or(u64::MAX);
                [kind, word(number), micros, usage.peak_memory]
            }
        };
        words.map(u64::to_ne_bytes)
    }

    pub(super) fn decode(message: Message) -> Option<Self> {
        let [kind, number, first, second] = message.map(u64::from_ne_bytes);
        let number = i32::try_from(number).ok()?;
        let exit = match kind {
            0 => {
                return Some(Self::Failed {
                    action: usize::try_from(first).ok()?,
                    errno: number,
                });
            }
            1 => Exit::Code(number),
            2 => Exit::Signal(number),
            3 => Exit::TimedOut,
            4 => Exit::Stopped,
            _ => return None,
        };
        let usage = Usage {
            cpu: Duration::from_micros(first),
            peak_memory: second,
        };
        Some(Self::Finished(Finished { exit, usage }))
    }
}
