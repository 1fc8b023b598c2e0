//! Adds up the GPU code of a large link before it runs.
//!
//! x86-64 code reaches 2 GiB. GPU code lies between a binary's own code and its data, so with enough
//! of it the linker fails, in words that say nothing of GPUs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use specnix_gpu::{Arch, list_images};

use super::action::absolute;
use super::declined::size;
use super::files::Workspace;
use super::unit::Unit;
use super::{file_name, logged};

const REACH: u64 = 2 << 30;
/// Holds the number of bytes from which a link is warned of, in place of three quarters of `REACH`.
const THRESHOLD_VARIABLE: &str = "SPECNIX_LINK_WARNING_BYTES";

/// A line for the log, if the objects and archives that a link names are nearly too much.
pub(super) fn warning(unit: &Unit<'_>, workspace: &Workspace) -> Option<String> {
    let Unit { call, command, .. } = unit;
    let threshold = call.env.get(THRESHOLD_VARIABLE);
    let threshold = (threshold.and_then(|it| it.parse().ok())).unwrap_or(REACH / 4 * 3);
    let files = || {
        let linked = (command.inputs.iter()).filter(|name| !is_shared_library(name));
        linked.filter_map(|name| workspace.open_file(&absolute(&call.cwd, name)))
    };
    // Nearly every link ends here, with no file read.
    if files().map(|(_, length)| length).sum::<u64>() < threshold {
        return None;
    }
    let mut sizes = BTreeMap::new();
    for (file, _) in files() {
        // What is wrong with a file is for the linker to say.
        logged(add_file(file, &mut sizes));
    }
    let total: u64 = sizes.values().sum();
    let each = (sizes.iter()).map(|(arch, bytes)| format!("{arch} {}", size(*bytes)));
    (total >= threshold).then(|| {
        format!(
            "specnix: {} links {} of GPU code, and a binary can span {}: {}\n",
            command.output.as_deref().unwrap_or("a.out"),
            size(total),
            size(REACH),
            each.collect::<Vec<_>>().join(", ")
        )
    })
}

fn is_shared_library(name: &str) -> bool {
    file_name(name).split('.').skip(1).any(|part| part == "so")
}

/// An archive may have gigabytes, so its members are read one by one.
fn add_file(file: File, sizes: &mut BTreeMap<Arch, u64>) -> io::Result<()> {
    let mut file = BufReader::new(file);
    if !file.fill_buf()?.starts_with(&object::archive::MAGIC) {
        return add_object(file, sizes);
    }
    let mut archive = ar::Archive::new(file);
    while let Some(member) = archive.next_entry() {
        add_object(member?, sizes)?;
    }
    Ok(())
}

fn add_object(object: impl Read, sizes: &mut BTreeMap<Arch, u64>) -> io::Result<()> {
    let mut bytes = Vec::new();
    let length = object.take(REACH).read_to_end(&mut bytes)? as u64;
    let images = list_images(&bytes).unwrap_or_default();
    let stored = images.iter().map(|it| (it.arch, it.stored().len() as u64));
    // A compressed bundle's arches share its size as they share what it unpacks to.
    let whole = length.max(stored.clone().map(|(_, bytes)| bytes).sum());
    for (arch, bytes) in stored {
        *sizes.entry(arch).or_default() += bytes * length / whole;
    }
    Ok(())
}
