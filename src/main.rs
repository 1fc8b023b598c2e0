//! The `specnix` command.
//!
//! Its own project is compiled in here and not in the library, so that editing a spec recompiles
//! only this file.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use specnix::cli::{self, BuiltIn};

static DERIVATIONS: Dir = include_dir!("$CARGO_MANIFEST_DIR/derivations");
static PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patches");
static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples");

fn main() -> std::process::ExitCode {
    cli::main(BuiltIn {
        manifest: include_str!("../specnix.toml"),
        files,
    })
}

fn files() -> Vec<(PathBuf, &'static [u8])> {
    let mut files: Vec<(_, &[u8])> = vec![
        ("specnix.lock".into(), include_bytes!("../specnix.lock")),
        (
            "specnix.results".into(),
            include_bytes!("../specnix.results"),
        ),
    ];
    let mut folders = vec![
        ("derivations", &DERIVATIONS),
        ("examples", &EXAMPLES),
        ("patches", &PATCHES),
    ];
    while let Some((top, folder)) = folders.pop() {
        let own = folder.files();
        files.extend(own.map(|file| (Path::new(top).join(file.path()), file.contents())));
        folders.extend(folder.dirs().map(|below| (top, below)));
    }
    files
}
