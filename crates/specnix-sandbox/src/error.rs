//! Why a sandbox did not start, and what an administrator can do about it.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use super::action::Action;

/// A sandbox that could not be started or followed to its end.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// The machine does not allow what a sandbox needs.
    #[error("the sandbox could not {action}: {obstacle}")]
    #[diagnostic(code(specnix::sandbox::blocked), help("{}", obstacle.cure()))]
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

/// A setting of the machine that keeps sandboxes from starting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// The default of Ubuntu 24.04 and later.
    #[error("AppArmor restricts user namespaces (kernel.apparmor_restrict_unprivileged_userns)")]
    AppArmor,
    /// A `user.max_*_namespaces` limit is zero or used up.
    #[error("no more namespaces are allowed (user.max_user_namespaces)")]
    NamespaceLimit,
    /// The switch of Debian's and of hardened kernels.
    #[error("user namespaces are turned off for plain users (kernel.unprivileged_userns_clone)")]
    TurnedOff,
    /// The default of Docker and of some service managers.
    #[error("a seccomp filter, such as Docker's, forbids it")]
    Seccomp,
    /// Containers cover parts of `/proc`, and the kernel then refuses a new one.
    #[error("parts of /proc are masked, as in a container")]
    MaskedProc,
    /// Overlays stack only two deep, and not on every file system.
    #[error("the kernel refuses an overlay of these folders")]
    Overlay,
    /// A system call or option is missing.
    #[error("the kernel is too old, or was built without user namespaces")]
    OldKernel,
    /// None of the known settings is the cause.
    #[error("a chroot or a security policy forbids it")]
    Policy,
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
        let obstacle = Obstacle::find(action, errno, |file| fs_err::read_to_string(file).ok());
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

impl Obstacle {
    /// What to do about it.
    pub fn cure(self) -> &'static str {
        match self {
            Self::AppArmor => {
                "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or give specnix \
                 an AppArmor profile that allows `userns`, as in docs/sandbox.md"
            }
            Self::NamespaceLimit => {
                "run `sudo sysctl user.max_user_namespaces=16384`; \
                 `sysctl user` shows the limits of the other kinds, none of which may be 0"
            }
            Self::TurnedOff => "run `sudo sysctl kernel.unprivileged_userns_clone=1`",
            Self::Seccomp | Self::MaskedProc => {
                "start the container with `--security-opt seccomp=unconfined --security-opt \
                 apparmor=unconfined --security-opt systempaths=unconfined`, or with `--privileged`"
            }
            Self::Overlay => {
                "put the store on a local file system such as ext4, XFS or btrfs \
                 (in a container, on a volume), with `--store DIR`"
            }
            Self::OldKernel => {
                "use Linux 5.12 or later, built with CONFIG_USER_NS and CONFIG_OVERLAY_FS"
            }
            Self::Policy => {
                "run outside any chroot, and look for a denial by SELinux or AppArmor in the \
                 kernel's log; `unshare --map-root-user --mount true` must work"
            }
        }
    }

    /// `read` gives the text of a file in `/proc`.
    fn find(action: &Action, errno: i32, read: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let has_line = |file, words: &[&str]| {
            let text = read(file).unwrap_or_default();
            text.lines()
                .any(|line| line.split_whitespace().eq(words.iter().copied()))
        };
        let denied = matches!(errno, libc::EPERM | libc::EACCES);
        match action {
            _ if errno == libc::ENOSYS => Some(Self::OldKernel),
            Action::EnterNamespaces(_) if errno == libc::ENOSPC => Some(Self::NamespaceLimit),
            Action::EnterNamespaces(_) if errno == libc::EINVAL => Some(Self::OldKernel),
            Action::Mount { kind, .. } if *kind == c"proc" && denied => Some(Self::MaskedProc),
            Action::Mount { kind, .. } if *kind == c"overlay" => match errno {
                libc::EINVAL => Some(Self::Overlay),
                libc::ENODEV | libc::EPERM => Some(Self::OldKernel),
                _ => None,
            },
            // AppArmor lets the namespace be created, and denies the first use of it.
            Action::EnterNamespaces(_)
            | Action::MapIds { .. }
            | Action::NameHost
            | Action::EnterStage(_)
                if denied =>
            {
                let filtered = has_line("/proc/self/status", &["Seccomp:", "2"]);
                Some(
                    if has_line("/proc/sys/kernel/unprivileged_userns_clone", &["0"]) {
                        Self::TurnedOff
                    } else if filtered && matches!(action, Action::EnterNamespaces(_)) {
                        Self::Seccomp
                    } else if has_line(
                        "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
                        &["1"],
                    ) {
                        Self::AppArmor
                    } else {
                        Self::Policy
                    },
                )
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(action: &Action, files: &[(&str, &str)]) -> Option<Obstacle> {
        Obstacle::find(action, libc::EPERM, |path| {
            let found = files.iter().find(|(name, _)| path.ends_with(name));
            found.map(|(_, text)| (*text).to_owned())
        })
    }

    #[test]
    fn a_refusal_is_traced_to_the_setting_that_causes_it() {
        let ubuntu = ("apparmor_restrict_unprivileged_userns", "1\n");
        let docker = ("status", "Name:\tspecnix\nSeccomp:\t2\n");
        let hardened = ("unprivileged_userns_clone", "0\n");
        let enter = Action::EnterNamespaces(libc::CLONE_NEWUSER);
        assert_eq!(
            refused(&Action::NameHost, &[ubuntu]),
            Some(Obstacle::AppArmor)
        );
        assert_eq!(refused(&enter, &[ubuntu, docker]), Some(Obstacle::Seccomp));
        assert_eq!(refused(&enter, &[hardened]), Some(Obstacle::TurnedOff));
        assert_eq!(refused(&enter, &[]), Some(Obstacle::Policy));
    }

    #[test]
    fn a_folder_that_cannot_be_entered_is_not_blamed_on_the_machine() {
        let ubuntu = ("apparmor_restrict_unprivileged_userns", "1\n");
        assert_eq!(
            refused(&Action::ChangeFolder(c"/x".into()), &[ubuntu]),
            None
        );
    }
}
