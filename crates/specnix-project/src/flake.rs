//! A project's `flake.nix`, which gets the Nix that loads its plan from an input or from a copy.
//!
//! A flake that imports `./derivations/nix` has the copy, which `specnix lock` keeps up to date.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_store::Store;

use super::files::{self, NIX_LOADER};
use super::own_files::{LOADER, has_loader};

const FLAKE_FILE: &str = "flake.nix";
const TEMPLATE: &str = include_str!("../../../derivations/templates/with-input.nix");
const PLUGIN: &str = include_str!("../../../derivations/templates/plugin.nix");
const SLOT: &str = "@INPUT@";

/// Where Nix finds specnix.
#[derive(Debug)]
pub enum FlakeInput {
    /// A flake reference that the user has given.
    Url(String),
    /// A folder of this machine.
    Local(PathBuf),
}

/// What `init` has done about the flake.
#[derive(Debug, PartialEq, Eq)]
pub enum Flake {
    /// It has written it.
    Written,
    /// The one that is there builds the project.
    InPlace,
    /// The user's own is left as it was, and does not build the project yet.
    Foreign,
}

impl FlakeInput {
    /// Writes the part of specnix's flake that projects use into the store, as no host is known.
    pub fn in_store(store: &Store) -> Result<Self> {
        let version = Digest::of_json(&(&NIX_LOADER[..], PLUGIN));
        let folder = store.cache_dir("flakes-1")?.join(format!("{version:.12}"));
        for (path, text) in NIX_LOADER.into_iter().chain([(FLAKE_FILE, PLUGIN)]) {
            draft::update(&folder.join(path), text).into_diagnostic()?;
        }
        Ok(Self::Local(std::path::absolute(folder).into_diagnostic()?))
    }

    /// The value of `inputs.specnix`.
    pub fn in_nix(&self) -> String {
        let quoted = |text: &str| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"");
            format!("\"{}\"", text.replace("${", r"\${").replace('\n', r"\n"))
        };
        match self {
            Self::Url(url) => format!("{{ url = {}; }}", quoted(url)),
            Self::Local(folder) => {
                format!(
                    "{{ type = \"path\"; path = {}; }}",
                    quoted(&folder.to_string_lossy())
                )
            }
        }
    }
}

/// Writes the flake if there is none. A URL also replaces the input of one that is as it was written.
pub(super) fn write(project: &Path, input: &FlakeInput) -> Result<Flake> {
    let path = project.join(FLAKE_FILE);
    let (head, tail) = TEMPLATE
        .split_once(SLOT)
        .expect("the template has its slot");
    let is_unedited = |old: &str| {
        let input = old.strip_prefix(head).and_then(|it| it.strip_suffix(tail));
        input.is_some_and(|it| !it.contains('\n'))
    };
    let old = files::read_if_present(&path)?;
    let may_write = old
        .as_deref()
        .is_none_or(|old| is_unedited(old) && matches!(input, FlakeInput::Url(_)));
    if may_write && !path.is_symlink() {
        files::write(&path, &TEMPLATE.replace(SLOT, &input.in_nix()))?;
        return Ok(Flake::Written);
    }
    let builds = old.is_some_and(|it| it.contains(LOADER) || it.contains("lib.project"));
    Ok(if builds {
        Flake::InPlace
    } else {
        Flake::Foreign
    })
}

/// The files of the loader, if the project has a copy of it or its flake imports one.
pub(super) fn loader_of(project: &Path) -> Result<&'static [(&'static str, &'static str)]> {
    let flake = files::read_if_present(&project.join(FLAKE_FILE))?;
    let imports = flake.is_some_and(|it| it.contains(LOADER));
    Ok(if imports || has_loader(project)? {
        &NIX_LOADER
    } else {
        &[]
    })
}
