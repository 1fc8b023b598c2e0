//! Turns a request into actions whose arguments are ready, since a forked child cannot allocate.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::mount::MountFlags;
use rustix::process::{getegid, geteuid};

use super::action::{Action, NEW_ROOT};
use super::{Error, Mount, Request, Root, USER_ID, Visit};

/// Those of a sandbox, beside its user namespace.
const NAMESPACES: c_int = libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWCGROUP;

/// The root is put together on a tmpfs that covers this folder. Every host has it, and no source
/// lies below it once links are resolved.
const STAGE: &CStr = c"/proc";
/// Below the stage: the topmost layer, which holds the mount points.
const SKELETON: &str = "skeleton";

/// The kernel's limit for one overlay.
const MOST_LAYERS: usize = 500;
const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];
const HOST_TOOLS: [&str; 7] = [
    "/bin",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/lib",
    "/lib64",
    "/sbin",
    "/usr",
];

/// What is mounted at a path of the sandbox.
enum Content {
    Host {
        source: PathBuf,
        folder: bool,
        writable: bool,
    },
    Fresh {
        kind: &'static CStr,
        flags: MountFlags,
        options: String,
    },
}

/// Everything that the child does, in order.
///
/// On a worker it shares the caller's process ids and `/proc`, and so needs an empty folder to put
/// the root together on.
pub(super) fn actions(
    request: &Request,
    worker_stage: Option<&Path>,
) -> Result<Vec<Action>, Error> {
    let (mut setup, mut mounts) = (Setup::default(), mounts(request)?);
    setup.actions.push(Action::Detach);
    let (stage, fork) = if let Some(stage) = worker_stage {
        mounts.retain(|(target, _)| target != Path::new("/proc"));
        mounts.push(of_host(&Mount::read_only("/proc", "/proc"))?);
        let others = NAMESPACES & !libc::CLONE_NEWPID;
        setup.actions.extend(namespaces(others, USER_ID, USER_ID));
        (c_string(resolve(stage)?)?, Action::BecomeGroup)
    } else {
        (setup.actions).extend(namespaces(NAMESPACES, USER_ID, USER_ID));
        setup.actions.push(Action::BecomeInit);
        (STAGE.to_owned(), Action::BecomeProgram)
    };
    (setup.actions).extend([Action::NameHost, Action::EnterStage(stage)]);
    setup.file_system(&request.root, mounts)?;
    let args = request.args.iter().map(AsRef::as_ref);
    let args = [request.program.as_os_str()].into_iter().chain(args);
    setup.actions.extend([
        Action::EnterRoot,
        fork,
        Action::ChangeFolder(c_string(&request.cwd)?),
        Action::DropPrivileges {
            address_space: request.limits.address_space,
        },
        execute(args, &request.env)?,
    ]);
    Ok(setup.actions)
}

pub(super) fn execute<'a>(
    args: impl Iterator<Item = &'a OsStr>,
    env: &BTreeMap<String, String>,
) -> Result<Action, Error> {
    let env = (env.iter()).map(|(name, value)| c_string(format!("{name}={value}")));
    Ok(Action::Execute {
        args: args.map(c_string).collect::<Result<_, _>>()?,
        env: env.collect::<Result<_, _>>()?,
    })
}

/// Enters a user namespace in which the caller has these ids, and these other namespaces.
pub(super) fn namespaces(others: c_int, user: u32, group: u32) -> Vec<Action> {
    let map = |file, text| Action::MapIds { file, text };
    let (own_user, own_group) = (geteuid().as_raw(), getegid().as_raw());
    vec![
        Action::EnterNamespaces(libc::CLONE_NEWUSER | others),
        map(c"/proc/self/setgroups", "deny".to_owned()),
        map(c"/proc/self/uid_map", format!("{user} {own_user} 1")),
        map(c"/proc/self/gid_map", format!("{group} {own_group} 1")),
    ]
}

