//! specnix's own project, which travels with the program for use outside any other.

use std::io::ErrorKind;
use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_manifest::{MANIFEST_FILE, Manifest};
use specnix_project::Project;
use specnix_store::Store;

/// The targets that only this repository's tests use. Their specs do not travel.
const FOR_TESTS: &str = "test-";

/// The files of a project, compiled into a program.
#[derive(Debug, Clone, Copy)]
pub struct BuiltIn {
    /// The text of its manifest.
    pub manifest: &'static str,
    /// Gives its other files, each with its path in the project.
    pub files: fn() -> Vec<(PathBuf, &'static [u8])>,
}

impl BuiltIn {
    /// Its manifest, less the targets for tests.
    pub(super) fn manifest(&self) -> Result<Manifest> {
        let mut manifest = Manifest::parse(MANIFEST_FILE, self.manifest)?;
        let is_for_users = |name: &String| !name.starts_with(FOR_TESTS);
        manifest.targets.retain(|name, _| is_for_users(name));
        Ok(manifest)
    }

    /// Opens it, in a folder of the store that it is written to on first use.
    pub(super) fn open(&self, store: &Store) -> Result<Project> {
        let mut files = (self.files)();
        files.push((MANIFEST_FILE.into(), self.manifest.as_bytes()));
        let hashes = files.iter().map(|(path, bytes)| (path, Digest::of(bytes)));
        let version = Digest::of_json(&hashes.collect::<Vec<_>>());
        let dir = store.cache_dir("built-in")?.join(format!("{version:.12}"));
        // Every file is looked at every time, since a kill or a clean-up may have left only some.
        for (path, bytes) in files {
            let place = dir.join(path);
            match fs_err::read(&place) {
                Ok(found) if found == bytes => {}
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error).into_diagnostic();
                }
                _ => draft::write_unsynced(&place, bytes).into_diagnostic()?,
            }
        }
        Project::new(dir, self.manifest()?)
    }
}
