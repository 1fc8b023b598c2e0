//! A cache in a folder. Every file is synced, and then arrives by a rename.

use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use fs_err::File;
use specnix_base::digest::Digest;
use specnix_manifest::CacheSetting;
use specnix_store::unless_gone;
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::{Backend, Body, Condition, Listed, read_small};
use crate::{Error, Object};

/// Held while a file is compared and replaced. Like a draft, it has a name that is no object's.
const LOCK: &str = ".lock";

pub(super) struct Folder {
    top: PathBuf,
    /// The folder that no path may lead out of.
    project: Option<PathBuf>,
}

impl Folder {
    pub(super) fn new(top: &Path, setting: &CacheSetting) -> Self {
        let (top, project) = (top.to_owned(), setting.project.clone());
        Self { top, project }
    }

    /// An object's fields are public, so its name is checked once more.
    fn place(&self, object: &Object) -> Result<PathBuf, Error> {
        let name = object.without_query().to_string();
        name.parse::<Object>()?;
        self.confined(&name)
    }

    /// A project's own cache may hold links, at any depth.
    fn confined(&self, name: &str) -> Result<PathBuf, Error> {
        let path = self.top.join(name);
        let Some(project) = &self.project else {
            return Ok(path);
        };
        let project = fs_err::canonicalize(project)?;
        let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok());
        let is_inside = existing.is_some_and(|existing| {
            let mut rest = path.components().skip(existing.components().count());
            existing
                .canonicalize()
                .is_ok_and(|it| it.starts_with(project))
                && rest.all(|part| part != Component::ParentDir)
        });
        is_inside.then_some(path).ok_or(Error::OutsideProject)
    }

    fn holds(&self, object: &Object, condition: Condition<'_>) -> Result<bool, Error> {
        let found = self.get(object)?.and_then(|body| body.version);
        Ok(match condition {
            Condition::None => true,
            Condition::Absent => found.is_none(),
            Condition::Version(version) => found.as_deref() == Some(version),
        })
    }
}

impl Backend for Folder {
    fn size(&self, object: &Object) -> Result<Option<u64>, Error> {
        let status = unless_gone(fs_err::metadata(self.place(object)?))?;
        Ok(status.map(|status| status.len()))
    }

    fn get(&self, object: &Object) -> Result<Option<Body>, Error> {
        let Some(file) = unless_gone(File::open(self.place(object)?))? else {
            return Ok(None);
        };
        let size = Some(file.metadata()?.len());
        let (reader, version): (Box<dyn Read + Send>, _) = if let Object::Records(_) = object {
            // Times and inode numbers repeat, so only the content tells versions apart.
            let bytes = read_small(object, file)?;
            let version = Digest::of(&bytes).to_string();
            (Box::new(io::Cursor::new(bytes)), Some(version))
        } else {
            (Box::new(file), None)
        };
        Ok(Some(Body {
            size,
            reader,
            version,
        }))
    }

    fn write(&self, object: &Object, bytes: &[u8], only: Condition<'_>) -> Result<bool, Error> {
        let path = self.confined(LOCK)?;
        let mut draft = draft_in(&self.top)?;
        draft.write_all(bytes)?;
        if let Condition::None = only {
            return self.put(object, draft).map(|()| true);
        }
        // Over NFS only a writer can lock, and on a local disk a team-mate who may only read can.
        let mut options = fs_err::OpenOptions::new();
        let lock = options.append(true).create(true).open(&path);
        let lock = lock.or_else(|_| File::open(&path))?;
        lock.file().lock()?;
        if !self.holds(object, only)? {
            return Ok(false);
        }
        self.put(object, draft).map(|()| true)
    }

    fn put(&self, object: &Object, draft: NamedTempFile) -> Result<(), Error> {
        Ok(specnix_base::draft::persist(draft, &self.place(object)?)?)
    }

    fn list(&self) -> Result<Vec<Listed>, Error> {
        let mut listed = Vec::new();
        // Any other folder may be closed to us, as a disk's `lost+found` is.
        let is_ours = |it: &DirEntry| {
            let is_top_folder = it.depth() == 1 && it.file_type().is_dir();
            !is_top_folder || it.file_name() == "nar" || it.file_name() == "specnix"
        };
        for entry in WalkDir::new(&self.top).into_iter().filter_entry(is_ours) {
            let Some(entry) = unless_gone(entry.map_err(io::Error::from))? else {
                continue;
            };
            let name = entry.path().strip_prefix(&self.top).ok();
            if let Some(object) = name.and_then(|name| name.to_str()?.parse().ok())
                && let Some(status) = unless_gone(fs_err::metadata(entry.path()))?
                && status.is_file()
            {
                listed.push(Listed {
                    object,
                    size: status.len(),
                    modified: status.modified()?,
                });
            }
        }
        Ok(listed)
    }

    fn delete(&self, object: &Object) -> Result<(), Error> {
        unless_gone(fs_err::remove_file(self.place(object)?))?;
        Ok(())
    }
}

/// A new file that, unlike most temporary ones, others may read as far as the umask allows.
pub(super) fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    specnix_base::draft::make_folder(folder)?;
    tempfile::Builder::new()
        .prefix(".draft-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}
