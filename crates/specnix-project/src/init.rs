//! Turns a folder of specs, or a `CMake` folder, into a project.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use miette::{Diagnostic, IntoDiagnostic, Result};
use specnix_cmake::Generated;
use specnix_manifest::{MANIFEST_FILE, Manifest};
use specnix_store::unless_gone;
use walkdir::WalkDir;

use super::files::PLAN_FILE;
use super::open::is_spec;
use super::own_files::check_replaceable;
use super::{Flake, FlakeInput, Project, files, flake};

/// Deep enough for `SPECS/a.spec` and `packaging/rpm/a.spec`, but not for unpacked sources.
const SEARCH_DEPTH: usize = 3;

#[derive(Debug, thiserror::Error, Diagnostic)]
enum InitError {
    #[error("there is no .spec file in {} or the two levels below it, and no CMakeLists.txt", .0.display())]
    #[diagnostic(help("name the specs: specnix init FILE.spec…"))]
    NoSpecs(PathBuf),
    #[error("{} is outside the project's folder, where Nix cannot see it", .0.display())]
    #[diagnostic(help("run `specnix init` in a folder that holds the spec"))]
    Outside(PathBuf),
    #[error("{0}.spec and {0}-cmake.spec exist already")]
    #[diagnostic(help("move one away, or build it with `specnix init FILE.spec`"))]
    NoPlace(String),
}

/// What `init` did, short of locking.
#[derive(Debug)]
pub struct Initialised {
    /// The project.
    pub project: Project,
    /// The targets that it gained.
    pub added: Vec<String>,
    /// What became of its `flake.nix`.
    pub flake: Flake,
}

/// Gives `dir` a flake and a manifest with a target for each spec, or for each one found there.
///
/// A manifest that exists keeps all its text, and gains the specs that it lacks.
/// `tables` are added to it first.
pub fn init(
    dir: &Path,
    specs: &[PathBuf],
    tables: &str,
    input: &FlakeInput,
) -> Result<Initialised> {
    let specs = if specs.is_empty() {
        find_specs(dir)?
    } else {
        specs.to_vec()
    };
    let mut project = Project::new(dir.to_owned(), Manifest::default())?;
    let manifest_path = project.file(MANIFEST_FILE)?;
    let before = files::read_if_present(&manifest_path)?;
    let mut text = before.clone().unwrap_or_else(|| "version = 1\n".to_owned());
    project.manifest = Manifest::parse(MANIFEST_FILE, &text)?;
    let known: Vec<_> = project.manifest.targets.keys().cloned().collect();
    text += tables;
    project.manifest = Manifest::parse(MANIFEST_FILE, &text)?;
    // Locking would refuse these too, but only after the manifest was written.
    for (path, text) in flake::loader_of(dir)?.iter().chain(&[(PLAN_FILE, "")]) {
        check_replaceable(dir, path, text)?;
    }

    for spec in specs {
        let spec = fs_err::canonicalize(spec).into_diagnostic()?;
        if !spec.starts_with(dir) {
            return Err(InitError::Outside(spec).into());
        }
        if project.targets_of(&spec).is_empty() {
            let name = project.add_spec(&spec);
            let path = toml::Value::from(project.manifest.targets[&name].spec.as_str());
            write!(text, "\n[targets.{name}]\nspec = {path}\n").into_diagnostic()?;
        }
    }
    // Parsing first keeps the user's manifest whole if its layout cannot take the new tables.
    project.manifest = Manifest::parse(MANIFEST_FILE, &text)?;
    if before.as_ref() != Some(&text) {
        check_replaceable(dir, MANIFEST_FILE, &text)?;
        let metadata = unless_gone(fs_err::metadata(&manifest_path)).into_diagnostic()?;
        files::write(&manifest_path, &text)?;
        if let Some(old) = metadata {
            fs_err::set_permissions(&manifest_path, old.permissions()).into_diagnostic()?;
        }
    }

    let targets = project.manifest.targets.keys();
    Ok(Initialised {
        added: targets.filter(|it| !known.contains(it)).cloned().collect(),
        project,
        flake: flake::write(dir, input)?,
    })
}

/// The same for a `CMake` folder, whose spec is written first, unless a target builds the folder.
pub fn init_cmake(dir: &Path, generated: &Generated, input: &FlakeInput) -> Result<Initialised> {
    if let Some(project) = Project::around(dir)?.filter(|it| it.dir == dir)
        && let Some(target) = project.targets_from(dir).first()
    {
        return init(
            dir,
            &[dir.join(&project.manifest.targets[target].spec)],
            "",
            input,
        );
    }
    let name = &generated.name;
    let is_free = |file: &String| {
        let old = files::read_if_present(&dir.join(file));
        !dir.join(file).is_symlink() && old.is_ok_and(|it| it.is_none_or(|it| it == generated.spec))
    };
    let mut places = [format!("{name}.spec"), format!("{name}-cmake.spec")].into_iter();
    let file = places
        .find(is_free)
        .ok_or_else(|| InitError::NoPlace(name.clone()))?;
    files::write(&dir.join(&file), &generated.spec)?;
    init(dir, &[dir.join(&file)], &generated.tables(&file), input)
}

/// The specs in a folder and the two levels below it: at least one.
pub fn find_specs(dir: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(dir).min_depth(1).max_depth(SEARCH_DEPTH);
    let visible =
        |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut specs = Vec::new();
    for entry in walk.sort_by_file_name().into_iter().filter_entry(visible) {
        let path = entry.into_diagnostic()?.into_path();
        if is_spec(&path) && path.is_file() {
            specs.push(path);
        }
    }
    if specs.is_empty() {
        return Err(InitError::NoSpecs(dir.to_owned()).into());
    }
    Ok(specs)
}
