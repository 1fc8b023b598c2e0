//! Lists and compares what is on disk.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::members::{self, Body, Member};
use super::{Cause, Finding};

/// A tree's members, and for a view the links that they stand in for.
#[derive(Default)]
struct Listing {
    members: Vec<Member>,
    followed: Vec<PathBuf>,
}

pub(super) fn compare([a, b]: [&Path; 2]) -> io::Result<Vec<Finding>> {
    // The paths themselves may be links, as `result` is.
    let tops = [fs_err::canonicalize(a)?, fs_err::canonicalize(b)?];
    let are_folders = tops.iter().all(|top| top.is_dir());
    let list = |top: &Path| {
        if are_folders {
            list_folder(top)
        } else {
            list_one(top)
        }
    };
    let (a, b) = rayon::join(|| list(&tops[0]), || list(&tops[1]));
    let (a, b) = (a?, b?);

    let mut findings = members::compare(&members::pair(&[a.members, b.members]), None)?;
    for Finding { place, .. } in &mut findings {
        place.file = place.members.remove(0);
    }
    if findings.is_empty() && a.followed != b.followed {
        let detail = "the same files are linked from other paths of the store";
        findings.push(Finding::new(Cause::Link, detail));
    }
    Ok(fold_shared_build_ids(findings))
}

fn list_one(path: &Path) -> io::Result<Listing> {
    let member = member(PathBuf::new(), path.to_owned(), &fs_err::metadata(path)?)?;
    if matches!(member.body, Body::Special) {
        let problem = format!("{} is a device, a pipe or a socket", path.display());
        return Err(io::Error::other(problem));
    }
    Ok(Listing {
        members: vec![member],
        followed: Vec::new(),
    })
}

fn list_folder(top: &Path) -> io::Result<Listing> {
    let store = top.parent().filter(|_| is_store_path(top));
    let mut listing = Listing::default();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let mut entries = fs_err::read_dir(top.join(&folder))?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs_err::DirEntry::file_name);
        for entry in entries {
            let name = folder.join(entry.file_name());
            let (mut path, mut metadata) = (entry.path(), entry.metadata()?);
            if metadata.is_dir() {
                folders.push(name.clone());
            } else if metadata.is_symlink()
                && let Some(store) = store
                && let Some(inside) = joined_file(store, &name, &fs_err::read_link(&path)?)
            {
                path = store.join(&inside);
                metadata = fs_err::metadata(&path)?;
                listing.followed.push(inside);
            }
            listing.members.push(member(name, path, &metadata)?);
        }
    }
    Ok(listing)
}

fn member(name: PathBuf, path: PathBuf, metadata: &Metadata) -> io::Result<Member> {
    let body = if metadata.is_file() {
        Body::OnDisk(path, metadata.len())
    } else if metadata.is_dir() {
        Body::Folder
    } else if metadata.is_symlink() {
        Body::Link(fs_err::read_link(path)?.into_os_string().into_vec())
    } else {
        Body::Special
    };
    Ok(Member {
        name: name.into_os_string().into_vec(),
        body,
        mode: Some(u64::from(metadata.permissions().mode() & 0o7777)),
        owner: None,
        time: None,
        attributes: None,
    })
}

fn is_store_path(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_digit = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
    name.get(32) == Some(&b'-') && name[..32].iter().all(is_digit)
}

/// A view is made of relative links to the files of other store paths, and those are what the
/// user means. No other link is followed: it could lead to any file of this machine.
fn joined_file(store: &Path, link: &Path, target: &Path) -> Option<PathBuf> {
    let up: PathBuf = link.iter().map(|_| "..").collect();
    let inside = target.strip_prefix(up).ok()?;
    let path = store.join(inside);
    let is_plain = fs_err::canonicalize(&path).is_ok_and(|real| real == path);
    (is_store_path(Path::new(inside.iter().next()?)) && is_plain && path.is_file())
        .then(|| inside.to_owned())
}

/// A program and its debug file share a build id, and links are named after it.
fn fold_shared_build_ids(findings: Vec<Finding>) -> Vec<Finding> {
    let program = |it: &Finding| {
        let name = it.place.file.rsplit('/').next().unwrap_or_default();
        name.strip_suffix(".debug").unwrap_or(name).to_owned()
    };
    let explained = findings.iter().filter(|it| it.cause != Cause::BuildId);
    let explained: HashSet<_> = explained.map(program).collect();
    let (repeats, mut rest): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|it| match it.cause {
            Cause::Missing => it.place.file.contains(".build-id/"),
            Cause::BuildId => explained.contains(&program(it)),
            _ => false,
        });
    let Some(first) = rest.iter_mut().find(|it| it.place.section.is_some()) else {
        rest.extend(repeats);
        return rest;
    };
    for repeat in repeats {
        first.also(match repeat.cause {
            Cause::BuildId => format!("the build id of {}", repeat.place.file),
            _ => "the links in .build-id".to_owned(),
        });
    }
    rest
}
