//! Writes a bundle. The same project gives the same bytes, whoever writes it and when.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use specnix_base::PLATFORM;
use specnix_base::best_effort::{entries, logged};
use specnix_base::digest::Digest;
use specnix_base::draft::Draft;
use specnix_export::tarball::append;
use specnix_fetch::SourceFolder;
use specnix_manifest::{Credentials, MANIFEST_FILE};
use specnix_plan::{NodeId, Plan, Recipe, Recorded, Results};
use specnix_project::{LOCK_FILE, Project, ProjectEngine, RESULTS_FILE, name_in};
use specnix_resolve::Lock;

use super::{Entry, Error, INDEX, Index, Place, Summary, VERSION};
use crate::scope;

/// Each entry, and the plain file that holds its bytes.
struct Contents<'a> {
    entries: BTreeMap<Entry, PathBuf>,
    /// For the files that exist only for the bundle.
    scratch: &'a Path,
}

/// Writes a target's bundle. If no result is recorded or stored, it builds the target for one.
pub fn pack(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    lock: &Lock,
    spec_files: &BTreeSet<PathBuf>,
    target: &str,
    to: &Path,
) -> Result<Summary> {
    let scratch = engine.store.scratch()?;
    let mut contents = Contents {
        entries: BTreeMap::new(),
        scratch: scratch.path(),
    };
    // Any spec's `%(…)` runs in the tools root, whether the target's build needs that or not.
    let goals = [&plan.targets[target].view, &plan.tools];
    let closure = plan.graph.closure(goals);
    let files = project_files(&engine.project, plan, spec_files, &closure)?;
    let project = fs_err::canonicalize(&engine.project.dir).into_diagnostic()?;
    let mut credentials = engine.project.manifest.credentials.clone();
    for build in plan.builds.values() {
        credentials.extend(&build.unit.source.credentials);
    }
    for (name, file) in &files {
        // A source's real name is in its step's key, so a link to one must stay a link.
        let real = name_in(&project, &fs_err::canonicalize(file).into_diagnostic()?);
        match real.filter(|real| real != name && files.contains_key(real)) {
            Some(real) => contents.add_link(name.clone(), real),
            None if name.is_empty() => contents.add_own_folder(&project)?,
            None if name == MANIFEST_FILE || spec_files.contains(file) => {
                let public = contents.without(&credentials, file).into_diagnostic()?;
                contents.add(Place::Project, name.clone(), &public)?;
            }
            None => drop(contents.add(Place::Project, name.clone(), file)?),
        }
    }
    let results = claimed_results(engine, plan, target)?;
    for (name, text) in [
        (LOCK_FILE, lock.to_text()),
        (RESULTS_FILE, results.to_text()),
    ] {
        let file = scratch.path().join(name);
        fs_err::write(&file, text).into_diagnostic()?;
        contents.add(Place::Project, name.to_owned(), &file)?;
    }

    let is_download =
        |id: &&NodeId| matches!(plan.graph[id].recipe, Recipe::Download(_) | Recipe::Git(_));
    let downloads: Vec<_> = closure.into_iter().filter(is_download).cloned().collect();
    let fetched = engine.build(plan, &downloads)?.outputs;
    for id in &downloads {
        let path = engine.store.real_path(&fetched[id].path);
        if contents.add(Place::Downloads, plan.graph[id].name.clone(), &path)? != fetched[id].hash {
            return Err(crate::Error::DamagedInput(path).into());
        }
    }

    let index = Index {
        version: VERSION,
        platform: PLATFORM.to_owned(),
        target: target.to_owned(),
        entries: contents.entries.keys().cloned().collect(),
    };
    write(&index, &contents, to).into_diagnostic()?;
    Ok(index.summary())
}

/// Every spec, since any may provide what another needs, and the target's own sources and patches.
fn project_files(
    project: &Project,
    plan: &Plan,
    spec_files: &BTreeSet<PathBuf>,
    closure: &[&NodeId],
) -> Result<BTreeMap<String, PathBuf>> {
    if let Some(spec) = spec_files.first().filter(|_| !project.is_saved) {
        return Err(Error::Outside(spec.clone()).into());
    }
    let local = |id: &&NodeId| match &plan.graph[id].recipe {
        Recipe::Local(local) => Some(project.dir.join(&local.path)),
        _ => None,
    };
    let locals: BTreeSet<_> = closure.iter().filter_map(local).collect();
    let mut files = &locals | spec_files;
    files.insert(project.dir.join(MANIFEST_FILE));
    // The plan names a source by where it really is, and its spec may find it through a link.
    let real_path = |file: &PathBuf| logged(fs_err::canonicalize(file));
    let real: BTreeSet<_> = files.iter().filter_map(real_path).collect();
    let leads_to_one =
        |it: &PathBuf| it.is_file() && real_path(it).is_some_and(|it| real.contains(&it));
    for folder in spec_files.iter().flat_map(|it| project.source_dirs(it)) {
        files.extend(entries(folder).filter(leads_to_one));
    }
    let folders: Vec<_> = locals.iter().filter(|it| it.is_dir()).collect();
    let mut within = BTreeSet::new();
    for folder in folders {
        let sources = SourceFolder::of_project(&project.dir, folder).into_diagnostic()?;
        let is_own = *folder == project.dir;
        let is_taken = |it: &&PathBuf| {
            !is_own || real_path(it).is_some_and(|it| sources.paths().contains(&it))
        };
        within.extend(
            files
                .iter()
                .filter(|it| it.starts_with(folder) && *it != folder)
                .filter(is_taken)
                .cloned(),
        );
    }
    files.retain(|file| !within.contains(file));
    let named = |file: PathBuf| match name_in(&project.dir, &file) {
        Some(name) => Ok((name, file)),
        None => Err(Error::Outside(file).into()),
    };
    files.into_iter().map(named).collect()
}

