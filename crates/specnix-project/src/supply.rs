//! Takes a pinned download from a file that the user has, where no URL serves it.

use std::io;
use std::path::Path;

use miette::{Diagnostic, IntoDiagnostic, Result};
use specnix_base::digest::{Digest, Hashed};
use specnix_fetch::Download;
use specnix_plan::{Plan, Recipe};
use specnix_store::{Store, StorePath};

#[derive(Debug, thiserror::Error, Diagnostic)]
enum SupplyError {
    #[error("{0} is not a file")]
    #[diagnostic(help("name each file with a `--from` of its own"))]
    NotAFile(String),
    #[error(
        "{file} is not the pinned file {}\n  expected {} ({} bytes)\n  got      {hash} ({size} bytes)",
        pin.origin, pin.sha256, pin.size
    )]
    #[diagnostic(help("it is cut short, repacked or of another version; get the very file"))]
    Altered {
        file: String,
        hash: Digest,
        size: u64,
        pin: Box<Download>,
    },
    #[error("{file} is none of the pinned downloads: its hash is {hash}")]
    #[diagnostic(help(
        "specnix.lock lists each with its hash; to build from another file, name it under [sources]"
    ))]
    NotPinned { file: String, hash: Digest },
}

/// Stores a file as the plan's download of the same hash, and returns that download.
pub fn supply<'p>(store: &Store, plan: &'p Plan, file: &Path) -> Result<&'p Download> {
    let shown = file.display().to_string();
    if !fs_err::metadata(file).into_diagnostic()?.is_file() {
        return Err(SupplyError::NotAFile(shown).into());
    }
    // The copy is what gets hashed, since the original may change meanwhile.
    let scratch = store.scratch()?;
    let copy = scratch.path().join("supplied");
    let (hash, size) = copy_and_hash(file, &copy).into_diagnostic()?;

    let nodes = plan.graph.iter();
    let downloads = nodes.filter_map(|(_, node)| match &node.recipe {
        Recipe::Download(pin) => Some((&node.name, pin)),
        _ => None,
    });
    let (same, others): (Vec<_>, Vec<_>) = downloads.partition(|(_, pin)| pin.sha256 == hash);
    let Some(&(_, found)) = same.first() else {
        let mut pins = others.into_iter().map(|(_, pin)| pin);
        let has_its_name =
            |pin: &&Download| Path::new(&pin.origin.to_string()).file_name() == file.file_name();
        return Err(match pins.find(has_its_name) {
            Some(pin) => SupplyError::Altered {
                file: shown,
                hash,
                size,
                pin: Box::new(pin.clone()),
            },
            None => SupplyError::NotPinned { file: shown, hash },
        }
        .into());
    };
    specnix_store::normalise(&copy)?;
    // One file may be pinned under several names, and each is a path of its own.
    for (name, _) in same {
        let twin = scratch.path().join("twin");
        fs_err::hard_link(&copy, &twin).into_diagnostic()?;
        store.insert(&twin, &StorePath::flat(name, &hash))?;
    }
    Ok(found)
}

/// Copies the bytes and not the mode, which a download's hash says nothing of.
fn copy_and_hash(from: &Path, to: &Path) -> io::Result<(Digest, u64)> {
    let mut copy = Hashed::new(fs_err::File::create(to)?);
    io::copy(&mut fs_err::File::open(from)?, &mut copy)?;
    let (_, hash, size) = copy.finish();
    Ok((hash, size))
}
