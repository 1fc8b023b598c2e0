//! A folder in the place of a target: the target that builds it, or else one made for it.

use std::path::Path;

use miette::{Diagnostic, IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_cmake::LISTS_FILE;
use specnix_manifest::{Choice, MANIFEST_FILE, Manifest, PartOrigin, Target};
use specnix_store::Store;

use super::{Adjustments, Project};

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("several targets could be meant by {folder}")]
#[diagnostic(help("name one of them: {}", targets.join(", ")))]
struct Ambiguous {
    folder: String,
    targets: Vec<String>,
}

/// Whether a word of the command line means a folder. `is_target` is asked of a plain name.
pub fn is_folder(word: &str, is_target: impl FnOnce() -> bool) -> bool {
    let path = Path::new(word);
    if Target::name_for(word) != word {
        return path.is_dir();
    }
    let is_buildable = [LISTS_FILE, MANIFEST_FILE]
        .iter()
        .any(|it| path.join(it).is_file());
    !word.is_empty() && is_buildable && !is_target()
}

impl Project {
    /// Opens the project and the target for a folder, and applies the command line to them.
    ///
    /// A `CMake` folder that no target builds gets a spec in the store, and is a project of its own,
    /// with the settings and the pins of the one around it.
    pub fn of_folder(
        folder: &Path,
        store: &Store,
        adjustments: &Adjustments,
    ) -> Result<(Self, Choice)> {
        let dir = fs_err::canonicalize(folder).into_diagnostic()?;
        let mut around = Self::around(&dir)?;
        if let Some(project) = &mut around
            && let Some(target) = project.target_for(&dir)?
        {
            let choice = project.adjust(Choice::whole(&target), adjustments);
            return Ok((project.clone(), choice));
        }

        let generated = adjustments.generate(&dir)?;
        let home = store
            .cache_dir("cmake-specs-1")?
            .join(format!("{:.12}", Digest::of(&generated.spec)));
        let spec =
            std::path::absolute(home.join(format!("{}.spec", generated.name))).into_diagnostic()?;
        draft::update(&spec, &generated.spec).into_diagnostic()?;
        let own = Manifest::parse(MANIFEST_FILE, &generated.tables(&spec.to_string_lossy()))?;

        let mut project = around.map_or_else(|| Self::new(dir.clone(), Manifest::default()), Ok)?;
        project.readable = project.readable.with_project(&spec);
        (project.manifest.sources, project.manifest.targets) = (own.sources, own.targets);
        (project.dir, project.is_saved) = (dir, false);
        let choice = project.adjust(Choice::whole(&generated.name), adjustments);
        Ok((project, choice))
    }

    /// The target that this canonical folder stands for, if one does.
    pub fn target_for(&self, folder: &Path) -> Result<Option<String>> {
        let mut targets = self.targets_from(folder);
        if targets.is_empty() && folder == self.dir && !folder.join(LISTS_FILE).exists() {
            targets.extend(self.manifest.targets.keys().cloned());
        }
        // One that only changes another's settings is not the plain build.
        if targets
            .iter()
            .any(|it| self.manifest.targets[it].extends.is_none())
        {
            targets.retain(|it| self.manifest.targets[it].extends.is_none());
        }
        if targets.len() > 1 {
            let folder = folder.display().to_string();
            return Err(Ambiguous { folder, targets }.into());
        }
        Ok(targets.pop())
    }

    /// The targets that have this canonical folder as a source.
    pub fn targets_from(&self, folder: &Path) -> Vec<String> {
        let is_it = |origin: &PartOrigin| {
            matches!(origin, PartOrigin::Path(path)
                if self.dir.join(path.as_str()).canonicalize().is_ok_and(|it| it == folder))
        };
        let takes_it = |target: &Target| {
            let mut parts = target
                .sources
                .values()
                .flat_map(|it| &self.manifest.sources[it].parts);
            parts.any(|part| is_it(&part.origin))
        };
        let targets = self.manifest.targets.iter().filter(|it| takes_it(it.1));
        targets.map(|it| it.0.clone()).collect()
    }
}
