//! Holds a sandboxed program at each system call that names a file, until the caller has seen it.
//!
//! This is no barrier: what the program can reach is settled by its mounts alone. It lets the
//! caller fill a mounted folder on demand, and so learn exactly which paths were looked at.
//!
//! It fails below another seccomp listener, and where `kernel.yama.ptrace_scope` forbids reading
//! a child's memory.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{c_int, c_long, seccomp_notif, sock_filter};

use super::action::Action;
use super::seccomp::{self, AUDIT_ARCH_X86_64, Notice, jump, load, verdict};
use super::{Error, Finished, Request, Running, Streams, WORKING_FOLDER, setup};

/// What a program is about to do with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Access {
    /// Read it, or ask about it.
    Read,
    /// Ask whether it is a link, as `realpath` does for each name on the way.
    Resolve,
    /// List it as a folder.
    List,
    /// Run it.
    Execute,
    /// Write it anew, whatever it held.
    Write,
    /// Anything else: append, remove, rename, link, make a folder.
    Change,
}

/// What a watched process is doing.
#[derive(Debug, PartialEq, Eq)]
pub enum Seen {
    /// It is held at a call that names this absolute path.
    Path(Access, PathBuf),
    /// It has made no such call for a moment.
    Nothing,
}

/// Where a call has a path: the index of the argument, and whether a folder's descriptor precedes it.
type PathArgument = (usize, bool);
const PLAIN: &[PathArgument] = &[(0, false)];
const AT: &[PathArgument] = &[(1, true)];
const TWO: &[PathArgument] = &[(0, false), (1, false)];
const TWO_AT: &[PathArgument] = &[(1, true), (3, true)];

/// For `open` and `openat` the flags decide the access.
const CALLS: [(c_long, Access, &[PathArgument]); 30] = [
    (libc::SYS_open, Access::Read, PLAIN),
    (libc::SYS_openat, Access::Read, AT),
    (libc::SYS_stat, Access::Read, PLAIN),
    (libc::SYS_lstat, Access::Resolve, PLAIN),
    (libc::SYS_newfstatat, Access::Read, AT),
    (libc::SYS_statx, Access::Read, AT),
    (libc::SYS_access, Access::Read, PLAIN),
    (libc::SYS_faccessat, Access::Read, AT),
    (libc::SYS_faccessat2, Access::Read, AT),
    (libc::SYS_readlink, Access::Resolve, PLAIN),
    (libc::SYS_readlinkat, Access::Resolve, AT),
    (libc::SYS_chdir, Access::Read, PLAIN),
    (libc::SYS_execve, Access::Execute, PLAIN),
    (libc::SYS_execveat, Access::Execute, AT),
    (libc::SYS_creat, Access::Write, PLAIN),
    (libc::SYS_openat2, Access::Change, AT),
    (libc::SYS_truncate, Access::Change, PLAIN),
    (libc::SYS_chmod, Access::Change, PLAIN),
    (libc::SYS_fchmodat, Access::Change, AT),
    (libc::SYS_unlink, Access::Change, PLAIN),
    (libc::SYS_unlinkat, Access::Change, AT),
    (libc::SYS_mkdir, Access::Change, PLAIN),
    (libc::SYS_mkdirat, Access::Change, AT),
    (libc::SYS_rename, Access::Change, TWO),
    (libc::SYS_renameat, Access::Change, TWO_AT),
    (libc::SYS_renameat2, Access::Change, TWO_AT),
    (libc::SYS_link, Access::Change, TWO),
    (libc::SYS_linkat, Access::Change, TWO_AT),
    (libc::SYS_symlink, Access::Change, &[(1, false)]),
    (libc::SYS_symlinkat, Access::Change, &[(2, true)]),
];

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, and its flag that keeps both sides on one processor.
const SET_FLAGS: u32 = 0x4008_2104;
const SYNC_WAKE_UP: c_long = 1;
const PAGE: u64 = 4096;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Request {
    /// Runs the process with no input, and shows `see` each path that it names after its own
    /// `execve`. An error of `see` ends it. Its output goes to `stdout` and `stderr` in `folder`.
    pub fn run_watched<E: From<Error> + From<io::Error>>(
        &self,
        folder: &Path,
        see: impl FnMut(Seen) -> Result<(), E>,
    ) -> Result<Finished, E> {
        run(
            setup::actions(self, None)?,
            self.limits.time,
            None,
            folder,
            see,
        )
    }

    /// The same on another machine's worker, which keeps its jobs apart by itself. That is often a
    /// container that allows no new `/proc`, so the process shares the worker's, and its process ids.
    ///
    /// With a `temporary` folder inside, it runs as a [`HostProcess`](super::HostProcess) would.
    pub fn run_watched_on_worker<E: From<Error> + From<io::Error>>(
        &self,
        temporary: Option<&str>,
        folder: &Path,
        see: impl FnMut(Seen) -> Result<(), E>,
    ) -> Result<Finished, E> {
        let stage = folder.join("stage");
        fs_err::create_dir(&stage)?;
        let mut actions = setup::actions(self, Some(&stage))?;
        if let Some(temporary) = temporary {
            let open = Action::OpenTemporary(setup::c_string(temporary)?);
            actions.insert(actions.len() - 1, open);
        }
        let cwd = temporary.map(|_| &*self.cwd);
        run(actions, self.limits.time, cwd, folder, see)
    }
}

