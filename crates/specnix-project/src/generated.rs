//! Runs a spec's `%generate_buildrequires` until it asks for nothing new.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_plan::{NodeId, Plan, Unit};
use specnix_resolve::Generated;

use super::draft_roots::DraftRoots;
use super::planning::{MOST_ROUNDS, NeverSettles};

/// The unit that has all that it generates. `link` makes the unit that has some of that.
pub(super) fn settle(
    roots: &DraftRoots,
    link: &mut dyn FnMut(&[String]) -> Result<Rc<Unit>>,
) -> Result<Rc<Unit>> {
    let mut unit = link(&[])?;
    if !unit.source.generates_requirements() {
        return Ok(unit);
    }
    let label = unit.source.label();
    if let Some(known) = roots.previous.generated.get(&label) {
        let visited = roots.learnt().visited.len();
        match link(&known.requires).and_then(|whole| Ok((step(roots, &whole)?.2, whole))) {
            Ok((key, whole)) if key == known.key => {
                roots.learnt().generated.insert(label, known.clone());
                return Ok(whole);
            }
            Ok(_) => {}
            Err(error) => {
                tracing::debug!(%error, label, "what was generated before no longer resolves");
            }
        }
        // Start afresh, or a requirement that the sources have dropped would stay for ever.
        roots.learnt().visited.truncate(visited);
    }
    let mut requires = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let (plan, step, key) = step(roots, &unit)?;
        let outcome = roots.engine.build(&plan, std::slice::from_ref(&step))?;
        let output = roots.engine.store.real_path(&outcome.outputs[&step].path);
        let mut all = read_requires(&output.join("requires"))?;
        all.extend(requires.iter().cloned());
        if all.len() == requires.len() {
            let generated = Generated { key, requires };
            roots.learnt().generated.insert(label, generated);
            return Ok(unit);
        }
        requires = all.into_iter().collect();
        unit = link(&requires)?;
    }
    let script = format!("%generate_buildrequires of {}", unit.source.shown_path);
    Err(NeverSettles(script).into())
}

/// The step that runs the script, and a hash of all that it could see.
fn step(roots: &DraftRoots, unit: &Rc<Unit>) -> Result<(Plan, NodeId, Digest)> {
    let lock = roots.draft_lock([unit], None)?;
    let mut planner = roots.planner(&lock)?;
    let step = planner.add_buildrequires_step(unit)?;
    let plan = planner.finish();
    let key = plan.graph.fingerprints([&step])[&step];
    Ok((plan, step, key))
}

fn read_requires(file: &Path) -> Result<BTreeSet<String>> {
    // A link would have the engine read a file of the host on the script's behalf.
    if !fs_err::symlink_metadata(file).into_diagnostic()?.is_file() {
        miette::bail!("%generate_buildrequires replaced its output file; it should only print");
    }
    let text = fs_err::read_to_string(file).into_diagnostic()?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(str::to_owned).collect())
}
