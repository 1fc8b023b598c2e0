//! Finds the project, and what in it the user has named.

use std::path::{Path, PathBuf};

use miette::{Diagnostic, IntoDiagnostic, Result};
use specnix_manifest::{
    Choice, HOW_TO_ALLOW_READING, MANIFEST_FILE, Manifest, Readable, Target, Unreadable,
};

use super::Adjustments;
use super::spec_host::source_dirs;

/// A manifest and its folder.
#[derive(Debug, Clone)]
pub struct Project {
    /// The folder that the manifest's paths start from.
    pub dir: PathBuf,
    /// The settings.
    pub manifest: Manifest,
    /// False for loose specs and `CMake` folders, whose manifest exists only in memory.
    pub is_saved: bool,
    /// The folder of the lock that its pins start from, if it has one.
    pub(super) lock_dir: Option<PathBuf>,
    /// The files that it may read.
    pub readable: Readable,
}

#[derive(Debug, thiserror::Error, Diagnostic)]
enum OpenError {
    #[error("there is no {MANIFEST_FILE} in {} or above it", .0.display())]
    #[diagnostic(help(
        "run `specnix init` in a folder of specs or a CMake folder, or name a FILE.spec"
    ))]
    NoProject(PathBuf),
    #[error("there is no {MANIFEST_FILE} in {} or above it, and `{name}` is not built in", here.display())]
    #[diagnostic(help(
        "run `specnix init` in a folder of specs, or name a FILE.spec or a CMake folder. Of the built-in targets, {fix}"
    ))]
    NotBuiltIn {
        here: PathBuf,
        name: String,
        fix: String,
    },
    #[error("{name} is {}, which lies outside the project", real.display())]
    #[diagnostic(help("{HOW_TO_ALLOW_READING}"))]
    Outside { name: String, real: PathBuf },
    #[error("there is no target `{name}`")]
    #[diagnostic(help("{fix}"))]
    UnknownTarget { name: String, fix: String },
    #[error("several targets build {spec}")]
    #[diagnostic(help("name one of them: {}", targets.join(", ")))]
    AmbiguousSpec { spec: String, targets: Vec<String> },
}

impl Project {
    /// A project in this folder, which may read what lies there and what the user allows.
    pub fn new(dir: PathBuf, manifest: Manifest) -> Result<Self> {
        Ok(Self {
            readable: Readable::allowed_by_user()?.with_project(&dir),
            lock_dir: Some(dir.clone()),
            dir,
            manifest,
            is_saved: true,
        })
    }

    /// Opens the project that the current folder is in.
    pub fn current() -> Result<Self> {
        let here = std::env::current_dir().into_diagnostic()?;
        Self::around(&here)?.ok_or_else(|| OpenError::NoProject(here).into())
    }

    /// Opens the project for some targets and `FILE.spec`s, and applies the command line to them.
    ///
    /// Specs that all lie outside the current project, if there is one, need none. Outside any
    /// project, the targets are those of `built_in`.
    pub fn choose(
        built_in: &dyn Fn() -> Result<Self>,
        names: &[String],
        adjustments: &Adjustments,
    ) -> Result<(Self, Vec<Choice>)> {
        let resolved = |name: &String| is_spec(name).then(|| fs_err::canonicalize(name));
        let specs: Vec<_> = names
            .iter()
            .map(|name| resolved(name).transpose().into_diagnostic())
            .collect::<Result<_>>()?;
        let here = std::env::current_dir().into_diagnostic()?;
        let mut project = match Self::around(&here)? {
            found if specs.iter().all(Option::is_some) => {
                let holds_one = |it: &Self| specs.iter().flatten().any(|spec| it.holds(spec));
                found.filter(holds_one).map_or_else(Self::loose, Ok)?
            }
            Some(found) => found,
            None if specs.iter().all(Option::is_none) => {
                let project = built_in()?;
                let known: Vec<_> = project.manifest.choices().map(|it| it.name).collect();
                if let Some(name) = names.iter().find(|it| !known.contains(it)).cloned() {
                    let fix = specnix_base::suggest::choose_from(&name, known);
                    return Err(OpenError::NotBuiltIn { here, name, fix }.into());
                }
                project
            }
            None => return Err(OpenError::NoProject(here).into()),
        };

        let mut choices = Vec::new();
        for (name, spec) in names.iter().zip(specs) {
            let choice = match spec {
                Some(spec) => project.choice_for_spec(&spec)?,
                None => project.choice_named(name)?,
            };
            choices.push(project.adjust(choice, adjustments));
        }
        Ok((project, choices))
    }

