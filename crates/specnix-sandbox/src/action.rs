//! The actions that set a sandbox up, and the system calls of those that start no process.
//!
//! They may run between `fork` and `exec`, so carrying one out must not allocate, lock or panic.

use std::ffi::{CStr, CString, c_int, c_long};
use std::os::fd::AsRawFd;
use std::{fmt, io, mem};

use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::net::{self, AddressFamily, SocketType};
use rustix::process;

/// Below the stage: the folder that becomes `/`.
pub(super) const NEW_ROOT: &CStr = c"root";

/// One step on the way from a forked child to the sandboxed program.
#[derive(Debug)]
pub(super) enum Action {
    /// Closes the caller's descriptors and leaves its terminal and signal handlers.
    Detach,
    EnterNamespaces(c_int),
    MapIds {
        file: &'static CStr,
        text: String,
    },
    /// Forks. The child is process 1 of the sandbox, and goes on.
    BecomeInit,
    /// Sets the host name and brings loopback up.
    NameHost,
    /// Keeps mounts from reaching the host, and enters a new tmpfs at this folder.
    EnterStage(CString),
    /// Creates a mount point, or accepts one that is there and is no link.
    Create {
        path: CString,
        folder: bool,
    },
    Link {
        path: CString,
        to: CString,
    },
    Mount {
        kind: &'static CStr,
        at: CString,
        flags: MountFlags,
        options: CString,
    },
    Bind {
        source: CString,
        at: CString,
        writable: bool,
    },
    EnterRoot,
    /// Forks. Process 1 stays behind to reap and to report; the child goes on.
    BecomeProgram,
    /// The same with no namespace: the child leads a process group, which ends with it.
    BecomeGroup,
    /// Leaves a folder open for the program and all its children.
    OpenTemporary(CString),
    /// Lets a plain user install a seccomp filter.
    ForgoPrivileges,
    ChangeFolder(CString),
    DropPrivileges {
        address_space: Option<u64>,
    },
    Disguise(super::disguise::Change),
    /// Installs this seccomp filter, whose calls the caller then answers.
    Watch(Vec<libc::sock_filter>),
    /// The first argument is the program.
    Execute {
        args: Vec<CString>,
        env: Vec<CString>,
    },
}

