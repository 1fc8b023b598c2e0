//! Why a sandbox did not start, and what an administrator can do about it.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use super::action::Action;
use super::machine::Machine;

const WITHOUT_SANDBOX: &str = "Without a sandbox, `specnix cached -- COMMAND` still speeds up any build, \
    and `specnix build --cache URL` still gives what a cache has.";

/// A sandbox that could not be started or followed to its end.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// The machine does not allow what a sandbox needs.
    #[error("the sandbox could not {action}: {obstacle}")]
    #[diagnostic(code(specnix::sandbox::blocked), help("{}\n{WITHOUT_SANDBOX}", obstacle.cure()))]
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
    /// The default of container engines on Debian, Ubuntu and SUSE.
    #[error("the container's AppArmor profile forbids mounts")]
    ContainerProfile,
    /// As in a container that drops all capabilities.
    #[error("root cannot enter a user namespace without the capability SETFCAP")]
    WeakRoot,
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

impl Obstacle {
    /// The smallest change that removes it on this machine.
    pub fn cure(self) -> String {
        self.cure_on(&Machine::this())
    }

    fn cure_on(self, machine: &Machine) -> String {
        let on_host = if machine.container.is_some() {
            "on the container's host, "
        } else {
            ""
        };
        let sysctl = |setting| format!("{on_host}run `sudo sysctl {setting}`");
        match self {
            Self::AppArmor if machine.container.is_some() => {
                sysctl("kernel.apparmor_restrict_unprivileged_userns=0")
            }
            Self::AppArmor => format!(
                "allow them for this program alone: save these lines as /etc/apparmor.d/specnix, and \
                 run `sudo apparmor_parser -r /etc/apparmor.d/specnix`\n  abi <abi/4.0>,\n  \
                 profile specnix \"{}\" flags=(unconfined) {{ userns, }}",
                machine.program.display()
            ),
            Self::NamespaceLimit => {
                sysctl("user.max_user_namespaces=16384")
                    + "; `sysctl user` shows the limits of the other kinds, none of which may be 0"
            }
            Self::TurnedOff => sysctl("kernel.unprivileged_userns_clone=1"),
            Self::Seccomp | Self::ContainerProfile | Self::MaskedProc => {
                machine.container_cure(self)
            }
            Self::WeakRoot => {
                "run as another user (`--user`, `runAsUser`), or add that capability".to_owned()
            }
            Self::Overlay => machine.store_cure().to_owned(),
            Self::OldKernel if machine.is_wsl => {
                "in Windows, run `wsl --update` and `wsl --set-version DISTRIBUTION 2`".to_owned()
            }
            Self::OldKernel => {
                "use Linux 5.12 or later, built with CONFIG_USER_NS and CONFIG_OVERLAY_FS"
                    .to_owned()
            }
            Self::Policy => {
                "run outside any chroot, and look for a denial by SELinux or AppArmor in \
                 the kernel's log; `unshare --map-root-user --mount true` must work"
                    .to_owned()
            }
        }
    }

    fn find(action: &Action, errno: i32, machine: &Machine) -> Option<Self> {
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
            Action::MapIds { .. } if denied && machine.has(Self::WeakRoot) => Some(Self::WeakRoot),
            // AppArmor lets the namespace be created, and denies the first use of it.
            Action::EnterNamespaces(_)
            | Action::MapIds { .. }
            | Action::NameHost
            | Action::EnterStage(_)
                if denied =>
            {
                let is_first = matches!(action, Action::EnterNamespaces(_));
                let mut known = [
                    Self::TurnedOff,
                    Self::Seccomp,
                    Self::ContainerProfile,
                    Self::AppArmor,
                ]
                .into_iter()
                .filter(|it| is_first || *it != Self::Seccomp);
                Some(known.find(|it| machine.has(*it)).unwrap_or(Self::Policy))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The obstacle and its cure, on a machine whose files end in these names.
    fn refused(action: &Action, files: &[(&str, &str)]) -> Option<(Obstacle, String)> {
        let machine = Machine::of(|path| {
            let found = files.iter().find(|(name, _)| path.ends_with(name));
            found.map(|(_, text)| (*text).to_owned())
        });
        let obstacle = Obstacle::find(action, libc::EPERM, &machine)?;
        Some((obstacle, obstacle.cure_on(&machine)))
    }

    const UBUNTU: (&str, &str) = ("apparmor_restrict_unprivileged_userns", "1\n");
    const FILTER: (&str, &str) = ("status", "Name:\tspecnix\nSeccomp:\t2\n");
    const DOCKER: (&str, &str) = (".dockerenv", "");
    const PROFILE: (&str, &str) = ("attr/current", "docker-default (enforce)\n");
    const MASKS: (&str, &str) = (
        "mountinfo",
        "9 8 0:5 /null /proc/kcore rw - tmpfs tmpfs rw\n",
    );

    #[test]
    fn a_refusal_is_traced_to_the_setting_that_causes_it() {
        let hardened = ("unprivileged_userns_clone", "0\n");
        let enter = Action::EnterNamespaces(libc::CLONE_NEWUSER);
        for (action, files, obstacle) in [
            (&Action::NameHost, &[UBUNTU][..], Obstacle::AppArmor),
            (
                &Action::NameHost,
                &[UBUNTU, FILTER, PROFILE],
                Obstacle::ContainerProfile,
            ),
            (&enter, &[UBUNTU, FILTER], Obstacle::Seccomp),
            (&enter, &[hardened], Obstacle::TurnedOff),
            (&enter, &[], Obstacle::Policy),
        ] {
            assert_eq!(refused(action, files).unwrap().0, obstacle);
        }
    }

    #[test]
    fn the_cure_lifts_all_that_is_in_the_way_and_no_more() {
        let enter = Action::EnterNamespaces(libc::CLONE_NEWUSER);
        let pod = ("environ", "A=1\0KUBERNETES_SERVICE_HOST=x\0");
        let ends = |files: &[_], end: &str| {
            let cure = refused(&enter, files).unwrap().1;
            assert!(cure.ends_with(end), "{cure}");
        };
        ends(
            &[DOCKER, FILTER],
            "with `--security-opt seccomp=specnix.json`",
        );
        ends(
            &[DOCKER, FILTER, PROFILE, MASKS],
            ".json --security-opt apparmor=unconfined --security-opt systempaths=unconfined`",
        );
        ends(
            &[DOCKER, pod, FILTER, MASKS],
            "localhostProfile: specnix.json}\n  procMount: Unmasked\nand to the pod: `hostUsers: false`",
        );
        ends(&[UBUNTU], "flags=(unconfined) { userns, }");
        ends(
            &[UBUNTU, DOCKER],
            "host, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
        );
        let wsl = Machine::of(|path| {
            path.ends_with("osrelease")
                .then(|| "4.4.0-Microsoft".into())
        });
        assert!(Obstacle::OldKernel.cure_on(&wsl).contains("--set-version"));
        assert!(Obstacle::Overlay.cure_on(&wsl).contains("/mnt/c"));
    }

    #[test]
    fn a_folder_that_cannot_be_entered_is_not_blamed_on_the_machine() {
        assert_eq!(
            refused(&Action::ChangeFolder(c"/x".into()), &[UBUNTU]),
            None
        );
    }
}
