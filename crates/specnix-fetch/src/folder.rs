//! A folder of the user's, less `.git` and what git ignores.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::WalkBuilder;
use regex::Regex;
use serde::Deserialize;
use specnix_base::digest::{Digest, Hasher};
use specnix_store::Store;

use super::git;

/// The files of a folder that are sources. `derivations/nix/folder.nix` picks the same ones.
#[derive(Debug)]
pub struct SourceFolder {
    top: PathBuf,
    is_project: bool,
    /// What is taken, the top among it. A folder sorts before its content.
    paths: BTreeSet<PathBuf>,
}

impl SourceFolder {
    /// Lists a folder. As for git, nothing is ignored outside a repository, nor is a tracked file.
    pub fn read(folder: &Path) -> io::Result<Self> {
        Self::read_less(folder, false)
    }

    /// Lists the folder at a path of a project. The project's own, `.`, lacks what tools put there.
    pub fn of_project(project: &Path, path: impl AsRef<Path>) -> io::Result<Self> {
        let folder = fs_err::canonicalize(project.join(path))?;
        Self::read_less(&folder, folder == fs_err::canonicalize(project)?)
    }

    fn read_less(folder: &Path, is_project: bool) -> io::Result<Self> {
        let top = fs_err::canonicalize(folder)?;
        let mut paths = list(&mut walk(&top, is_project))?;
        let (mut tracked, mut emptied) = (BTreeMap::new(), Vec::new());
        let folders = paths.iter().filter(|it| !it.is_symlink() && it.is_dir());
        for folder in folders {
            let mut entries = fs_err::read_dir(folder)?;
            let is_left_out = |it: fs_err::DirEntry| !paths.contains(&it.path());
            if entries.any(|it| it.is_ok_and(is_left_out)) {
                emptied.push(folder.clone());
                let repository = folder.ancestors().find(|it| it.join(".git").exists());
                if let Some(repository) = repository.filter(|it| !tracked.contains_key(*it)) {
                    tracked.insert(repository.to_owned(), tracked_files(repository, &top)?);
                }
            }
        }
        let is_source = |file: &PathBuf| {
            let mut above = file.ancestors().take_while(|it| *it != top);
            !(is_project && above.any(|it| is_by_product(&top, it)))
        };
        for file in tracked.into_values().flatten().filter(is_source) {
            // One that is gone, or now lies behind a link, is tracked still.
            let is_there = |it: &Path| it.canonicalize().is_ok_and(|real| real == it);
            if file.symlink_metadata().is_ok() && file.parent().is_some_and(is_there) {
                if !file.is_symlink() && file.is_dir() && !paths.contains(&file) {
                    paths.extend(Self::read(&file)?.paths);
                }
                let above = file.ancestors().take_while(|it| it.starts_with(&top));
                paths.extend(above.map(Path::to_owned));
            }
        }
        // A checkout has no folder that held only ignored files.
        for folder in emptied.iter().rev() {
            for folder in folder.ancestors().take_while(|it| *it != top) {
                let next = paths.range(folder.to_owned()..).nth(1);
                if next.is_some_and(|it| it.starts_with(folder)) {
                    break;
                }
                paths.remove(folder);
            }
        }
        if paths.len() == 1 && !emptied.is_empty() {
            let top = top.display();
            let message = format!("git ignores all of {top}; `git add --force` what is a source");
            return Err(io::Error::other(message));
        }
        Ok(Self {
            top,
            is_project,
            paths,
        })
    }

    /// Each file, link and folder, by its real path.
    pub fn paths(&self) -> &BTreeSet<PathBuf> {
        &self.paths
    }

    /// The paths from the top that are taken though a `.gitignore` names them.
    pub fn forced(&self) -> io::Result<Vec<String>> {
        let mut by_files = walk(&self.top, self.is_project);
        by_files.require_git(false);
        let plain = list(by_files.git_global(false).git_exclude(false))?;
        let forced = self.paths.difference(&plain);
        let forced = forced.filter_map(|it| it.strip_prefix(&self.top).ok()?.to_str());
        Ok(forced.map(str::to_owned).collect())
    }

