//! `specnix list`

use miette::{IntoDiagnostic, Result};
use serde_json::json;
use specnix_manifest::Manifest;
use specnix_project::Project;

use super::Context;

/// The current project's manifest or, outside any, that of the built-in targets.
pub(crate) fn manifest(context: &Context) -> Result<Manifest> {
    let here = std::env::current_dir().into_diagnostic()?;
    if let Some(project) = Project::around(&here)? {
        return Ok(project.manifest);
    }
    let notice = "there is no project here, so these are the built-in targets";
    context.printer.status(notice);
    crate::built_in::manifest()
}

pub(crate) fn run(context: &Context) -> Result<()> {
    let printer = &context.printer;
    let manifest = manifest(context)?;
    let choices: Vec<_> = manifest.choices().collect();
    let width = choices.iter().map(|it| it.name.len()).max().unwrap_or(0);
    let mut described = Vec::new();
    for choice in &choices {
        let target = &manifest.targets[&choice.target];
        let variant_of = choice.arches.as_ref().map(|_| &choice.target);
        if printer.json {
            described.push(json!({
                "name": choice.name,
                "spec": target.spec,
                "description": target.description,
                "arches": choice.arches.as_ref().unwrap_or(&target.arches),
                "variant_of": variant_of,
                "reduced": target.reduced,
                "caveat": target.caveat,
            }));
            continue;
        }
        let about = match &choice.arches {
            Some(arches) => format!("{} for {arches} only", choice.target),
            None => target.description.as_ref().unwrap_or(&target.spec).clone(),
        };
        let marks = target.marks().map(|mark| format!("[{mark}]"));
        let about: Vec<_> = std::iter::once(about).chain(marks).collect();
        printer.data(format_args!("{:width$}  {}", choice.name, about.join(" ")))?;
    }
    if printer.json {
        printer.data_json(&json!({ "targets": described }))?;
    }
    Ok(())
}
