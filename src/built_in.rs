//! specnix's own project, which travels with the program for use outside any other.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_manifest::{MANIFEST_FILE, Manifest};
use specnix_project::{LOCK_FILE, Project, RESULTS_FILE};
use specnix_store::Store;

/// The targets that only this repository's tests use. Their specs do not travel.
const FOR_TESTS: &str = "test-";

const MANIFEST: &str = include_str!("../specnix.toml");
static FOLDERS: [(&str, Dir); 3] = [
    (
        "derivations",
        include_dir!("$CARGO_MANIFEST_DIR/derivations"),
    ),
    ("examples", include_dir!("$CARGO_MANIFEST_DIR/examples")),
    ("patches", include_dir!("$CARGO_MANIFEST_DIR/patches")),
];

/// Its manifest, less the targets for tests.
pub(crate) fn manifest() -> Result<Manifest> {
    let mut manifest = Manifest::parse(MANIFEST_FILE, MANIFEST)?;
    let is_for_users = |name: &String| !name.starts_with(FOR_TESTS);
    manifest.targets.retain(|name, _| is_for_users(name));
    Ok(manifest)
}

/// Opens it, in a folder of the store that it is written to on first use.
pub(crate) fn open(store: &Store) -> Result<Project> {
    let files = files();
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
    Project::new(dir, manifest()?)
}

fn files() -> Vec<(PathBuf, &'static [u8])> {
    let mut files: Vec<(_, &[u8])> = vec![
        (MANIFEST_FILE.into(), MANIFEST.as_bytes()),
        (LOCK_FILE.into(), include_bytes!("../specnix.lock")),
        (RESULTS_FILE.into(), include_bytes!("../specnix.results")),
    ];
    let mut folders: Vec<_> = FOLDERS.iter().map(|(top, folder)| (top, folder)).collect();
    while let Some((top, folder)) = folders.pop() {
        let own = folder.files();
        files.extend(own.map(|file| (Path::new(top).join(file.path()), file.contents())));
        folders.extend(folder.dirs().map(|below| (top, below)));
    }
    files
}
