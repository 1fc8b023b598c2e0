//! Takes out the search path that lets a result run wherever it lies. A package lies in `/usr`,
//! where `../lib` is the folder of 32-bit libraries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::files::{Content, Entry, follow};
use crate::Error;
use crate::elf::Linkage;

/// What the build's default flags add, in this order.
const ADDED: [&str; 2] = ["$ORIGIN", "$ORIGIN/../lib"];
/// The loader finds what lies in these.
const STANDARD: [&str; 2] = ["/usr/lib", "/usr/lib64"];

/// The spec's own folders stay, and so does one of ours that holds a library which the file links.
pub(super) fn remove(entry: &mut Entry, packaged: &BTreeSet<PathBuf>) -> Result<(), Error> {
    let Content::File(file, _) = &entry.content else {
        return Ok(());
    };
    // Whether a damaged file is an error is for the dependency generator to say.
    let linkage = match Linkage::of(file) {
        Ok(Some(linkage)) => linkage,
        Ok(None) | Err(Error::Elf { .. }) => return Ok(()),
        Err(error) => return Err(error),
    };
    let is_used = |folder: &&str| {
        let folder = follow(&entry.path, &folder.replace("$ORIGIN", "."));
        let holds = |library: &String| packaged.contains(&folder.join(library));
        !STANDARD.map(Path::new).contains(&&*folder) && linkage.needed.iter().any(holds)
    };
    let used: Vec<_> = ADDED.into_iter().filter(is_used).collect();
    entry.edit = linkage.search_paths.iter().find_map(|path| {
        let mut folders: Vec<_> = path.text.split(':').collect();
        let at = folders.windows(2).position(|it| it == ADDED)?;
        folders.splice(at..at + 2, used.iter().copied());
        Some(path.shortened_to(&folders.join(":")))
    });
    Ok(())
}