/// What puts a visit's root together and enters it.
pub(super) fn root_of(visit: &Visit) -> Result<Vec<Action>, Error> {
    let mounts = visit.mounts.iter().map(of_host);
    let mut setup = Setup::default();
    let stage = c_string(&visit.stage)?;
    setup.actions.push(Action::EnterStage(stage));
    let root = Root::Layers(visit.layers.clone());
    setup.file_system(&root, mounts.collect::<Result<_, _>>()?)?;
    let cwd = Action::ChangeFolder(c_string(&visit.cwd)?);
    setup.actions.extend([Action::EnterRoot, cwd]);
    Ok(setup.actions)
}

#[derive(Default)]
struct Setup {
    actions: Vec<Action>,
    created: BTreeSet<PathBuf>,
}

impl Setup {
    fn file_system(
        &mut self,
        root: &Root,
        mut mounts: Vec<(PathBuf, Content)>,
    ) -> Result<(), Error> {
        let new_root = Path::new(OsStr::from_bytes(NEW_ROOT.to_bytes()));
        let skeleton = Path::new(SKELETON);
        // Each comes after those that it lies below, and of two at one place the later is on top.
        mounts.sort_by(|(left, _), (right, _)| left.cmp(right));
        let targets: BTreeSet<&Path> = mounts.iter().map(|(target, _)| target.as_path()).collect();
        let is_nested = |target: &Path| target.ancestors().skip(1).any(|up| targets.contains(up));

        self.create(new_root, true)?;
        for (target, content) in mounts.iter().filter(|(target, _)| !is_nested(target)) {
            self.create(&below(skeleton, target), content.is_folder())?;
        }
        for (path, to) in DEVICE_LINKS {
            self.link(&below(skeleton, Path::new(path)), Path::new(to))?;
        }
        match root {
            Root::Layers(layers) if !layers.is_empty() => self.layers(layers, new_root)?,
            _ => self.bind(skeleton, new_root, false)?,
        }
        for (target, content) in &mounts {
            let at = below(new_root, target);
            if is_nested(target) {
                self.create(&at, content.is_folder())?;
            }
            match content {
                Content::Host {
                    source, writable, ..
                } => self.bind(source, &at, *writable)?,
                Content::Fresh {
                    kind,
                    flags,
                    options,
                } => self.mount(kind, &at, *flags, options)?,
            }
        }
        Ok(())
    }

    /// Layers are named through numbered links. That keeps the options within their one page,
    /// and free of the commas and colons that a path may hold.
    fn layers(&mut self, layers: &[PathBuf], at: &Path) -> Result<(), Error> {
        let mut names = vec![SKELETON.to_owned()];
        // An overlay refuses the same folder twice.
        let mut seen = BTreeSet::new();
        for layer in layers.iter().filter(|layer| seen.insert(*layer)) {
            let name = names.len().to_string();
            self.link(Path::new(&name), &resolve(layer)?)?;
            names.push(name);
        }
        if names.len() > MOST_LAYERS {
            let mut groups = Vec::new();
            for group in names.chunks(MOST_LAYERS) {
                groups.push(self.group(group)?);
            }
            names = groups;
        }
        self.overlay(&names, at)
    }

    /// Makes one layer of several, and returns its name.
    fn group(&mut self, names: &[String]) -> Result<String, Error> {
        if let [only] = names {
            return Ok(only.clone());
        }
        let name = format!("from-{}", names[0]);
        self.create(Path::new(&name), true)?;
        self.overlay(names, Path::new(&name))?;
        Ok(name)
    }

    fn overlay(&mut self, names: &[String], at: &Path) -> Result<(), Error> {
        let options = format!("lowerdir={}", names.join(":"));
        self.mount(c"overlay", at, MountFlags::RDONLY, &options)
    }

    fn create(&mut self, path: &Path, folder: bool) -> Result<(), Error> {
        if path.as_os_str().is_empty() || !self.created.insert(path.to_owned()) {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.create(parent, true)?;
        }
        let path = c_string(path)?;
        self.actions.push(Action::Create { path, folder });
        Ok(())
    }

