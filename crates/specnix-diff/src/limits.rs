//! What keeps a hostile or damaged file from taking all memory, disk or time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use specnix_gpu::FatbinError;

use super::blob::Blob;
use super::pairing::Side;
use super::{Cause, Finding};

/// How many containers may lie inside one another.
const DEEPEST: usize = 16;
/// Two files may unpack to this many bytes, and [`EXPANSION`] times their own sizes on top.
const ALLOWANCE: u64 = 256 << 20;
const EXPANSION: u64 = 500;
/// The most bytes of one file or section that are held in memory.
pub(super) const LARGEST_LOAD: u64 = 2 << 30;
/// The most members of one archive.
pub(super) const MOST_MEMBERS: usize = 1_000_000;

/// Why the inside of a file cannot be compared.
#[derive(Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("its ELF or archive structure is damaged: {0}")]
    Structure(#[from] object::Error),
    #[error("{0}")]
    Gpu(#[from] FatbinError),
    #[error("it cannot be unpacked: {0}")]
    Stream(#[source] io::Error),
    #[error("it is damaged: {0}")]
    Inconsistent(&'static str),
    #[error("it lies inside more than {DEEPEST} containers")]
    TooDeep,
    #[error("it unpacks to more than 256 MiB plus {EXPANSION} times the size of the two files")]
    Expands,
    #[error("it is larger than 2 GiB")]
    TooLarge,
    #[error("it has more than {MOST_MEMBERS} members")]
    TooMany,
    /// The fault is this machine's and not the file's.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Damage, and the side that has it.
#[derive(Debug)]
pub(super) struct Failure(Option<Side>, Damage);

/// What is left to spend on one pair of files, and on all that lies inside them.
#[derive(Clone)]
pub(super) struct Scope {
    depth: usize,
    room: Arc<AtomicU64>,
}

impl Scope {
    pub(super) fn of_files([a, b]: &[Blob; 2]) -> Self {
        let room = (a.len() + b.len()).saturating_mul(EXPANSION);
        Self {
            depth: 0,
            room: Arc::new(room.saturating_add(ALLOWANCE).into()),
        }
    }

    /// The scope of what a container holds.
    pub(super) fn deeper(&self) -> Result<Self, Damage> {
        let depth = Some(self.depth + 1).filter(|&it| it <= DEEPEST);
        Ok(Self {
            depth: depth.ok_or(Damage::TooDeep)?,
            room: Arc::clone(&self.room),
        })
    }

    /// Accounts for bytes that were unpacked.
    pub(super) fn spend(&self, bytes: usize) -> Result<(), Damage> {
        let less = |room: u64| room.checked_sub(bytes as u64);
        let spent = self
            .room
            .try_update(Ordering::Relaxed, Ordering::Relaxed, less);
        spent.map(drop).map_err(|_| Damage::Expands)
    }
}

impl<D: Into<Damage>> From<D> for Failure {
    fn from(damage: D) -> Self {
        Self(None, damage.into())
    }
}

impl Failure {
    pub(super) fn of(side: Side, damage: impl Into<Damage>) -> Self {
        Self(Some(side), damage.into())
    }

    /// Damage is reported in its place, and the comparison goes on. Other faults end it.
    pub(super) fn into_findings(self) -> io::Result<Vec<Finding>> {
        let detail = match self {
            Self(_, Damage::Io(error)) => return Err(error),
            Self(Some(side), damage) => format!("in {side}, {damage}"),
            Self(None, damage) => damage.to_string(),
        };
        Ok(vec![Finding::new(Cause::Unreadable, detail)])
    }
}

/// Reads both sides in the same way.
pub(super) fn both<T, U, D: Into<Damage>>(
    [a, b]: [T; 2],
    read: impl Fn(T) -> Result<U, D>,
) -> Result<[U; 2], Failure> {
    let read = |side, item| read(item).map_err(|damage| Failure::of(side, damage));
    Ok([read(Side::A, a)?, read(Side::B, b)?])
}
