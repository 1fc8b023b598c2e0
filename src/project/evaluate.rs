//! Evaluates the specs of a project's targets, each once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use miette::{IntoDiagnostic, Result};

use super::Project;
use super::files::shown;
use super::offers::Offers;
use super::provides::names_of;
use super::spec_host::{ConfinedHost, ShellRoot, read_limited, source_dirs};
use crate::gpu::{self, ArchList};
use crate::plan::{TargetSpec, recipe};
use crate::resolve::sources::{Request, Sources};
use crate::spec::{self, Spec, SpecFile};

/// Gives the layers of the pinned root that runs `%(…)`. It is called only if a spec has one.
pub(super) type ToolLayers<'a> = &'a dyn Fn() -> Result<Vec<PathBuf>>;

pub(super) struct Evaluator<'a> {
    project: &'a Project,
    tool_layers: ToolLayers<'a>,
    exact_sources: bool,
    pub(super) offers: Offers,
    files: BTreeSet<PathBuf>,
    done: BTreeMap<(String, Option<ArchList>), Rc<TargetSpec>>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(
        project: &'a Project,
        tool_layers: ToolLayers<'a>,
        exact_sources: bool,
        offers: Offers,
    ) -> Self {
        Self {
            project,
            tool_layers,
            exact_sources,
            offers,
            files: BTreeSet::new(),
            done: BTreeMap::new(),
        }
    }

    /// The names that a target's packages provide. Its spec is evaluated only if it has changed.
    pub(super) fn provided_by(&mut self, name: &str) -> Result<BTreeSet<String>> {
        let target = &self.project.manifest.targets[name];
        let path = self.project.dir.join(&target.spec);
        let bytes = read_limited(Path::new(&shown(&path))).into_diagnostic()?;
        self.files.insert(path);
        match self.offers.get(self.offers.key(target, &bytes)) {
            Some(names) => Ok(names),
            None => Ok(provided(&self.evaluate(name, None)?.spec)),
        }
    }

    /// Evaluates a target's spec, for `arches` in place of the target's own if they are given.
    pub(super) fn evaluate(
        &mut self,
        name: &str,
        arches: Option<&ArchList>,
    ) -> Result<Rc<TargetSpec>> {
        let key = (name.to_owned(), arches.cloned());
        if let Some(done) = self.done.get(&key) {
            return Ok(Rc::clone(done));
        }
        let mut target = self.project.manifest.targets[name].clone();
        if let Some(arches) = arches {
            target.arches = arches.clone();
        }
        let mut options = recipe::spec_options(&target)?;
        options.overrides.extend(target.arches.macros());
        // With a list given, asking for it back would count as the spec having read it.
        if target.arches.is_empty() {
            let own_lists = gpu::list_macro_names().map(TargetSpec::own_list_expansion);
            options.expansions.extend(own_lists);
        }

        let path = self.project.dir.join(&target.spec);
        let shown_path = shown(&path);
        let bytes = read_limited(Path::new(&shown_path)).into_diagnostic()?;
        let file = SpecFile::new(&shown_path, &bytes);
        let shell = ShellRoot::Layers(Box::new(self.tool_layers));
        let mut host = ConfinedHost::new(shell, source_dirs(&path));
        let evaluated = spec::evaluate(&file, &options, &mut host)?;
        if arches.is_none() && !host.was_asked_for_file {
            let key = self.offers.key(&target, &bytes);
            self.offers.insert(key, provided(&evaluated.spec));
        }
        self.files.insert(path.clone());
        let included = evaluated.spec.included.iter();
        self.files.extend(included.filter_map(|it| host.find(it)));
        let done = Rc::new(TargetSpec {
            name: name.to_owned(),
            target,
            path,
            shown_path,
            spec: evaluated.spec,
            warnings: evaluated.warnings,
        });
        self.done.insert(key, Rc::clone(&done));
        Ok(done)
    }

    /// Finds what supplies an evaluated spec's sources and patches.
    pub(super) fn supplies(&self, source: &TargetSpec) -> Result<Sources> {
        Ok(Sources::choose(&Request {
            spec: &source.spec,
            spec_path: Path::new(&source.target.spec),
            project_dir: &self.project.dir,
            standalone: !self.project.is_saved,
            target: &source.target,
            manifest: &self.project.manifest,
            exact: self.exact_sources,
        })?)
    }

    /// Every spec that was read, and the files that they included.
    pub(super) fn files(&self) -> BTreeSet<PathBuf> {
        self.files.clone()
    }
}

fn provided(spec: &Spec) -> BTreeSet<String> {
    let packages = spec.packages.iter();
    packages.flat_map(|it| names_of(&spec.name, it)).collect()
}