    fn link(&mut self, path: &Path, to: &Path) -> Result<(), Error> {
        let (path, to) = (c_string(path)?, c_string(to)?);
        self.actions.push(Action::Link { path, to });
        Ok(())
    }

    fn bind(&mut self, source: &Path, at: &Path, writable: bool) -> Result<(), Error> {
        let (source, at) = (c_string(source)?, c_string(at)?);
        self.actions.push(Action::Bind {
            source,
            at,
            writable,
        });
        Ok(())
    }

    fn mount(
        &mut self,
        kind: &'static CStr,
        at: &Path,
        flags: MountFlags,
        options: &str,
    ) -> Result<(), Error> {
        self.actions.push(Action::Mount {
            kind,
            at: c_string(at)?,
            flags: flags | MountFlags::NOSUID,
            options: c_string(options)?,
        });
        Ok(())
    }
}

/// The standard mounts and then the request's.
fn mounts(request: &Request) -> Result<Vec<(PathBuf, Content)>, Error> {
    let fresh = |target: &str, kind, flags, options: &str| {
        let options = options.to_owned();
        (
            PathBuf::from(target),
            Content::Fresh {
                kind,
                flags,
                options,
            },
        )
    };
    let in_memory = match request.limits.address_space {
        Some(bytes) => format!("mode=1777,size={bytes}"),
        None => "mode=1777".to_owned(),
    };
    // When root is the caller, the process owns the kernel's settings in /proc, and the device
    // nodes: so these are read-only. Process 1 is a copy of the caller: so it is hidden.
    let proc_flags = MountFlags::RDONLY | MountFlags::NODEV | MountFlags::NOEXEC;
    let mut mounts = vec![
        fresh("/proc", c"proc", proc_flags, "hidepid=ptraceable"),
        fresh(
            "/dev/pts",
            c"devpts",
            MountFlags::NOEXEC,
            "ptmxmode=0666,mode=0620",
        ),
        fresh("/dev/shm", c"tmpfs", MountFlags::NODEV, &in_memory),
        fresh("/tmp", c"tmpfs", MountFlags::NODEV, &in_memory),
    ];

    let mut from_host = DEVICES.map(|name| Path::new("/dev").join(name)).to_vec();
    if request.root == Root::HostUsr {
        from_host.extend(HOST_TOOLS.map(PathBuf::from));
    }
    let from_host = from_host.iter().filter(|path| path.exists());
    let from_host: Vec<_> = from_host.map(|path| Mount::read_only(path, path)).collect();
    for mount in from_host.iter().chain(&request.mounts) {
        mounts.push(of_host(mount)?);
    }
    Ok(mounts)
}

fn of_host(mount: &Mount) -> Result<(PathBuf, Content), Error> {
    let mut parts = mount.target.components();
    let is_plain = parts.next() == Some(Component::RootDir)
        && mount.target.file_name().is_some()
        && parts.all(|part| matches!(part, Component::Normal(_)));
    if !is_plain {
        return Err(Error::BadTarget(mount.target.clone()));
    }
    let source = resolve(&mount.source)?;
    let content = Content::Host {
        folder: source.is_dir(),
        writable: mount.writable,
        source,
    };
    Ok((mount.target.clone(), content))
}

impl Content {
    fn is_folder(&self) -> bool {
        !matches!(self, Self::Host { folder: false, .. })
    }
}

fn below(folder: &Path, absolute: &Path) -> PathBuf {
    folder
        .components()
        .chain(absolute.components().skip(1))
        .collect()
}

fn resolve(source: &Path) -> Result<PathBuf, Error> {
    fs_err::canonicalize(source).map_err(Error::MissingSource)
}

pub(super) fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    let text = text.as_ref();
    CString::new(text.as_bytes()).map_err(|_| Error::NulByte(text.to_owned()))
}
