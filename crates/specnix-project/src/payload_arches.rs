//! Reads from a payload's bytes which GPU architectures it has machine code for.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, BufReader, Read};
use std::path::Path;

use specnix_base::draft;
use specnix_build::Output;
use specnix_gpu::Arch;
use specnix_store::{Store, nar_hash};

/// The architectures of a stored payload. It is read once, and the answer is kept.
pub fn arches_in(store: &Store, payload: &Output) -> Result<BTreeSet<Arch>, specnix_store::Error> {
    let kept = store.cache_dir("gpu-arches-2")?;
    let kept = kept.join(payload.path.basename());
    if let Ok(Some(arches)) = specnix_store::read_json(&kept) {
        return Ok(arches);
    }
    let (folder, mut arches) = (store.real_path(&payload.path), BTreeSet::new());
    for entry in walkdir::WalkDir::new(&folder).follow_root_links(false) {
        let entry = entry.map_err(io::Error::from)?;
        if entry.file_type().is_file() {
            arches.extend(of_file(entry.path())?);
        }
    }
    // What a damaged payload gives must not outlast its repair.
    if store.has_inserted(&payload.path) || nar_hash(&folder)? == payload.hash {
        draft::write(&kept, serde_json::to_vec(&arches).map_err(io::Error::from)?)?;
    }
    Ok(arches)
}

fn of_file(path: &Path) -> io::Result<BTreeSet<Arch>> {
    let file = fs_err::File::open(path)?;
    if path.extension().is_none_or(|it| it != "whl") {
        return of_contents(file, path);
    }
    Ok(or_none(of_wheel(file, path), path))
}

fn of_wheel(file: fs_err::File, path: &Path) -> io::Result<BTreeSet<Arch>> {
    let mut wheel = zip::ZipArchive::new(BufReader::new(file))?;
    let mut arches = BTreeSet::new();
    for index in 0..wheel.len() {
        arches.extend(of_contents(wheel.by_index(index)?, path)?);
    }
    Ok(arches)
}

fn of_contents(mut file: impl Read, path: &Path) -> io::Result<BTreeSet<Arch>> {
    let mut bytes = Vec::new();
    file.by_ref().take(64).read_to_end(&mut bytes)?;
    if !is_elf_or_archive(&bytes) && !specnix_gpu::is_container(&bytes) {
        return Ok(BTreeSet::new());
    }
    file.read_to_end(&mut bytes)?;
    Ok(or_none(specnix_gpu::compiled_arches(&bytes), path))
}

/// Whether a file's first bytes are those of a program, an object or a library.
pub(super) fn is_elf_or_archive(start: &[u8]) -> bool {
    start.starts_with(&object::elf::ELFMAG) || start.starts_with(&object::archive::MAGIC)
}

/// Code that cannot be read is not claimed. Where architectures are asked for, it fails the build.
fn or_none(read: Result<BTreeSet<Arch>, impl Display>, path: &Path) -> BTreeSet<Arch> {
    read.inspect_err(|error| {
        tracing::debug!("no GPU code is read from {}: {error}", path.display());
    })
    .unwrap_or_default()
}
