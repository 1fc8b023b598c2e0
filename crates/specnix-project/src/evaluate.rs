//! Evaluates the specs of a project's targets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use miette::{IntoDiagnostic, Report, Result};
use specnix_gpu::ArchList;
use specnix_manifest::Target;
use specnix_plan::{TargetSpec, recipe};
use specnix_resolve::DEFAULT_BASE;
use specnix_resolve::sources::{Request, Sources, take_credentials};
use specnix_spec::{Spec, SpecFile};

use super::Project;
use super::draft_roots::DraftRoots;
use super::files::shown;
use super::provides::names_of;
use super::provides_cache::ProvidesCache;
use super::root_contents::RootContents;
use super::spec_host::{ConfinedHost, read_limited};

/// A spec as it reads in one root.
pub(super) struct Reading {
    pub source: Rc<TargetSpec>,
    /// Whether it has looked at that root, and so may read otherwise in another.
    pub depends_on_root: bool,
    /// What is wrong with it there. `source` then has the lines that could be read.
    pub error: Option<Report>,
}

pub(super) struct Evaluator<'a> {
    project: &'a Project,
    exact_sources: bool,
    pub(super) provides: ProvidesCache,
    /// Every spec that was read, and the files that they included.
    pub(super) files: BTreeSet<PathBuf>,
    /// The specs that read the same in every root.
    done: BTreeMap<(String, Option<String>, ArchList), Rc<TargetSpec>>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(project: &'a Project, exact_sources: bool, provides: ProvidesCache) -> Self {
        Self {
            project,
            exact_sources,
            provides,
            files: BTreeSet::new(),
            done: BTreeMap::new(),
        }
    }

    /// The names that a target's packages provide. Its spec is evaluated only if it has changed.
    pub(super) fn provided_by(
        &mut self,
        name: &str,
        roots: &DraftRoots,
    ) -> Result<BTreeSet<String>> {
        let target = &self.project.manifest.targets[name];
        let path = self.project.file(&target.spec)?;
        let bytes = read_limited(Path::new(&shown(&path))).into_diagnostic()?;
        self.files.insert(path);
        if let Some(names) = self.provides.get(self.provides.key(target, &bytes)) {
            return Ok(names);
        }
        let reading = self.evaluate(name, target, roots, &RootContents::default())?;
        Ok(provided(&reading.source.spec))
    }

    /// Evaluates a target's spec, with settings whose base and arches may not be the manifest's.
    pub(super) fn evaluate(
        &mut self,
        name: &str,
        target: &Target,
        roots: &DraftRoots,
        contents: &RootContents,
    ) -> Result<Reading> {
        let key = (name.to_owned(), target.base.clone(), target.arches.clone());
        if let Some(done) = self.done.get(&key) {
            return Ok(Reading {
                source: Rc::clone(done),
                depends_on_root: false,
                error: None,
            });
        }
        let mut target = target.clone();
        let mut options = recipe::spec_options(&target)?;
        options.overrides.extend(target.arches.macros());
        // With a list given, asking for it back would count as the spec having read it.
        if target.arches.is_empty() {
            let own_lists = specnix_gpu::list_macro_names().map(TargetSpec::own_list_expansion);
            options.expansions.extend(own_lists);
        }

        let path = self.project.file(&target.spec)?;
        let shown_path = shown(&path);
        let bytes = read_limited(Path::new(&shown_path)).into_diagnostic()?;
        let file = SpecFile::new(&shown_path, &bytes);
        let base = target.base.as_deref();
        let shell = roots.shell(base.unwrap_or(DEFAULT_BASE), contents);
        let folders = self.project.source_dirs(&path);
        let mut host = ConfinedHost::new(&shell, &folders, &self.project.readable);
        let (mut outcome, mut error) = (specnix_spec::evaluate(&file, &options, &mut host), None);
        if outcome.is_err() && host.was_asked_for_command {
            options.tolerant = true;
            if let Ok(readable) = specnix_spec::evaluate(&file, &options, &mut host) {
                error = std::mem::replace(&mut outcome, Ok(readable))
                    .err()
                    .map(Report::from);
            }
        }
        host.check_root()?;
        let (mut evaluated, depends_on_root) = (outcome?, host.was_asked_for_command);
        if !host.was_asked_for_file && !depends_on_root {
            let key = self.provides.key(&target, &bytes);
            self.provides.insert(key, provided(&evaluated.spec));
        }
        self.files.insert(path.clone());
        let included = evaluated.spec.included.iter();
        self.files.extend(included.filter_map(|it| host.find(it)));
        let done = Rc::new(TargetSpec {
            credentials: take_credentials(&mut evaluated.spec, &mut target),
            name: name.to_owned(),
            target,
            path,
            shown_path,
            spec: evaluated.spec,
            warnings: evaluated.warnings,
        });
        if !depends_on_root {
            self.done.insert(key, Rc::clone(&done));
        }
        Ok(Reading {
            source: done,
            depends_on_root,
            error,
        })
    }

    /// Finds what supplies an evaluated spec's sources and patches.
    pub(super) fn supplies(&self, source: &TargetSpec) -> Result<Sources> {
        Ok(Sources::choose(&Request {
            spec: &source.spec,
            spec_path: Path::new(&source.target.spec),
            project_dir: &self.project.dir,
            source_dirs: &self.project.source_dirs(&source.path),
            readable: &self.project.readable,
            target: &source.target,
            manifest: &self.project.manifest,
            exact: self.exact_sources,
        })?)
    }
}

fn provided(spec: &Spec) -> BTreeSet<String> {
    let packages = spec.packages.iter();
    packages.flat_map(|it| names_of(&spec.name, it)).collect()
}
