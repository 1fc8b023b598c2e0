//! Puts a bundle's downloads into a store, and its project into a new folder.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read};
use std::path::Path;

use miette::{IntoDiagnostic, Result};
use serde::Deserialize;
use specnix_base::PLATFORM;
use specnix_base::best_effort::logged;
use specnix_base::digest::Hashed;
use specnix_store::{Store, StorePath};

use super::{Entry, Error, INDEX, Index, Place, Summary, VERSION};

/// Room for the index of about a hundred thousand entries.
const LARGEST_INDEX: u64 = 32 << 20;
/// Room for a header, a long name and the padding before them.
const LARGEST_HEADER: u64 = 16 << 10;

/// Unpacks a bundle, checking each entry against the index. `folder` must be new or empty.
pub fn unpack(file: &Path, store: &Store, folder: &Path) -> Result<Summary> {
    let is_free = !folder.exists() || folder.read_dir().is_ok_and(|mut it| it.next().is_none());
    miette::ensure!(is_free, Error::Occupied(folder.to_owned()));
    let refused = |problem: String| Error::Refused {
        file: file.to_owned(),
        problem,
    };
    let allowance = std::cell::Cell::new(LARGEST_HEADER);
    let bytes = BufReader::with_capacity(1 << 20, fs_err::File::open(file).into_diagnostic()?);
    let mut archive = tar::Archive::new(LimitedReader(bytes, &allowance));
    let mut members = archive.entries().into_diagnostic()?;
    // The plain file of this name that must come next.
    let mut next = |name: &str| {
        allowance.set(LARGEST_HEADER);
        let member = members.next()?;
        let member = member
            .inspect_err(|error| tracing::debug!("cannot read {name}: {error}"))
            .ok()?;
        allowance.set(member.size());
        let is_plain = member.header().entry_type() == tar::EntryType::Regular;
        (is_plain && *member.path_bytes() == *name.as_bytes()).then_some(member)
    };

    let index = next(INDEX).ok_or_else(|| Error::NotABundle(file.to_owned()))?;
    let index = read_index(index, file)?;
    check(&index).map_err(refused)?;
    let scratch = store.scratch()?;
    let project = scratch.path().join("project");
    fs_err::create_dir(&project).into_diagnostic()?;
    for entry in &index.entries {
        let path = entry.path();
        let member = next(&path).filter(|it| it.size() == entry.size);
        let mut member =
            member.ok_or_else(|| refused(format!("{path:?} is not there as listed")))?;
        let received = scratch.path().join("received");
        let mut copy = Hashed::new(fs_err::File::create(&received).into_diagnostic()?);
        io::copy(&mut member, &mut copy).into_diagnostic()?;
        if copy.finish().1 != entry.sha256 {
            return Err(refused(format!("{path:?} does not have its listed hash")).into());
        }

        let made = match entry.place {
            Place::Project => project.join(&entry.name),
            Place::Downloads => scratch.path().join("download"),
        };
        fs_err::create_dir_all(made.parent().unwrap_or(&made)).into_diagnostic()?;
        if let Some(to) = &entry.link {
            let up = "../".repeat(entry.name.matches('/').count());
            fs_err::os::unix::fs::symlink(up + to, &made).into_diagnostic()?;
        } else if entry.folder {
            let nar = BufReader::new(fs_err::File::open(&received).into_diagnostic()?);
            let is_read = logged(specnix_store::read_nar(nar, &made)).is_some();
            // Only a NAR in Nix's own form has the hash of the tree that it gives.
            if !is_read || made.is_symlink() || specnix_store::nar_hash(&made)? != entry.sha256 {
                return Err(refused(format!("{path:?} is no archive of a folder")).into());
            }
        } else {
            fs_err::rename(&received, &made).into_diagnostic()?;
        }
        if entry.place == Place::Downloads {
            let address = if entry.folder {
                StorePath::nar
            } else {
                StorePath::flat
            };
            specnix_store::normalise(&made)?;
            store.insert(&made, &address(&entry.name, &entry.sha256))?;
        }
    }
    allowance.set(LARGEST_HEADER);
    if members.next().is_some() {
        return Err(refused("it holds more than its index lists".to_owned()).into());
    }
    copy_out(&project, folder)?;
    specnix_store::sync_tree(folder).into_diagnostic()?;
    store.know_own_lock(&folder.join(specnix_project::LOCK_FILE))?;
    Ok(index.summary())
}

/// A reader that gives no more than it has been allowed, since `tar` holds a long name in memory
/// whatever its size.
struct LimitedReader<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&mut self.0).take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - count as u64);
        Ok(count)
    }
}

fn read_index(member: tar::Entry<'_, impl Read>, file: &Path) -> Result<Index, Error> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let refused = |problem: &dyn std::fmt::Display| Error::Refused {
        file: file.to_owned(),
        problem: format!("{INDEX}: {problem}"),
    };
    if member.size() > LARGEST_INDEX {
        let problem = format!("it has more than {LARGEST_INDEX} bytes");
        return Err(refused(&problem));
    }
    let text = io::read_to_string(member).map_err(|error| refused(&error))?;
    let Header { version: found } = serde_json::from_str(&text).map_err(|error| refused(&error))?;
    if found > VERSION {
        let file = file.to_owned();
        return Err(Error::Newer { file, found });
    }
    serde_json::from_str(&text).map_err(|error| refused(&error))
}

/// Makes sure that each entry has a place of its own, inside, and that no link can lead to it.
fn check(index: &Index) -> Result<(), String> {
    let (platform, target) = (&index.platform, &index.target);
    if platform != PLATFORM {
        return Err(format!("it is for {platform:?}, and this is {PLATFORM}"));
    }
    if target.contains(char::is_control) {
        return Err(format!("{target:?} is no target's name"));
    }
    let mut taken = BTreeSet::new();
    for Entry { place, name, .. } in &index.entries {
        let is_allowed = match place {
            Place::Downloads => !name.is_empty() && specnix_store::store_name(name) == *name,
            // git would run what a planted configuration names.
            Place::Project => {
                let mut parts = name.split('/');
                !name.contains('\0')
                    && parts.all(|part| !["", ".", "..", ".git"].contains(&part))
                    && taken.insert(Path::new(name))
            }
        };
        if !is_allowed {
            return Err(format!("an entry may not be named {name:?}"));
        }
    }
    for entry in &index.entries {
        let is_inside = |to| entry.place == Place::Project && taken.contains(Path::new(to));
        if entry.link.as_ref().is_some_and(|to| !is_inside(to)) {
            let name = &entry.name;
            return Err(format!(
                "the link {name:?} leads to no entry of the project"
            ));
        }
    }
    for name in &taken {
        if name.ancestors().skip(1).any(|up| taken.contains(up)) {
            let name = name.to_string_lossy();
            return Err(format!("{} lies within another entry", name.escape_debug()));
        }
    }
    Ok(())
}

/// Copies, since the store may be on another disk.
fn copy_out(project: &Path, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder).into_diagnostic()?;
    for entry in fs_err::read_dir(project).into_diagnostic()? {
        let entry = entry.into_diagnostic()?;
        specnix_store::copy_tree(&entry.path(), &folder.join(entry.file_name()))?;
    }
    Ok(())
}
