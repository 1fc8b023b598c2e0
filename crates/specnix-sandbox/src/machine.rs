//! What kind of machine this is, and which of its settings may keep a sandbox from starting.

use std::path::{Path, PathBuf};

use rustix::thread::CapabilitySet;

use super::Obstacle;

/// Allows a container what ordinary programs need, and what the sandbox does: `unshare`, `mount`,
/// `mount_setattr`, `umount2`, `pivot_root`, `sethostname` and `setdomainname`.
pub const SECCOMP_PROFILE: &str = include_str!("../../../derivations/containers/seccomp.json");

/// The file systems of other machines, by the number that `statfs` gives.
const REMOTE_FILE_SYSTEMS: [(u32, &str); 6] = [
    (0x6969, "NFS"),
    (0xff53_4d42, "SMB"),
    (0xfe53_4d42, "SMB"),
    (0x0102_1997, "9P"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
];

/// What runs the container that this process is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Kubernetes,
    Podman,
    Docker,
}

/// The surroundings of this process.
#[derive(Debug)]
pub struct Machine {
    pub(super) container: Option<Container>,
    pub(super) is_wsl: bool,
    pub(super) program: PathBuf,
    /// The settings that are on, whether or not they are in the way.
    settings: Vec<Obstacle>,
}

impl Machine {
    /// Looks around.
    pub fn this() -> Self {
        Self::of(|file| {
            fs_err::read(file)
                .ok()
                .map(|it| String::from_utf8_lossy(&it).into())
        })
    }

    /// `read` gives a file's text, if there is such a file.
    pub(super) fn of(read: impl Fn(&str) -> Option<String>) -> Self {
        let holds = |file, part| read(file).is_some_and(|text| text.contains(part));
        let is = |name, value| {
            read(&format!("/proc/sys/kernel/{name}")).is_some_and(|it| it.trim() == value)
        };
        let containers = [
            (
                holds("/proc/self/environ", "KUBERNETES_SERVICE_HOST="),
                Container::Kubernetes,
            ),
            (holds("/run/.containerenv", ""), Container::Podman),
            (holds("/.dockerenv", ""), Container::Docker),
        ];
        let mounts = read("/proc/self/mountinfo").unwrap_or_default();
        let mut places = mounts.lines().filter_map(|line| line.split(' ').nth(4));
        let is_mask = |it: &str| it.starts_with("/proc/") && !it.ends_with("/binfmt_misc");
        let is_root = holds("/proc/self/status", "\nUid:\t0\t0\t");
        let own = rustix::thread::capabilities(None);
        let has_setfcap = own.is_ok_and(|it| it.effective.contains(CapabilitySet::SETFCAP));
        let profiles = [
            "docker-default",
            "containers-default",
            "cri-containerd",
            "crio-default",
        ];
        let settings = [
            (is("unprivileged_userns_clone", "0"), Obstacle::TurnedOff),
            (
                is("apparmor_restrict_unprivileged_userns", "1"),
                Obstacle::AppArmor,
            ),
            (
                holds("/proc/self/status", "\nSeccomp:\t2"),
                Obstacle::Seccomp,
            ),
            (
                profiles
                    .iter()
                    .any(|it| holds("/proc/self/attr/current", it)),
                Obstacle::ContainerProfile,
            ),
            (is_root && !has_setfcap, Obstacle::WeakRoot),
            (places.any(is_mask), Obstacle::MaskedProc),
        ];
        let release = read("/proc/sys/kernel/osrelease").unwrap_or_default();
        Self {
            container: containers.iter().find(|it| it.0).map(|it| it.1),
            is_wsl: release.to_ascii_lowercase().contains("microsoft"),
            program: std::env::current_exe().unwrap_or_else(|_| "/usr/local/bin/specnix".into()),
            settings: settings.iter().filter(|it| it.0).map(|it| it.1).collect(),
        }
    }

    /// The kind of file system that a folder is on, if another machine serves it.
    pub fn remote_file_system(folder: &Path) -> Option<&'static str> {
        let number = rustix::fs::statfs(folder).ok()?.f_type;
        let mut known = REMOTE_FILE_SYSTEMS.into_iter();
        known.find_map(|(it, name)| (u32::try_from(number) == Ok(it)).then_some(name))
    }

    /// Where to put a store that cannot stay where it is.
    pub fn store_fix(&self) -> &'static str {
        if self.container.is_some() {
            "mount a volume of a local disk, and set SPECNIX_STORE to it"
        } else if self.is_wsl {
            "set SPECNIX_STORE to a folder in Linux's own home, not below /mnt/c"
        } else {
            "set SPECNIX_STORE to a folder on a local disk with ext4, XFS or btrfs, such as \
             /var/tmp/$USER-specnix. A shared folder serves as a cache: `--cache DIR`"
        }
    }

    pub(super) fn has(&self, setting: Obstacle) -> bool {
        self.settings.contains(&setting)
    }
}
