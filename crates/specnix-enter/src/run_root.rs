//! The root of `run` and `shell`: a result, the user's folders, and the host's GPU.
//!
//! All that is writable in it is the host's own, so a write is kept or it fails.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use specnix_base::best_effort::entries;
use specnix_plan::{NodeId, Plan, PlannedTarget, Recipe, UserRoot};
use specnix_project::ProjectEngine;
use specnix_sandbox::{Mount, Visit};

use super::host::HOST;
use super::{Driver, Error, PreparedRoot};

/// Where the host's driver is shown.
const DRIVER: &str = "/run/gpu-driver";
/// Where the current folder is shown if its own path is taken.
const ELSEWHERE: &str = "/mnt";

/// Builds a root of a target, and shows in it the current folder and the `shared` ones.
pub fn with_result(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    root: &UserRoot,
    shared: &[PathBuf],
) -> Result<PreparedRoot> {
    // A mistyped folder is better found before a build than after.
    let shared = shared.iter().map(fs_err::canonicalize);
    let shared = shared.collect::<Result<Vec<_>, _>>().into_diagnostic()?;
    let inherited = std::env::vars_os().map(|(name, _)| name);
    let dropped = inherited.filter(|name| HOST.dropped_variables.matches(name));
    let mut prepared = PreparedRoot {
        notes: Vec::new(),
        warnings: Vec::new(),
        launcher: Vec::new(),
        visit: Visit {
            layers: built(engine, plan, &root.layers())?,
            stage: engine.store.cache_dir("stage")?,
            env: root.env.clone(),
            dropped_variables: dropped.collect(),
            ..Visit::default()
        },
    };
    prepared.show_host(&shared)?;
    prepared.show_driver(root.cuda.as_deref());
    if !root.unmet.is_empty() {
        prepared.warnings.push(format!(
            "the root lacks {}, which its packages require. Name what is needed in the target's \
             `add-requires`, and run `specnix lock`",
            root.unmet.join(", ")
        ));
    }
    Ok(prepared)
}

/// A target's root to compile in, with the names that its build had for ROCm's programs.
///
/// Their layer goes lowest, since it also holds stand-ins that hide the GPU from a build.
pub fn shell_root(plan: &Plan, target: &PlannedTarget) -> UserRoot {
    let (graph, mut root) = (&plan.graph, target.develop.clone());
    if let Recipe::Run(build) = &graph[&target.build].recipe
        && let Some(built_in) = &build.root
    {
        let is_layout = |id: &&NodeId| {
            graph[*id].name.starts_with("rocm-")
                && matches!(&graph[*id].recipe, Recipe::Run(run) if run.env.contains_key("llvm"))
        };
        let layers = graph[built_in].recipe.inputs().into_iter();
        root.base.extend(layers.filter(is_layout).cloned());
    }
    root
}

/// The one program of a target's packages, which is what `run` starts if it is given none.
pub fn only_program(engine: &ProjectEngine<'_>, plan: &Plan, target: &str) -> Result<String> {
    let payloads: Vec<_> = plan.targets[target].payloads.values().cloned().collect();
    let mut programs = Vec::new();
    for payload in built(engine, plan, &payloads)? {
        let files = entries(payload.join("usr/bin"));
        programs.extend(files.filter_map(|it| Some(it.file_name()?.display().to_string())));
    }
    programs.sort();
    if let [only] = &programs[..] {
        return Ok(only.clone());
    }
    let target = target.to_owned();
    Err(Error::NoCommand { target, programs }.into())
}

fn built(engine: &ProjectEngine<'_>, plan: &Plan, nodes: &[NodeId]) -> Result<Vec<PathBuf>> {
    let outputs = engine.build(plan, nodes)?.outputs;
    let paths = nodes.iter().map(|node| &outputs[node].path);
    Ok(paths.map(|path| engine.store.real_path(path)).collect())
}

impl PreparedRoot {
    fn show_host(&mut self, shared: &[PathBuf]) -> Result<(), Error> {
        let visit = &mut self.visit;
        let layers = &visit.layers;
        let is_taken = |folder: &Path| {
            let inside = folder.strip_prefix("/").unwrap_or(folder);
            let has_files = |it: PathBuf| it.read_dir().is_ok_and(|mut it| it.next().is_some());
            layers.iter().any(|layer| has_files(layer.join(inside)))
        };
        if let Some(folder) = shared.iter().find(|it| is_taken(it)) {
            return Err(Error::HidesRoot(folder.clone()));
        }
        let here = std::env::current_dir()?;
        visit.cwd.clone_from(&here);
        if is_taken(&here) {
            visit.cwd = ELSEWHERE.into();
            let own = here.display();
            let note = format!("the root has its own {own}, so yours is at {ELSEWHERE}");
            self.notes.push(note);
        }

        let mounts = &mut visit.mounts;
        let folders = HOST.folders.iter().filter(|it| it.is_dir()).chain(shared);
        mounts.extend(folders.map(|it| Mount::writable(it, it)));
        mounts.push(Mount::writable(&here, &visit.cwd));
        let is_shown = |it: &Path| mounts.iter().any(|mount| it.starts_with(&mount.target));
        let home = std::env::home_dir().filter(|it| it.is_absolute() && it.is_dir());
        let home = home.filter(|it| !is_shown(it) && !is_taken(it));
        mounts.extend(home.map(|it| Mount::writable(&it, &it)));
        // The store's paths, so that `result` links lead somewhere.
        let files = HOST.files.iter().map(PathBuf::as_path);
        let files = files.filter(|it| it.is_file()).chain(layers[0].parent());
        mounts.extend(files.map(|it| Mount::read_only(it, it)));
        self.set("SHELL", "/bin/bash");
        Ok(())
    }

    fn show_driver(&mut self, cuda: Option<&str>) {
        let has_gpu = Path::new("/dev/nvidiactl").exists();
        let Some(driver) = Driver::find() else {
            if has_gpu && cuda.is_some() {
                self.warnings.push(
                    "this machine has an NVIDIA GPU, but its libcuda.so.1 was not found. Put that \
                     library's folder on LD_LIBRARY_PATH"
                        .to_owned(),
                );
            }
            return;
        };
        self.warnings
            .extend(cuda.and_then(|cuda| driver.too_old_for(cuda)));
        // libcuda would run a set-user-id helper of the host, which cannot work from inside.
        if has_gpu && cuda.is_some() && !Path::new("/dev/nvidia-uvm").exists() {
            let fix = "CUDA needs /dev/nvidia-uvm; run `nvidia-modprobe -u -c 0` to make it";
            self.warnings.push(fix.to_owned());
        }
        for (variable, folder, files) in [
            ("LD_LIBRARY_PATH", "lib", &driver.libraries),
            ("PATH", "bin", &driver.programs),
        ] {
            let folder = format!("{DRIVER}/{folder}");
            let shown = |(name, file)| Mount::read_only(file, Path::new(&folder).join(name));
            self.visit.mounts.extend(files.iter().map(shown));
            self.set(variable, format!("{folder}:{}", self.visit.env[variable]));
        }
    }
}
