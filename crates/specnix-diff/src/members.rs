//! Compares two lists of files, of folders or of archives alike.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use rayon::prelude::*;

use super::blob::Blob;
use super::limits::{Failure, Scope};
use super::names::lossy;
use super::pairing::Pairing;
use super::report::fold;
use super::{Cause, Finding, compressed, contents};

/// Larger files are opened one at a time, so that memory does not grow with the processors.
const LARGEST_SIDE_BY_SIDE: u64 = 32 << 20;

/// A file of a tree or an archive. What its container does not record is `None`.
pub(super) struct Member {
    pub name: Vec<u8>,
    pub body: Body,
    pub mode: Option<u64>,
    pub owner: Option<String>,
    pub time: Option<String>,
    pub attributes: Option<String>,
}

pub(super) enum Body {
    /// A file in an archive.
    Stored(Blob),
    /// A packed file in a zip archive, with its unpacked size.
    Deflated(Blob, u64),
    /// A file on disk, with its size.
    OnDisk(PathBuf, u64),
    Folder,
    Link(Vec<u8>),
    HardLink(Vec<u8>),
    Special,
}

impl Body {
    fn kind(&self) -> &'static str {
        match self {
            Self::Stored(_) | Self::Deflated(..) | Self::OnDisk(..) => "a file",
            Self::Folder => "a folder",
            Self::Link(_) => "a symbolic link",
            Self::HardLink(_) => "a hard link",
            Self::Special => "a device, pipe or socket",
        }
    }

    fn len(&self) -> u64 {
        match self {
            Self::Stored(blob) => blob.len(),
            Self::Deflated(_, len) | Self::OnDisk(_, len) => *len,
            _ => 0,
        }
    }

    fn open(&self) -> io::Result<Option<Blob>> {
        match self {
            Self::Stored(blob) | Self::Deflated(blob, _) => Ok(Some(blob.clone())),
            Self::OnDisk(path, _) => Blob::open(path).map(Some),
            _ => Ok(None),
        }
    }
}

/// Seconds since 1970, as a reader wants them.
pub(super) fn shown_time(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok();
    let time = time.and_then(|it| jiff::Timestamp::from_second(it).ok());
    time.map_or_else(|| seconds.to_string(), |time| time.to_string())
}

pub(super) fn pair(lists: &[Vec<Member>; 2]) -> Pairing<'_, Member> {
    Pairing::new(lists.each_ref().map(Vec::as_slice)).by(|member| &member.name)
}

/// Each finding's first `members` is the member's name. With no `scope`, each file has its own.
pub(super) fn compare(
    pairing: &Pairing<'_, Member>,
    scope: Option<&Scope>,
) -> io::Result<Vec<Finding>> {
    let pairs: Vec<_> = pairing.pairs().collect();
    let mut findings = properties(&pairs);
    findings.extend(missing(pairing));

    let is_small =
        |pair: &&[&Member; 2]| pair.iter().all(|it| it.body.len() <= LARGEST_SIDE_BY_SIDE);
    let (small, large): (Vec<_>, Vec<_>) = pairs.iter().partition(is_small);
    let inside = |pair: &[&Member; 2]| {
        let found = bodies(pair.map(|it| &it.body), scope)?.into_iter();
        Ok(found.map(|it| within(pair[0], it)).collect::<Vec<_>>())
    };
    let small: io::Result<Vec<_>> = small.into_par_iter().map(inside).collect();
    let large: io::Result<Vec<_>> = large.into_iter().map(inside).collect();
    findings.extend(small?.into_iter().chain(large?).flatten());
    findings.sort_by(|a, b| a.place.members[0].cmp(&b.place.members[0]));
    Ok(findings)
}

fn within(member: &Member, mut finding: Finding) -> Finding {
    finding.place.members.insert(0, lossy(&member.name));
    finding
}

fn bodies(bodies: [&Body; 2], scope: Option<&Scope>) -> io::Result<Vec<Finding>> {
    let kinds = bodies.map(Body::kind);
    if kinds[0] != kinds[1] {
        let finding = Finding::new(Cause::Kind, "they are not the same kind of file");
        return Ok(vec![finding.showing(kinds.map(str::to_owned))]);
    }
    if let [Body::Link(a), Body::Link(b)] | [Body::HardLink(a), Body::HardLink(b)] = bodies
        && a != b
    {
        let finding = Finding::new(Cause::Link, "the links lead to other places");
        return Ok(vec![finding.showing([lossy(a), lossy(b)])]);
    }
    let (Some(a), Some(b)) = (bodies[0].open()?, bodies[1].open()?) else {
        return Ok(Vec::new());
    };
    let blobs = [a, b];
    let scope = scope.cloned().unwrap_or_else(|| Scope::of_files(&blobs));
    match bodies.map(|it| matches!(it, Body::Deflated(..))) {
        [false, false] => contents::compare(&blobs, &scope),
        are_deflated => compressed::compare_deflated(&blobs, are_deflated, &scope)
            .or_else(Failure::into_findings),
    }
}

/// A missing folder stands for all that is in it.
fn missing(pairing: &Pairing<'_, Member>) -> Vec<Finding> {
    let alone: HashSet<_> = pairing.alone().map(|(_, it)| it.name.as_slice()).collect();
    let is_topmost = |name: &[u8]| {
        let folder = memchr::memrchr(b'/', name).map(|end| &name[..end]);
        folder.is_none_or(|folder| !alone.contains(folder))
    };
    let topmost = pairing.alone().filter(|(_, it)| is_topmost(&it.name));
    topmost
        .map(|(side, member)| {
            let detail = format!("{}, only in {side}", member.body.kind());
            within(member, Finding::new(Cause::Missing, detail))
        })
        .collect()
}

/// One clock or umask changes every member, so like differences are listed under the first.
fn properties(pairs: &[[&Member; 2]]) -> Vec<Finding> {
    type Property = fn(&Member) -> Option<String>;
    let properties: [(Cause, &str, Property); 4] = [
        (Cause::Mode, "mode differs", |it| {
            it.mode.map(|mode| format!("{mode:04o}"))
        }),
        (Cause::Owner, "recorded owner differs", |it| {
            it.owner.clone()
        }),
        (Cause::Date, "recorded time differs", |it| it.time.clone()),
        (Cause::Unknown, "extended headers differ", |it| {
            it.attributes.clone()
        }),
    ];
    let mut findings = Vec::new();
    for pair in pairs.iter().filter(|[a, b]| a.body.kind() == b.body.kind()) {
        for (cause, what, property) in properties {
            if let [Some(a), Some(b)] = pair.map(property)
                && a != b
            {
                let finding = Finding::new(cause, format!("the {what}")).showing([a, b]);
                findings.push(within(pair[0], finding));
            }
        }
    }
    let key = |it: &Finding| match it.cause {
        Cause::Date | Cause::Owner => Some((it.cause, None, None)),
        _ => Some((it.cause, it.a.clone(), it.b.clone())),
    };
    fold(findings, key, |first, mut later| {
        first.also(later.place.members.remove(0));
    })
}
