//! What an audit changes around a step. None of it enters a key: a step that is reproducible gives
//! the same bytes under any of it.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;
use serde::Serialize;
use specnix_sandbox::{Disguise, JOBS_VARIABLE, Mount, Request, Root, Running, Streams};
use specnix_store::Store;

use super::Error;

const DATE: &str = include_str!("../../../derivations/audit/date.sh");

/// The user and group that root starts a rebuild as. Debian reserves it, and gives it to no one.
pub const OTHER_USER: u32 = 65533;
/// Takes the place of `/build`.
pub const OTHER_BUILD_PATH: &str = "/elsewhere/audited-build";
/// Takes the place of `localhost`.
pub const OTHER_HOST_NAME: &str = "second-machine";
/// Takes the place of 0.
pub const OTHER_HASH_SEED: &str = "20011";
/// How many process ids are used up before a script starts.
pub const SPENT_PROCESS_IDS: usize = 137;

/// `/build` as rpm's macros expand it, and not as the end of a folder of the spec's own.
static BUILD_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"/build(/(?:BUILD|BUILDROOT|SOURCES|SPECS|home)\b|=)")
        .expect("the pattern is valid")
});

/// One thing in which a rebuild can differ from a build, the likeliest culprits first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Vary {
    /// The folder that a spec is built in.
    BuildPath,
    /// What `date` says. The real clock runs on in any case.
    Time,
    /// The order in which a folder's entries are listed.
    DirectoryOrder,
    /// Python's hash seed.
    HashSeeds,
    /// The numbers of processes.
    ProcessIds,
    /// The host name.
    HostName,
    /// How many jobs a script is told to run.
    JobCount,
    /// The umask of specnix itself. It is the caller's to change, being the whole process's.
    Umask,
    /// The user who starts the sandbox.
    User,
    /// The store's folder. It is the caller's to choose.
    StoreLocation,
}

/// Some things to vary at once.
#[derive(Debug, Default)]
pub struct Variation {
    varied: BTreeSet<Vary>,
    missed_listings: Arc<AtomicUsize>,
}

