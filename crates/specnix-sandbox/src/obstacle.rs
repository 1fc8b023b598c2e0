//! Traces a refusal by the kernel to a setting of the machine, and says how to lift it.

use super::action::Action;
use super::machine::{Container, Machine};

const SAVE_PROFILE: &str = "`specnix doctor --seccomp-profile >specnix.json`";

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

impl Obstacle {
    /// The smallest change that removes it on a machine.
    pub(super) fn fix_on(self, machine: &Machine) -> String {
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
                self.container_fix(machine)
            }
            Self::WeakRoot => {
                "run as another user (`--user`, `runAsUser`), or add that capability".to_owned()
            }
            Self::Overlay => machine.store_fix().to_owned(),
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

    pub(super) fn find(action: &Action, errno: i32, machine: &Machine) -> Option<Self> {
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

    /// Lifts this obstacle, and those of the container that would come after it.
    fn container_fix(self, machine: &Machine) -> String {
        // Only a filter that has refused something is known to be in the way.
        let lifts = |it| it == self || (it != Self::Seccomp && machine.has(it));
        let chosen = |[seccomp, profile, masks]: [&str; 3], between: &str| {
            let all = [
                (Self::Seccomp, seccomp),
                (Self::ContainerProfile, profile),
                (Self::MaskedProc, masks),
            ];
            let lifted = all.into_iter().filter(|it| lifts(it.0)).map(|it| it.1);
            lifted.collect::<Vec<_>>().join(between)
        };
        let if_lifted = |obstacle, text: String| if lifts(obstacle) { text } else { String::new() };
        if machine.container == Some(Container::Kubernetes) {
            let settings = [
                "seccompProfile: {type: Localhost, localhostProfile: specnix.json}",
                "appArmorProfile: {type: Unconfined}",
                "procMount: Unmasked",
            ];
            let save = format!(
                "run {SAVE_PROFILE}, put that in each node's /var/lib/kubelet/seccomp, and "
            );
            return format!(
                "{}add to the container's securityContext:\n  {}{}",
                if_lifted(Self::Seccomp, save),
                chosen(settings, "\n  "),
                if_lifted(
                    Self::MaskedProc,
                    "\nand to the pod: `hostUsers: false`".into()
                ),
            );
        }
        let masks = match machine.container {
            Some(Container::Podman) => "unmask=ALL",
            _ => "systempaths=unconfined",
        };
        format!(
            "{}start the container with `--security-opt {}`",
            if_lifted(Self::Seccomp, format!("run {SAVE_PROFILE}, and ")),
            chosen(
                ["seccomp=specnix.json", "apparmor=unconfined", masks],
                " --security-opt "
            ),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The obstacle and its fix, on a machine whose files end in these names.
    fn refused(action: &Action, files: &[(&str, &str)]) -> Option<(Obstacle, String)> {
        let machine = Machine::of(|path| {
            let found = files.iter().find(|(name, _)| path.ends_with(name));
            found.map(|(_, text)| (*text).to_owned())
        });
        let obstacle = Obstacle::find(action, libc::EPERM, &machine)?;
        Some((obstacle, obstacle.fix_on(&machine)))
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
    fn the_fix_lifts_all_that_is_in_the_way_and_no_more() {
        let enter = Action::EnterNamespaces(libc::CLONE_NEWUSER);
        let pod = ("environ", "A=1\0KUBERNETES_SERVICE_HOST=x\0");
        let ends = |files: &[_], end: &str| {
            let fix = refused(&enter, files).unwrap().1;
            assert!(fix.ends_with(end), "{fix}");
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
        assert!(Obstacle::OldKernel.fix_on(&wsl).contains("--set-version"));
        assert!(Obstacle::Overlay.fix_on(&wsl).contains("/mnt/c"));
    }

    #[test]
    fn a_folder_that_cannot_be_entered_is_not_blamed_on_the_machine() {
        assert_eq!(
            refused(&Action::ChangeFolder(c"/x".into()), &[UBUNTU]),
            None
        );
    }
}