/// The output of each step below the view, which itself can have no recorded result.
fn claimed_results(engine: &ProjectEngine<'_>, plan: &Plan, target: &str) -> Result<Results> {
    let (graph, view) = (&plan.graph, &plan.targets[target].view);
    let goals: Vec<_> = graph.needs(view).into_iter().cloned().collect();
    let mut known = engine.executor().dry_run(graph, &goals)?.outputs;
    if !goals.iter().all(|id| known.contains_key(id)) {
        known = engine.build(plan, &goals)?.outputs;
    }
    known.retain(|id, _| scope::is_step(graph, id));
    let steps = known.into_iter().map(|(id, it)| {
        let (name, output) = (graph[&id].name.clone(), it.hash);
        (it.key, Recorded { name, output })
    });
    Ok(Results {
        steps: steps.collect(),
    })
}

impl Contents<'_> {
    fn add_link(&mut self, name: String, to: String) {
        let entry = Entry {
            place: Place::Project,
            name,
            folder: false,
            size: 0,
            sha256: Digest::of(""),
            link: Some(to),
        };
        self.entries.insert(entry, "/dev/null".into());
    }

    /// A copy of a spec or a manifest in which no URL has a password. It gives the same steps.
    fn without(&self, credentials: &Credentials, file: &Path) -> io::Result<PathBuf> {
        let copy = self.scratch.join(format!("{}.text", self.entries.len()));
        fs_err::write(&copy, credentials.remove_from_file(&fs_err::read(file)?))?;
        Ok(copy)
    }

    /// Adds the source `.` as an archive of each thing in it, since the manifest lies there too.
    fn add_own_folder(&mut self, project: &Path) -> Result<()> {
        let copy = self.scratch.join("own-folder");
        (SourceFolder::of_project(project, ".").into_diagnostic()?).copy_to(&copy)?;
        for path in entries(&copy) {
            let name = name_in(&copy, &path).ok_or_else(|| Error::Outside(path.clone()))?;
            if let Ok(to) = fs_err::read_link(&path) {
                let to = to.display().to_string();
                miette::ensure!(
                    !to.contains('/') && copy.join(&to).exists(),
                    "a bundle cannot hold the link {name}, as it leads out of its folder"
                );
                self.add_link(name, to);
            } else {
                let archive = self.scratch.join(format!("{}.nar", self.entries.len()));
                specnix_store::write_nar(&path, fs_err::File::create(&archive).into_diagnostic()?)?;
                self.insert(Place::Project, name, true, archive)?;
            }
        }
        Ok(())
    }

    /// Returns the hash of what was added.
    fn add(&mut self, place: Place, name: String, from: &Path) -> Result<Digest> {
        let (folder, mut file) = (from.is_dir(), from.to_owned());
        if folder {
            file = self.scratch.join(format!("{}.nar", self.entries.len()));
            let out = fs_err::File::create(&file).into_diagnostic()?;
            match place {
                Place::Project => SourceFolder::read(from).into_diagnostic()?.write_nar(out)?,
                Place::Downloads => specnix_store::write_nar(from, out)?,
            }
        }
        self.insert(place, name, folder, file)
    }

    fn insert(
        &mut self,
        place: Place,
        name: String,
        folder: bool,
        file: PathBuf,
    ) -> Result<Digest> {
        let opened = fs_err::File::open(&file);
        let sha256 = opened.and_then(Digest::of_reader).into_diagnostic()?;
        let entry = Entry {
            place,
            name,
            folder,
            size: fs_err::metadata(&file).into_diagnostic()?.len(),
            sha256,
            link: None,
        };
        self.entries.insert(entry, file);
        Ok(sha256)
    }
}

fn write(index: &Index, contents: &Contents<'_>, to: &Path) -> io::Result<()> {
    let draft = Draft::output(to, &format!(r"\A{INDEX}\x00"))?;
    let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, draft));
    let text = serde_json::to_vec_pretty(index)?;
    append(&mut archive, INDEX, text.len() as u64, &text[..])?;
    for (entry, file) in &contents.entries {
        let bytes = fs_err::File::open(file)?;
        append(&mut archive, &entry.path(), entry.size, bytes)?;
    }
    archive.into_inner()?.into_inner()?.finish()
}