    /// Writes its archive.
    pub fn write_nar(&self, out: impl io::Write) -> Result<(), specnix_store::Error> {
        specnix_store::write_nar_of(&self.top, &|path| self.paths.contains(path), out)
    }

    /// The hash of that archive.
    pub fn nar_hash(&self) -> Result<Digest, specnix_store::Error> {
        let mut hasher = Hasher::default();
        self.write_nar(&mut hasher)?;
        Ok(hasher.finish())
    }

    /// Copies it to a place that does not exist yet.
    pub fn copy_to(&self, to: &Path) -> Result<(), specnix_store::Error> {
        for path in &self.paths {
            let place = to.join(path.strip_prefix(&self.top).expect("it lies below"));
            if !path.is_symlink() && path.is_dir() {
                fs_err::create_dir(place)?;
            } else {
                specnix_store::copy_tree(path, &place)?;
            }
        }
        Ok(())
    }
}

/// `derivations/nix/by-products.toml`, which says what each list means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ByProducts {
    paths: Vec<String>,
    links: Vec<String>,
    folders_with: Vec<String>,
    unless_with: String,
}

/// Whether something in a project's folder comes from specnix, Nix or a build, and so is no source.
fn is_by_product(top: &Path, path: &Path) -> bool {
    static RULES: LazyLock<(ByProducts, [Regex; 2])> = LazyLock::new(|| {
        let text = include_str!("../../../derivations/nix/by-products.toml");
        let rules: ByProducts = toml::from_str(text).expect("the built-in rules are valid");
        let any_of = |it: &Vec<String>| Regex::new(&format!("^(?s:{})$", it.join("|")));
        let patterns = [&rules.paths, &rules.links].map(|it| any_of(it).expect("so are these"));
        (rules, patterns)
    });
    let (rules, [paths, links]) = &*RULES;
    let name = path.strip_prefix(top).unwrap_or(path).to_string_lossy();
    let holds = |file: &String| path.join(file).symlink_metadata().is_ok();
    paths.is_match(&name)
        || match fs_err::read_link(path) {
            Ok(target) => links.is_match(&name) || Store::is_real_path(&target),
            Err(_) => {
                path.is_dir() && rules.folders_with.iter().any(holds) && !holds(&rules.unless_with)
            }
        }
}

fn walk(top: &Path, is_project: bool) -> WalkBuilder {
    let mut walk = WalkBuilder::new(top);
    walk.hidden(false).ignore(false);
    let top = top.to_owned();
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && !(is_project && is_by_product(&top, entry.path()))
    });
    walk
}

fn list(walk: &mut WalkBuilder) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for entry in walk.build() {
        match entry {
            Ok(entry) => drop(paths.insert(entry.into_path())),
            Err(error) if error.is_io() => return Err(io::Error::other(error)),
            Err(error) => tracing::debug!(%error, "as git does, skipping a rule that is no glob"),
        }
    }
    Ok(paths)
}

/// Those of a repository that lie below `top`.
fn tracked_files(repository: &Path, top: &Path) -> io::Result<Vec<PathBuf>> {
    // An archive may hold a submodule's `.git` file, and not the repository that it names.
    let link = fs_err::read_to_string(repository.join(".git")).unwrap_or_default();
    if (link.strip_prefix("gitdir: ")).is_some_and(|it| !repository.join(it.trim_end()).exists()) {
        return Ok(Vec::new());
    }
    let folder = if top.starts_with(repository) {
        top
    } else {
        repository
    };
    let mut command = git::command();
    // A repository that came in an archive must not choose a program to run.
    command.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*"]);
    let listed = command
        .args(["ls-files", "-z"])
        .current_dir(folder)
        .output();
    let problem = match listed {
        Ok(output) if output.status.success() => {
            let names = output.stdout.split(|byte| *byte == 0);
            return Ok(names.map(|it| folder.join(OsStr::from_bytes(it))).collect());
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => format!("cannot run git: {error}"),
    };
    let folder = folder.display();
    Err(io::Error::other(format!(
        "only git can tell which files of {folder} it ignores: {problem}"
    )))
}
