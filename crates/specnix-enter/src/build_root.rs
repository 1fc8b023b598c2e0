//! The root of `shell --build`: a build's own, with its folders as they were kept.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use miette::{IntoDiagnostic, Result};
use specnix_base::draft;
use specnix_plan::{NodeId, Plan, PlannedTarget};
use specnix_project::ProjectEngine;
use specnix_sandbox::{Mount, Request, Root, Visit};

use super::PreparedRoot;

/// Where the scripts of a debugging session lie. They are in no hash.
const HELPERS: &str = "/run/specnix-debug";
const SECTION: &str = include_str!("../../../derivations/enter/section.sh");
const BUILD_SHELL: &str = include_str!("../../../derivations/enter/build-shell.sh");

/// Makes ready the sandbox of the build that failed, or else of the target's own, after `%prep`.
///
/// Its folders stay in the store for the next time, unless that asks for `fresh` ones.
pub fn in_build(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    target: &PlannedTarget,
    fresh: bool,
) -> Result<PreparedRoot> {
    let executor = engine.executor();
    let unbuilt = executor.dry_run(&plan.graph, std::slice::from_ref(&target.view))?;
    let mut step = &target.build;
    for (id, _) in plan.builds_of(target) {
        if unbuilt.build.contains(id) && engine.store.kept_folder(&plan.graph[id].name)?.exists() {
            step = id;
            break;
        }
    }
    let name = &plan.graph[step].name;
    let folder = engine.store.kept_folder(name)?;
    if fresh {
        specnix_store::remove_tree(&folder).into_diagnostic()?;
    }
    let note = if folder.exists() {
        format!("entering {name} as it was left; `--fresh` would start again from %prep")
    } else {
        format!("entering {name}, after its %prep")
    };
    let request = staged(engine, plan, step, &folder, ("build-shell", BUILD_SHELL))?;
    let Root::Layers(layers) = request.root else {
        unreachable!("a spec is built in a root of layers");
    };

    let mut mounts = request.mounts;
    mounts.extend(["/dev", "/proc"].map(|it| Mount::writable(it, it)));
    let inherited = std::env::vars_os().map(|(name, _)| name);
    Ok(PreparedRoot {
        notes: vec![
            note,
            format!("its /build is {}", folder.join("build").display()),
            "`specnix-section build` runs %build again, and likewise any other section".to_owned(),
        ],
        warnings: Vec::new(),
        launcher: vec!["build-shell".into()],
        visit: Visit {
            layers,
            mounts,
            stage: engine.store.cache_dir("stage")?,
            cwd: request.cwd,
            env: request.env,
            dropped_variables: inherited.filter(|name| name != "TERM").collect(),
            as_builder: true,
        },
    })
}

/// A build's sandbox on `folder`, with `specnix-section` and one more script first on its `PATH`.
pub(super) fn staged(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    step: &NodeId,
    folder: &Path,
    script: (&str, &str),
) -> Result<Request> {
    let staged = engine.executor().stage(&plan.graph, step, folder);
    let mut request = staged.map_err(|error| ProjectEngine::explain(plan, error))?;
    let helpers = folder.join("helpers");
    let write = |(name, text): (&str, &str)| -> io::Result<()> {
        draft::write_unsynced(&helpers.join(name), text)?;
        fs_err::set_permissions(helpers.join(name), Permissions::from_mode(0o755))
    };
    let mut scripts = [("specnix-section", SECTION), script].into_iter();
    scripts.try_for_each(write).into_diagnostic()?;
    request.mounts.push(Mount::read_only(helpers, HELPERS));
    let path = format!("{HELPERS}:{}", request.env["PATH"]);
    request.env.insert("PATH".to_owned(), path);
    Ok(request)
}
