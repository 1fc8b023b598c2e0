//! Makes a sandbox look as it might on another machine, for audits.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rustix::fs::{FileType, Gid, Uid, fchown, fstat};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::{stdio, thread};

use super::action::Action;
use super::{Error, Request, Running, Streams, USER_ID, listings, seccomp, setup};

/// What differs from an ordinary sandbox. The default is nothing.
#[derive(Debug, Clone, Default)]
pub struct Disguise {
    /// Its host name.
    pub host_name: Option<&'static str>,
    /// The user and group of the host that start it, which only root can choose. They must be able
    /// to reach its layers and mounts, and are given the pipes that it writes to.
    pub caller: Option<u32>,
    /// If set, folders are listed backwards, and this counts the listings that could not be.
    /// Standard input is then empty, whatever the streams say.
    pub reversed_listings: Option<Arc<AtomicUsize>>,
}

/// An action that only a disguise calls for.
#[derive(Debug)]
pub(super) enum Change {
    BecomeUser(u32),
    RenameHost(&'static str),
    ReportListings(Vec<libc::sock_filter>),
}

impl Request {
    /// As [`spawn`](Self::spawn), in a disguise.
    pub fn spawn_disguised(&self, streams: Streams, disguise: &Disguise) -> Result<Running, Error> {
        let mut actions = Vec::new();
        for mut action in setup::actions(self, None)? {
            let next = match (&mut action, disguise.caller) {
                (Action::Detach, caller) => caller.map(Change::BecomeUser),
                (Action::MapIds { file, text }, Some(id)) if file.to_bytes().ends_with(b"_map") => {
                    *text = format!("{USER_ID} {id} 1");
                    None
                }
                (Action::NameHost, _) => disguise.host_name.map(Change::RenameHost),
                (Action::DropPrivileges { .. }, _) if disguise.reversed_listings.is_some() => {
                    Some(Change::ReportListings(listings::filter()))
                }
                _ => None,
            };
            actions.push(action);
            actions.extend(next.map(Action::Disguise));
        }
        let Some(missed) = disguise.reversed_listings.clone() else {
            return Running::start(actions.into(), self.limits.time, streams);
        };
        let (running, listener) = Running::start_filtered(actions, self.limits.time, streams)?;
        if let Some(listener) = listener {
            std::thread::spawn(move || listings::reverse_all(&listener, &missed));
        }
        Ok(running)
    }
}

impl Change {
    /// Runs in the forked child, which may not allocate.
    pub(super) fn perform(&self) -> rustix::io::Result<()> {
        match self {
            Self::BecomeUser(id) => become_user(Uid::from_raw(*id), Gid::from_raw(*id)),
            Self::RenameHost(name) => rustix::system::sethostname(name.as_bytes()),
            // Otherwise a signal could take a call back after its entries had been used up.
            Self::ReportListings(filter) => {
                seccomp::install(filter, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            }
        }
    }
}

fn become_user(user: Uid, group: Gid) -> rustix::io::Result<()> {
    // Only a pipe's owner can open it again, as `>/dev/stderr` does.
    for stream in [stdio::stdout(), stdio::stderr()] {
        if FileType::from_raw_mode(fstat(stream)?.st_mode) == FileType::Fifo {
            fchown(stream, Some(user), Some(group))?;
        }
    }
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    // The change has given its files in /proc to root, and it is about to write its id maps there.
    set_dumpable_behavior(DumpableBehavior::Dumpable)
}

/// Completes "the sandbox could not …".
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BecomeUser(id) => write!(f, "start as user {id}"),
            Self::RenameHost(name) => write!(f, "take the host name {name}"),
            Self::ReportListings(_) => write!(f, "have its listings of folders answered (seccomp)"),
        }
    }
}