/// A path that is relative to `cwd` is shown below [`WORKING_FOLDER`].
pub(super) fn run<E: From<Error> + From<io::Error>>(
    mut actions: Vec<Action>,
    time: Option<Duration>,
    cwd: Option<&Path>,
    folder: &Path,
    mut see: impl FnMut(Seen) -> Result<(), E>,
) -> Result<Finished, E> {
    actions.insert(actions.len() - 1, Action::Watch(filter()));
    let stream = |name| fs_err::File::create(folder.join(name)).map(fs_err::File::into_file);
    let streams = Streams {
        stdin: Stdio::null(),
        stdout: stream("stdout")?.into(),
        stderr: stream("stderr")?.into(),
    };
    let (running, listener) = Running::start_filtered(actions, time, streams)?;
    if let Some(listener) = listener {
        // SAFETY: takes no pointer. Kernels before 6.6 refuse it, and are only slower.
        unsafe {
            libc::syscall(
                libc::SYS_ioctl,
                listener.as_raw_fd(),
                SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        let mut has_started = false;
        loop {
            match seccomp::next_call(&listener, POLL_INTERVAL)? {
                Notice::Call(call) => {
                    // Until its first `execve` is through, it is a copy of us that may not be read.
                    if mem::replace(&mut has_started, true) {
                        describe(&call, cwd)?.into_iter().try_for_each(&mut see)?;
                    }
                    seccomp::answer(&listener, call.id, None)?;
                }
                Notice::Nothing => see(Seen::Nothing)?,
                Notice::End => break,
            }
        }
    }
    Ok(running.wait()?)
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "an `int` argument is the low half of its register"
)]
fn describe(call: &seccomp_notif, cwd: Option<&Path>) -> io::Result<Vec<Seen>> {
    let (number, args) = (c_long::from(call.data.nr), call.data.args);
    let known = CALLS.iter().find(|(known, ..)| *known == number);
    let &(_, access, arguments) = known.expect("the filter reports only these calls");
    let access = match number {
        libc::SYS_open => access_of_open(args[1] as c_int),
        libc::SYS_openat => access_of_open(args[2] as c_int),
        libc::SYS_newfstatat if args[3] as c_int == libc::AT_SYMLINK_NOFOLLOW => Access::Resolve,
        _ => access,
    };
    let mut paths = Vec::new();
    for &(index, has_folder) in arguments {
        let path = read_path(call.pid, args[index])?;
        if path.is_absolute() {
            paths.push(path);
        } else if !path.as_os_str().is_empty() {
            let folder = match has_folder.then(|| args[index - 1] as c_int) {
                None | Some(libc::AT_FDCWD) => format!("/proc/{}/cwd", call.pid),
                Some(fd) => format!("/proc/{}/fd/{fd}", call.pid),
            };
            paths.push(match fs_err::read_link(folder)? {
                folder if Some(&*folder) == cwd => Path::new(WORKING_FOLDER).join(path),
                folder => folder.join(path),
            });
        }
    }
    Ok(paths.into_iter().map(|it| Seen::Path(access, it)).collect())
}

fn access_of_open(flags: c_int) -> Access {
    let has = |flag| flags & flag != 0;
    match flags & libc::O_ACCMODE {
        libc::O_RDONLY if has(libc::O_DIRECTORY) && !has(libc::O_PATH) => Access::List,
        libc::O_RDONLY if !has(libc::O_CREAT) => Access::Read,
        _ if has(libc::O_CREAT) && has(libc::O_TRUNC) => Access::Write,
        _ => Access::Change,
    }
}

/// Reads a C string of another process, never past the page that it ends in.
#[expect(clippy::cast_possible_truncation, reason = "addresses have 64 bits")]
fn read_path(pid: u32, mut address: u64) -> io::Result<PathBuf> {
    let mut path = Vec::new();
    while address != 0 && path.len() < libc::PATH_MAX as usize {
        let mut piece = [0_u8; 256];
        let length = piece.len().min((PAGE - address % PAGE) as usize);
        let slice = |iov_base| libc::iovec {
            iov_base,
            iov_len: length,
        };
        let ours = slice(piece.as_mut_ptr().cast());
        let theirs = slice(ptr::without_provenance_mut(address as usize));
        let pid = pid.cast_signed();
        // SAFETY: writes at most `length` bytes into `piece`; the other address is not ours.
        if unsafe { libc::process_vm_readv(pid, &raw const ours, 1, &raw const theirs, 1, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        let end = memchr::memchr(0, &piece[..length]);
        path.extend(&piece[..end.unwrap_or(length)]);
        address = end.map_or(address + length as u64, |_| 0);
    }
    Ok(OsString::from_vec(path).into())
}

/// The seccomp program that reports [`CALLS`], and refuses the calls of other architectures.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "call numbers and flags are small"
)]
fn filter() -> Vec<sock_filter> {
    let mut program = vec![
        load(mem::offset_of!(libc::seccomp_data, arch)),
        jump(libc::BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        verdict(libc::SECCOMP_RET_KILL_PROCESS),
        load(mem::offset_of!(libc::seccomp_data, nr)),
        // glibc's `fstat` is this call with no path, and is frequent.
        jump(libc::BPF_JEQ, libc::SYS_newfstatat as u32, 0, 2),
        load(mem::offset_of!(libc::seccomp_data, args) + 3 * size_of::<u64>()),
        jump(
            libc::BPF_JSET,
            libc::AT_EMPTY_PATH as u32,
            CALLS.len(),
            CALLS.len() + 1,
        ),
    ];
    for (index, (number, ..)) in CALLS.iter().enumerate() {
        program.push(jump(libc::BPF_JEQ, *number as u32, CALLS.len() - index, 0));
    }
    program.extend([libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF].map(verdict));
    program
}