impl FromIterator<Vary> for Variation {
    fn from_iter<I: IntoIterator<Item = Vary>>(varied: I) -> Self {
        Self {
            varied: varied.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl Variation {
    /// Whether this is varied.
    pub fn has(&self, vary: Vary) -> bool {
        self.varied.contains(&vary)
    }

    /// All that is varied.
    pub fn iter(&self) -> impl Iterator<Item = Vary> {
        self.varied.iter().copied()
    }

    /// How many listings so far kept their order, since their process could not be reached.
    pub fn missed_listings(&self) -> usize {
        self.missed_listings.load(Ordering::Relaxed)
    }

    /// A job count other than this one. It is lower where it can be, since memory may be short.
    pub fn other_job_count(jobs: usize) -> usize {
        if jobs > 2 { jobs - 1 } else { jobs + 1 }
    }

    /// Checks that this machine can start a sandbox so, on the paths of this store.
    pub fn probe(&self, store: &Store) -> Result<(), Error> {
        let scratch = store.scratch()?;
        let layer = scratch.path().join("layer");
        fs_err::create_dir(&layer)?;
        specnix_store::normalise(&layer)?;
        let request = Request::new(Root::Layers(vec![layer]), "/no-program");
        let streams = Streams {
            stdin: Stdio::null(),
            stdout: Stdio::null(),
            stderr: Stdio::null(),
        };
        match self.start(&request, scratch.path(), streams)?.wait() {
            Ok(_) | Err(specnix_sandbox::Error::NotStarted { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Lets the other user, and no third, into a private folder.
    pub fn admit(&self, folder: &Path) -> std::io::Result<()> {
        if self.has(Vary::User) {
            fs_err::os::unix::fs::chown(folder, None, Some(OTHER_USER))?;
            fs_err::set_permissions(folder, Permissions::from_mode(0o710))?;
        }
        Ok(())
    }

    /// Starts a script whose folders are all in `scratch`.
    pub(super) fn spawn(
        &self,
        request: &Request,
        scratch: &Path,
        streams: Streams,
    ) -> Result<Running, Error> {
        let mut request = request.clone();
        if let Some(jobs) = request.env.get_mut(JOBS_VARIABLE)
            && self.has(Vary::JobCount)
        {
            *jobs = Self::other_job_count(jobs.parse().unwrap_or(1)).to_string();
        }
        if request.root != Root::Empty {
            self.change_root_step(&mut request, scratch)?;
        }
        self.start(&request, scratch, streams)
    }

    fn start(&self, request: &Request, scratch: &Path, streams: Streams) -> Result<Running, Error> {
        let caller = self.has(Vary::User).then_some(OTHER_USER);
        self.admit(scratch)?;
        for mount in request.mounts.iter().filter(|it| it.writable) {
            fs_err::os::unix::fs::chown(&mount.source, caller, caller)?;
        }
        // The shell of a tool step would take a signal during a listing for its end.
        let reverses = self.has(Vary::DirectoryOrder) && request.root != Root::Empty;
        let disguise = Disguise {
            host_name: self.has(Vary::HostName).then_some(OTHER_HOST_NAME),
            caller,
            reversed_listings: reverses.then(|| Arc::clone(&self.missed_listings)),
        };
        Ok(request.spawn_disguised(streams, &disguise)?)
    }

    fn change_root_step(&self, request: &mut Request, scratch: &Path) -> Result<(), Error> {
        let step = scratch.join("step");
        if self.has(Vary::Time) {
            replace(&step.join("bin/date"), DATE.as_bytes())?;
        }
        if self.has(Vary::BuildPath) {
            move_build(request, scratch, &step)?;
        }
        if let Some(seed) = request.env.get_mut("PYTHONHASHSEED")
            && self.has(Vary::HashSeeds)
        {
            OTHER_HASH_SEED.clone_into(seed);
        }
        if self.has(Vary::ProcessIds) {
            // On the script's first line, so that the others keep their numbers.
            let spend = format!("for _ in {{1..{SPENT_PROCESS_IDS}}}; do (:); done; ");
            let script = step.join("script");
            let text = [spend.into_bytes(), fs_err::read(&script)?].concat();
            replace(&script, &text)?;
        }
        if self.has(Vary::HostName) {
            let hosts = scratch.join("hosts");
            let names = format!("localhost {OTHER_HOST_NAME}");
            fs_err::write(&hosts, format!("127.0.0.1 {names}\n::1 {names}\n"))?;
            specnix_store::normalise(&hosts)?;
            request.mounts.push(Mount::read_only(hosts, "/etc/hosts"));
        }
        Ok(specnix_store::normalise(&step)?)
    }
}

/// Shows the build folder at a second place, and makes the scripts name that one.
fn move_build(request: &mut Request, scratch: &Path, step: &Path) -> Result<(), Error> {
    let replacement = format!("{OTHER_BUILD_PATH}${{1}}");
    let moved = |text: &[u8]| {
        BUILD_PATH
            .replace_all(text, replacement.as_bytes())
            .into_owned()
    };
    let mount = Mount::writable(scratch.join("build"), OTHER_BUILD_PATH);
    request.mounts.push(mount);
    for value in request.env.values_mut() {
        *value = String::from_utf8_lossy(&moved(value.as_bytes())).into_owned();
    }
    let mut scripts = vec![step.join("script")];
    if step.join("sections").is_dir() {
        for section in fs_err::read_dir(step.join("sections"))? {
            scripts.push(section?.path());
        }
    }
    for script in scripts {
        replace(&script, &moved(&fs_err::read(&script)?))?;
    }
    Ok(())
}

/// Writes a program into a folder that is read-only, or is yet to be made in one.
fn replace(file: &Path, text: &[u8]) -> std::io::Result<()> {
    let open = Permissions::from_mode(0o755);
    let nearest = file.ancestors().find(|it| it.exists()).unwrap_or(file);
    fs_err::set_permissions(nearest, open.clone())?;
    fs_err::create_dir_all(file.parent().unwrap_or(file))?;
    fs_err::write(file, text)?;
    fs_err::set_permissions(file, open)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folders_of_rpm_count_as_the_build_path() {
        for (text, counts) in [
            ("cd /build/BUILD/a-1", true),
            ("-I/build/BUILDROOT/usr/include", true),
            ("-ffile-prefix-map=/build=.", true),
            ("cmake -B $PWD/build/release", false),
            ("cp src/build/homework .", false),
        ] {
            assert_eq!(BUILD_PATH.is_match(text.as_bytes()), counts, "{text}");
        }
    }
}