/// Carries out an action that changes what this process sees. It must have one thread.
pub(super) fn change(action: &Action) -> Result<()> {
    match action {
        // SAFETY: takes no pointer, and this process has one thread.
        Action::EnterNamespaces(flags) => check(unsafe { libc::unshare(*flags) }),
        Action::MapIds { file, text } => {
            let file = fs::open(*file, OFlags::WRONLY, Mode::empty())?;
            rustix::io::write(file, text.as_bytes()).map(drop)
        }
        Action::NameHost => name_host(),
        Action::EnterStage(stage) => {
            let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
            mount::mount_change(c"/", private)?;
            mount::mount(
                c"tmpfs",
                &**stage,
                c"tmpfs",
                MountFlags::NOSUID,
                c"mode=755",
            )?;
            process::chdir(&**stage)
        }
        Action::Create { path, folder } => create(path, *folder),
        Action::Link { path, to } => fs::symlink(&**to, &**path),
        Action::Mount {
            kind,
            at,
            flags,
            options,
        } => mount::mount(*kind, &**at, *kind, *flags, &**options),
        Action::Bind {
            source,
            at,
            writable,
        } => bind(source, at, *writable),
        Action::EnterRoot => {
            process::chdir(NEW_ROOT)?;
            // This stacks the old root on the new one, which saves a folder to put it in.
            process::pivot_root(c".", c".")?;
            mount::unmount(c".", UnmountFlags::DETACH)
        }
        Action::ChangeFolder(path) => process::chdir(&**path),
        Action::OpenTemporary(path) => {
            let folder = fs::open(&**path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            // SAFETY: takes no pointer, and no code of this process owns that descriptor.
            check(unsafe { libc::dup2(folder.as_raw_fd(), super::host::TEMPORARY_DESCRIPTOR) })
        }
        Action::ForgoPrivileges => rustix::thread::set_no_new_privs(true),
        // The others start or end processes, which only a sandbox's own child does.
        _ => Err(Errno::INVAL),
    }
}

fn name_host() -> Result<()> {
    rustix::system::sethostname(b"localhost")?;
    rustix::system::setdomainname(b"(none)")?;
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros are a valid `ifreq`.
    let mut interface: libc::ifreq = unsafe { mem::zeroed() };
    for (to, from) in interface.ifr_name.iter_mut().zip(b"lo") {
        *to = from.cast_signed();
    }
    interface.ifr_ifru.ifru_flags = libc::IFF_UP.try_into().map_err(|_| Errno::INVAL)?;
    // SAFETY: this request reads one `ifreq`.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const interface) })
}

fn create(path: &CStr, folder: bool) -> Result<()> {
    let created = if folder {
        fs::mkdir(path, Mode::from_raw_mode(0o755))
    } else {
        fs::mknodat(
            CWD,
            path,
            FileType::RegularFile,
            Mode::from_raw_mode(0o444),
            0,
        )
    };
    match created {
        // Before the root is entered, a link could lead to the host's files.
        Err(Errno::EXIST) => match FileType::from_raw_mode(fs::lstat(path)?.st_mode) {
            FileType::Symlink => Err(Errno::LOOP),
            _ => Ok(()),
        },
        other => other,
    }
}

fn bind(source: &CStr, at: &CStr, writable: bool) -> Result<()> {
    mount::mount_bind_recursive(source, at)?;
    // Unlike a remount, this reaches the mounts below, and leaves locked flags alone.
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_NOSUID | if writable { 0 } else { libc::MOUNT_ATTR_RDONLY },
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the path ends in a NUL, and the size is that of the structure.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            at.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
}

pub(super) fn check(returned: impl Into<c_long>) -> Result<()> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        _ => Ok(()),
    }
}

/// Completes "the sandbox could not …".
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inside = |staged: &CStr| {
            let staged = staged.to_string_lossy();
            let (_, path) = staged.split_once('/').unwrap_or_default();
            format!("/{path}")
        };
        match self {
            Self::Detach => write!(f, "close the caller's files"),
            Self::EnterNamespaces(_) => write!(f, "create its namespaces"),
            Self::MapIds { file, .. } => write!(f, "write {}", file.to_string_lossy()),
            Self::BecomeInit | Self::BecomeProgram | Self::BecomeGroup => {
                write!(f, "start a process")
            }
            Self::NameHost => write!(f, "set up its host name and loopback interface"),
            Self::EnterStage(_) => write!(f, "mount a tmpfs"),
            Self::Create { path, .. } => write!(f, "create the mount point {}", inside(path)),
            Self::Link { to, .. } => write!(f, "link to {}", to.to_string_lossy()),
            Self::Mount { kind, at, .. } => {
                write!(f, "mount {} at {}", kind.to_string_lossy(), inside(at))
            }
            Self::Bind { source, at, .. } => {
                write!(f, "mount {} at {}", source.to_string_lossy(), inside(at))
            }
            Self::EnterRoot => write!(f, "enter its root"),
            Self::ChangeFolder(path) => write!(f, "enter {}", path.to_string_lossy()),
            Self::OpenTemporary(path) => write!(f, "open {}", path.to_string_lossy()),
            Self::DropPrivileges { .. } | Self::ForgoPrivileges => write!(f, "drop its privileges"),
            Self::Disguise(change) => change.fmt(f),
            Self::Watch(_) => write!(f, "have its use of files watched (seccomp)"),
            Self::Execute { args, .. } => write!(f, "run {}", args[0].to_string_lossy()),
        }
    }
}
