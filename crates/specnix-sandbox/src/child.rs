//! What runs between `fork` and `exec`.
//!
//! The caller has threads, so nothing here may allocate, lock or panic. Three processes take part:
//! the forked child, which enters the namespaces and waits; process 1, which builds the root,
//! reaps and reports; and the program.

use std::ffi::{CString, c_char, c_int, c_long, c_uint};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use rustix::net::{self, SendFlags};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::action::{Action, change, check};
use super::report::Report;
use super::{Exit, Finished, Usage};

const LAST_SIGNAL: c_int = 64;

/// A command whose child carries out the actions, and reports on `lifeline`.
pub(super) fn command(
    actions: Arc<[Action]>,
    time: Option<Duration>,
    lifeline: OwnedFd,
) -> Command {
    let Some(Action::Execute { args, env }) = actions.last() else {
        unreachable!("the last action runs the program");
    };
    let child = Child {
        args: addresses(args),
        env: addresses(env),
        actions,
        time,
        lifeline,
    };
    // `Command` only forks and connects the standard streams: the hook never returns to it.
    let mut command = Command::new("/");
    // SAFETY: the hook makes only system calls, on data that was prepared before the fork.
    unsafe { command.pre_exec(move || child.run()) };
    command
}

/// A null-ended array for `execve`, as numbers so that it may cross threads.
fn addresses(strings: &[CString]) -> Vec<usize> {
    let addresses = strings.iter().map(|text| text.as_ptr().expose_provenance());
    addresses.chain([0]).collect()
}

struct Child {
    actions: Arc<[Action]>,
    args: Vec<usize>,
    env: Vec<usize>,
    time: Option<Duration>,
    lifeline: OwnedFd,
}

impl Child {
    fn run(&self) -> ! {
        for (index, action) in self.actions.iter().enumerate() {
            if let Err(errno) = self.perform(action) {
                self.report(Report::Failed {
                    action: index,
                    errno: errno.raw_os_error(),
                });
            }
        }
        exit()
    }

    fn report(&self, report: Report) -> ! {
        // If the caller is gone, there is nobody to tell.
        net::send(
            &self.lifeline,
            report.encode().as_flattened(),
            SendFlags::NOSIGNAL,
        )
        .ok();
        exit()
    }

    fn perform(&self, action: &Action) -> Result<()> {
        match action {
            Action::Detach => detach(self.lifeline.as_fd()),
            Action::BecomeInit => {
                if fork()?.is_some() {
                    close_range(0, c_uint::MAX)?;
                    while matches!(process::wait(WaitOptions::empty()), Err(Errno::INTR)) {}
                    exit()
                }
                // Its memory holds the caller's environment.
                process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            }
            Action::BecomeProgram => {
                // From process 1 this reaches only its namespace.
                self.fork_program(|_| -1)
            }
            Action::BecomeGroup => {
                process::set_child_subreaper(Some(process::getpid()))?;
                self.fork_program(|program| {
                    // The program may not have come so far yet.
                    let group = Pid::from_raw(program);
                    process::setpgid(group, group).ok();
                    -program
                })?;
                process::setpgid(None, None)?;
                process::set_parent_process_death_signal(Some(Signal::KILL))
            }
            Action::DropPrivileges { address_space } => drop_privileges(*address_space),
            Action::Disguise(change) => change.perform(),
            Action::Watch(filter) => super::seccomp::install(filter, 0),
            Action::Execute { .. } => {
                let args = self.args.as_ptr().cast::<*const c_char>();
                // SAFETY: both arrays end in null and point into `self.actions`; the first
                // holds at least the program.
                check(unsafe { libc::execve(*args, args, self.env.as_ptr().cast()) })
            }
            _ => change(action),
        }
    }

    /// Returns in the child. The parent waits for it, kills what `others` names, and reports.
    fn fork_program(&self, others: impl Fn(c_int) -> c_int) -> Result<()> {
        let deaths = watch_children()?;
        if let Some(program) = fork()? {
            close_range(0, 2)?;
            let others = others(program.try_into().map_err(|_| Errno::SRCH)?);
            let exit = self.supervise(program, &deaths)?;
            let usage = kill_the_rest(others)?;
            self.report(Report::Finished(Finished { exit, usage }));
        }
        block_signals(&signal_set(&[]))
    }

