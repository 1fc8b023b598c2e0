//! Chooses what a rebuild varies, and says what it could not. No variation changes a step's key.

use miette::Result;
use rustix::fs::Mode;
use rustix::process::umask;
use specnix_build::variation::{
    OTHER_BUILD_PATH, OTHER_HASH_SEED, OTHER_HOST_NAME, OTHER_USER, SPENT_PROCESS_IDS,
};
use specnix_build::{Variation, Vary};

use super::rebuild_store::RebuildStore;
use super::{Audit, Method, Varied};

/// What differs between any two machines.
const ORDINARY: [Vary; 6] = [
    Vary::Time,
    Vary::JobCount,
    Vary::User,
    Vary::Umask,
    Vary::StoreLocation,
    Vary::DirectoryOrder,
];
/// What every build of specnix has the same.
const PINNED: [Vary; 4] = [
    Vary::BuildPath,
    Vary::HostName,
    Vary::ProcessIds,
    Vary::HashSeeds,
];

/// Gives the process another umask for as long as it lives.
pub(super) struct OtherUmask {
    before: Mode,
    now: Mode,
}

impl OtherUmask {
    /// It leaves files readable, as the other user needs them.
    pub(super) fn set() -> Self {
        let (usual, shared) = (Mode::WGRP | Mode::WOTH, Mode::WOTH);
        let before = umask(usual);
        let now = if before == usual { shared } else { usual };
        umask(now);
        Self { before, now }
    }
}

impl Drop for OtherUmask {
    fn drop(&mut self) {
        umask(self.before);
    }
}

impl Audit<'_> {
    /// What specnix is to vary, and an account of each thing that the method calls for.
    pub(super) fn variations(&self) -> Result<(Variation, Vec<Varied>)> {
        let strict = PINNED.into_iter().filter(|_| self.method == Method::Strict);
        let mut account = Vec::new();
        for what in ORDINARY.into_iter().chain(strict) {
            let told = match self.method {
                Method::Nix => self.under_nix(what),
                _ => self.obstacle(what)?.map_or_else(|| Ok(self.how(what)), Err),
            };
            account.push(Varied {
                what,
                varied: told.is_ok(),
                how: told.unwrap_or_else(|why| why),
            });
        }
        let varied = account.iter().filter(|it| it.varied).map(|it| it.what);
        Ok((varied.collect(), account))
    }

    fn how(&self, what: Vary) -> String {
        match what {
            Vary::Time => "the clock ran on, and the date command was 400 days ahead".to_owned(),
            Vary::JobCount => {
                let usual = self.engine.executor().settings().jobs;
                format!("{} jobs, not {usual}", self.other_job_count())
            }
            Vary::User => format!("started by user {OTHER_USER}, not root"),
            Vary::Umask => {
                let OtherUmask { before, now } = &OtherUmask::set();
                format!("{:03o}, not {:03o}", now.bits(), before.bits())
            }
            Vary::StoreLocation => "a new store in another folder".to_owned(),
            Vary::DirectoryOrder => "folders were listed backwards".to_owned(),
            Vary::BuildPath => format!("{OTHER_BUILD_PATH}, not /build"),
            Vary::HostName => format!("{OTHER_HOST_NAME}, not localhost"),
            Vary::ProcessIds => format!("{SPENT_PROCESS_IDS} higher"),
            Vary::HashSeeds => format!("PYTHONHASHSEED={OTHER_HASH_SEED}, not 0"),
        }
    }

    fn under_nix(&self, what: Vary) -> Result<String, String> {
        match what {
            Vary::Time => Ok("the clock ran on".to_owned()),
            Vary::JobCount => Ok(self.how(what)),
            Vary::StoreLocation => Ok("Nix's store".to_owned()),
            _ => Err("that is up to Nix".to_owned()),
        }
    }

    /// Why this machine cannot vary something, if it cannot.
    fn obstacle(&self, what: Vary) -> Result<Option<String>> {
        let needs = match what {
            Vary::User if !rustix::process::geteuid().is_root() => {
                let why = "only root can start a build as another user";
                return Ok(Some(why.to_owned()));
            }
            Vary::User => {
                format!("user {OTHER_USER} must be able to reach the store and to start a sandbox")
            }
            Vary::DirectoryOrder => "it needs seccomp, as in Linux 5.19 or later".to_owned(),
            _ => return Ok(None),
        };
        let (variation, _umask) = (Variation::from_iter([what]), OtherUmask::set());
        let second = RebuildStore::open(&self.engine.store, &Variation::default())?;
        let probed = (variation.admit(second.scratch_dir()).map_err(Into::into))
            .and_then(|()| variation.probe(&second.store));
        Ok(probed.err().map(|error| format!("{needs} ({error})")))
    }
}

/// Corrects the account once the rebuild has run.
pub(super) fn note_missed_listings(variation: &Variation, account: &mut [Varied]) {
    let missed = variation.missed_listings();
    let is_order = |it: &&mut Varied| it.what == Vary::DirectoryOrder;
    if let Some(entry) = account.iter_mut().find(is_order).filter(|_| missed > 0) {
        entry.varied = false;
        entry.how = format!("{missed} listings kept their order, since tracing them was refused");
    }
}

/// A thing that can be varied, as a sentence names it.
pub(super) fn name_of(vary: Vary) -> &'static str {
    match vary {
        Vary::BuildPath => "build path",
        Vary::Time => "time",
        Vary::DirectoryOrder => "directory order",
        Vary::HashSeeds => "hash seeds",
        Vary::ProcessIds => "process ids",
        Vary::HostName => "host name",
        Vary::JobCount => "job count",
        Vary::Umask => "umask",
        Vary::User => "user",
        Vary::StoreLocation => "store location",
    }
}
