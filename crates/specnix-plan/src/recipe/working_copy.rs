//! Builds a spec from a working copy, in place of its `%prep`.

use std::collections::BTreeMap;

use specnix_resolve::sources::Replacement;
use specnix_spec::Spec;

use super::step::Step;
use super::{Error, command};
use crate::{Local, Plan, Recipe};

/// The name of a working copy in the store, and among its step's inputs.
pub const WORKING_COPY: &str = "working-copy";
const LIBRARY: &str = embedded!("enter" / "working-copy.sh");

/// The folder of the sandbox in which `%prep` leaves the sources.
pub fn source_folder(spec: &Spec) -> Result<String, Error> {
    Ok(Step::new(spec, BTreeMap::new())?.source_folder())
}

/// Changes the step that builds a target's own spec, and notes that as a replacement.
///
/// The copy goes where the sources would, so each compile that it leaves alone is in the cache.
/// Its hash is in the step's key, so the output is never taken for the spec's own.
pub fn build_from_working_copy(plan: &mut Plan, target: &str, copy: Local) -> Result<(), Error> {
    let step = &plan.targets[target].build;
    let build = plan.builds.get_mut(step).expect("it builds a spec");
    let folder = source_folder(&build.unit.source.spec)?;
    build.replacements.push(Replacement {
        tag: "%prep".to_owned(),
        replaces: "the unpacked and patched sources".to_owned(),
        with: vec![format!("{} (NAR SHA-256 {})", copy.path, copy.sha256)],
        why: "`--source` names this working copy".to_owned(),
    });

    let copy = plan.graph.add(WORKING_COPY, Recipe::Local(copy));
    let library = plan.graph.add_text("working-copy.sh", LIBRARY);
    let run = plan.graph.run_mut(step).expect("a script builds a spec");
    run.inputs.remove("sections/prep");
    run.inputs.insert(WORKING_COPY.to_owned(), copy);
    run.inputs.insert("working-copy.sh".to_owned(), library);
    let mut lines = Vec::new();
    let is_prep = |line: &str| line.starts_with("run_section prep ");
    for line in run.script.lines().filter(|it| !is_prep(it)) {
        lines.push(line.to_owned());
        if line == "prepare_folders" {
            lines.push(". /step/working-copy.sh".to_owned());
            lines.push(command(["use_working_copy", &folder]));
        }
    }
    run.script = lines.join("\n") + "\n";
    Ok(())
}
