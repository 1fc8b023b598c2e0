//! The wrapper and the preloaded library that give an action outside a sandbox steady names.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use specnix_base::digest::Digest;
use specnix_sandbox::HOST_TEMPORARY_FOLDER;

pub(super) const WRAPPER: &str = "wrapper";
pub(crate) const LIBRARY: &str = "libsteady.so";
pub(super) const TOOLS_FOLDER: &str = "tools";
const TOOLS: [(&str, &[u8]); 2] = [
    (
        WRAPPER,
        include_bytes!(concat!(env!("OUT_DIR"), "/wrapper")),
    ),
    (
        LIBRARY,
        include_bytes!(concat!(env!("OUT_DIR"), "/libsteady.so")),
    ),
];
const TOOL_SOURCES: [&str; 6] = [
    include_str!("steady.c"),
    include_str!("wrapper.c"),
    include_str!("../../../../derivations/compilers/wrapper.h"),
    include_str!("../../../../derivations/compilers/words.c"),
    include_str!("../../../../derivations/compilers/unit-id.c"),
    include_str!("../../../../derivations/compilers/steady.c"),
];

/// Where an action finds one of our tools.
pub(crate) fn tool_path(name: &str) -> String {
    format!("{HOST_TEMPORARY_FOLDER}/{TOOLS_FOLDER}/{name}")
}

/// Stands for the tools in a key, whichever compiler built them.
pub(super) fn tools_version() -> String {
    format!("{:.16}", Digest::of(TOOL_SOURCES.concat()))
}

/// Puts our tools where [`tool_path`] has them, if this is the temporary folder.
pub(crate) fn write_tools(scratch: &Path) -> io::Result<PathBuf> {
    let folder = scratch.join(TOOLS_FOLDER);
    fs_err::create_dir(&folder)?;
    for (name, bytes) in TOOLS {
        let mut options = fs_err::OpenOptions::new();
        let options = options.write(true).create_new(true).mode(0o755);
        options.open(folder.join(name))?.write_all(bytes)?;
    }
    Ok(folder)
}