    /// Applies the command line to one of its choices, and to that one's target.
    pub fn adjust(&mut self, mut choice: Choice, adjustments: &Adjustments) -> Choice {
        choice.arches = adjustments.arches.clone().or(choice.arches);
        let targets = &mut self.manifest.targets;
        adjustments.apply(
            targets
                .get_mut(&choice.target)
                .expect("a choice has a target"),
        );
        choice
    }

    /// The target or variant of this name.
    pub fn choice_named(&self, name: &str) -> Result<Choice> {
        let found = self.manifest.choices().find(|it| it.name == name);
        found.ok_or_else(|| {
            let fix =
                specnix_base::suggest::choose_from(name, self.manifest.choices().map(|it| it.name));
            let name = name.to_owned();
            OpenError::UnknownTarget { name, fix }.into()
        })
    }

    /// The place of a file that the project names, unless that leads outside. It need not exist.
    pub(super) fn file(&self, name: &str) -> Result<PathBuf> {
        self.file_in(&self.dir, name)
    }

    pub(super) fn file_in(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let path = folder.join(name);
        match self.readable.resolve(&path) {
            Err(Unreadable::Outside(real)) => {
                let name = name.to_owned();
                Err(OpenError::Outside { name, real }.into())
            }
            _ => Ok(path),
        }
    }

    /// The folders that hold a spec's own files: rpm's two, and the project's `patches/`.
    pub fn source_dirs(&self, spec: &Path) -> Vec<PathBuf> {
        let mut folders = source_dirs(spec);
        if self.is_saved {
            let patches = self.dir.join("patches");
            let own = spec.parent().filter(|it| *it != self.dir);
            folders.extend(own.and_then(Path::file_name).map(|it| patches.join(it)));
            folders.push(patches);
        }
        folders
    }

    /// The targets that build the spec at this canonical path.
    pub(super) fn targets_of(&self, spec: &Path) -> Vec<String> {
        let builds_it = |target: &Target| {
            let path = self.dir.join(&target.spec).canonicalize();
            path.is_ok_and(|path| path == spec)
        };
        let targets = self.manifest.targets.iter();
        let matching = targets.filter(|(_, target)| builds_it(target));
        matching.map(|(name, _)| name.clone()).collect()
    }

    /// Adds a target for the spec at this canonical path, named after its file.
    pub(super) fn add_spec(&mut self, spec: &Path) -> String {
        let stem = spec.file_stem().unwrap_or_default().to_string_lossy();
        let name = Target::free_name_for(&stem, |it| self.manifest.targets.contains_key(it));
        let path = spec.strip_prefix(&self.dir).unwrap_or(spec);
        let target = Target {
            spec: path.display().to_string(),
            ..Target::default()
        };
        self.manifest.targets.insert(name.clone(), target);
        name
    }

    fn at(dir: &Path) -> Result<Self> {
        let mut project = Self::new(dir.to_owned(), Manifest::default())?;
        project.manifest = Manifest::read(&project.file(MANIFEST_FILE)?)?;
        Ok(project)
    }

    /// Opens the project that a folder is in, if there is one.
    pub fn around(folder: &Path) -> Result<Option<Self>> {
        let mut folders = folder.ancestors();
        let found = folders.find(|it| it.join(MANIFEST_FILE).exists());
        found.map(Self::at).transpose()
    }

    /// Loose specs and their `../SOURCES` may lie anywhere, so their paths start from the root.
    pub fn loose() -> Result<Self> {
        Ok(Self {
            dir: "/".into(),
            manifest: Manifest::default(),
            is_saved: false,
            lock_dir: None,
            readable: Readable::allowed_by_user()?,
        })
    }

    /// Whether it is such a project. That of a `CMake` folder is not saved either, but has a folder.
    pub(super) fn is_loose(&self) -> bool {
        self.lock_dir.is_none()
    }

    fn holds(&self, spec: &Path) -> bool {
        spec.starts_with(&self.dir) || !self.targets_of(spec).is_empty()
    }

    fn choice_for_spec(&mut self, spec: &Path) -> Result<Choice> {
        if self.readable.resolve(spec).is_err() || !self.is_saved {
            self.readable.add_spec(spec).into_diagnostic()?;
        }
        let targets = self.targets_of(spec);
        match &targets[..] {
            [] => Ok(Choice::whole(&self.add_spec(spec))),
            [only] => Ok(Choice::whole(only)),
            _ => {
                let spec = super::files::shown(spec);
                Err(OpenError::AmbiguousSpec { spec, targets }.into())
            }
        }
    }
}

/// Whether a name is that of a spec file.
pub fn is_spec(path: impl AsRef<Path>) -> bool {
    let extension = path.as_ref().extension();
    extension.is_some_and(|it| it.eq_ignore_ascii_case("spec"))
}
