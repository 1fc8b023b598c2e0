//! Tells, without reading them, whether the files that a project's plans follow from have changed.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use specnix_base::digest::{Digest, Hasher};
use specnix_fetch::SourceFolder;
use specnix_manifest::{Config, MANIFEST_FILE, PartOrigin};
use walkdir::{DirEntry, WalkDir};

use super::{LOCK_FILE, Project, RESULTS_FILE};

/// Differs once the program, the user's configuration or a file that planning may read has changed.
pub fn state_of_inputs(project: Option<&Project>) -> Digest {
    let mut state = Hasher::default();
    note(&mut state, Path::new("/proc/self/exe"));
    if let Some(config) = Config::place() {
        note(&mut state, &config);
    }
    let Some(project @ Project { dir, manifest, .. }) = project else {
        return state.finish();
    };
    state.update(format!("{:?}", project.readable).as_bytes());
    let specs = manifest.targets.values().map(|it| dir.join(&it.spec));
    let specs: BTreeSet<_> = specs.collect();
    let own = [MANIFEST_FILE, LOCK_FILE, RESULTS_FILE].map(|name| dir.join(name));
    (own.iter().chain(&specs)).for_each(|file| note(&mut state, file));

    // A file that appears beside a spec counts too: it takes the place of a download.
    let folders: BTreeSet<_> = specs
        .iter()
        .flat_map(|it| project.source_dirs(it))
        .collect();
    let beside = folders.iter().flat_map(|folder| entries(folder));
    for file in beside.filter(|entry| entry.path().is_file()) {
        note(&mut state, file.path());
    }
    for part in manifest.sources.values().flat_map(|source| &source.parts) {
        if let PartOrigin::Path(path) = &part.origin {
            let tree = dir.join(path.as_str());
            match tree
                .is_dir()
                .then(|| SourceFolder::of_project(dir, path.as_str()))
            {
                // A folder's own time changes with the ignored files in it too, which only costs a plan.
                Some(Ok(folder)) => folder.paths().iter().for_each(|it| note(&mut state, it)),
                _ => note(&mut state, &tree),
            }
        }
    }
    state.finish()
}

/// What cannot be listed is left out, so that its becoming readable shows as a change.
fn entries(top: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = WalkDir::new(top).max_depth(1).sort_by_file_name();
    entries.into_iter().flatten()
}

/// The time of an inode's last change cannot be set back, as that of its content can.
fn note(state: &mut Hasher, path: &Path) {
    let status = path.metadata().ok();
    let marks = status.map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()));
    state.update(format!("{:?}", (path.as_os_str(), marks)).as_bytes());
}