    /// Reaps orphans until the program ends, its time is up, or the caller lets go.
    fn supervise(&self, program: c_long, deaths: &OwnedFd) -> Result<Exit> {
        let start = Instant::now();
        loop {
            while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
                if c_long::from(pid.as_raw_pid()) == program {
                    return Ok(match status.terminating_signal() {
                        Some(signal) => Exit::Signal(signal),
                        None => Exit::Code(libc::WEXITSTATUS(status.as_raw())),
                    });
                }
            }
            let left = self.time.map(|time| time.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return Ok(Exit::TimedOut);
            }
            let timeout = left.and_then(|left| Timespec::try_from(left).ok());
            let mut watched = [&self.lifeline, deaths].map(|fd| PollFd::new(fd, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref()))?;
            let [caller_left, child_died] = watched.map(|fd| !fd.revents().is_empty());
            if caller_left {
                return Ok(Exit::Stopped);
            }
            if child_died {
                rustix::io::read(deaths, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
            }
        }
    }
}

fn detach(keep: BorrowedFd<'_>) -> Result<()> {
    // At once, so that the caller's locks and other sandboxes' lifelines are not held open.
    let keep = keep.as_raw_fd().unsigned_abs();
    if keep > 3 {
        close_range(3, keep - 1)?;
    }
    close_range(keep + 1, c_uint::MAX)?;
    process::setsid()?;
    process::umask(Mode::WGRP | Mode::WOTH);
    for signal in 1..=LAST_SIGNAL {
        // SAFETY: installs no handler. It fails only for signals that cannot be changed.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

/// Capabilities need no dropping: the user is not the namespace's root, so `exec` clears them.
fn drop_privileges(address_space: Option<u64>) -> Result<()> {
    let limit = |resource, bytes| {
        let bytes = Some(
            process::getrlimit(resource)
                .maximum
                .map_or(bytes, |most| most.min(bytes)),
        );
        process::setrlimit(
            resource,
            Rlimit {
                current: bytes,
                maximum: bytes,
            },
        )
    };
    limit(Resource::Core, 0)?;
    if let Some(bytes) = address_space {
        limit(Resource::As, bytes)?;
    }
    // SAFETY: a null name asks for a new, empty keyring in place of the caller's.
    let joined = check(unsafe {
        libc::syscall(
            libc::SYS_keyctl,
            libc::KEYCTL_JOIN_SESSION_KEYRING,
            ptr::null::<c_char>(),
        )
    });
    match joined {
        // Where keyrings are absent or filtered out, the program cannot reach them either.
        Ok(()) | Err(Errno::NOSYS | Errno::PERM) => rustix::thread::set_no_new_privs(true),
        Err(errno) => Err(errno),
    }
}

/// Empties the sandbox, and adds up what its processes used.
fn kill_the_rest(processes: c_int) -> Result<Usage> {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(processes, libc::SIGKILL) };
    while matches!(
        process::wait(WaitOptions::empty()),
        Ok(_) | Err(Errno::INTR)
    ) {}
    // SAFETY: all zeros are a valid `rusage`.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: writes one `rusage`.
    check(unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage) })?;
    let duration = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec.unsigned_abs())
            + Duration::from_micros(time.tv_usec.unsigned_abs())
    };
    Ok(Usage {
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_memory: usage.ru_maxrss.unsigned_abs() * 1024,
    })
}

/// A descriptor that can be read whenever a child has ended.
fn watch_children() -> Result<OwnedFd> {
    let signals = signal_set(&[libc::SIGCHLD]);
    block_signals(&signals)?;
    // SAFETY: reads one signal set.
    let fd = unsafe { libc::signalfd(-1, &raw const signals, libc::SFD_CLOEXEC) };
    check(fd)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeros are the empty set, and `sigaddset` writes only within it.
    unsafe {
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

fn block_signals(signals: &libc::sigset_t) -> Result<()> {
    // SAFETY: reads one signal set.
    check(unsafe { libc::sigprocmask(libc::SIG_SETMASK, signals, ptr::null_mut()) })
}

/// The child's id in the parent, and `None` in the child. libc's `fork` would run handlers.
fn fork() -> Result<Option<c_long>> {
    let none: c_long = 0;
    // SAFETY: without a stack or sharing flags, `clone` copies the process as `fork` does.
    let pid = unsafe {
        libc::syscall(
            libc::SYS_clone,
            c_long::from(libc::SIGCHLD),
            none,
            none,
            none,
            none,
        )
    };
    check(pid)?;
    Ok((pid != 0).then_some(pid))
}

fn close_range(first: c_uint, last: c_uint) -> Result<()> {
    // SAFETY: this process never returns to the code that owns those descriptors.
    check(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) })
}

/// The status is not looked at: what happened is in the report.
fn exit() -> ! {
    // SAFETY: ends the process without running the caller's exit handlers.
    unsafe { libc::_exit(0) }
}
