//! Finds what the command line names, where a word may be a folder.

use std::path::Path;

use miette::{IntoDiagnostic, Result, miette};
use specnix_manifest::Choice;
use specnix_project::{Adjustments, Project, is_folder};

use super::{Context, built_in};

/// Whether a word means a folder. A target's name wins over a folder's.
pub(crate) fn names_folder(word: &str) -> bool {
    is_folder(word, || {
        let here = std::env::current_dir().unwrap_or_default();
        let manifest = match Project::around(&here) {
            Ok(Some(project)) => Ok(project.manifest),
            Ok(None) => built_in::manifest(),
            Err(error) => Err(error),
        };
        // Opening it as a project reports what is wrong with a manifest.
        manifest.map_or(true, |it| it.choices().any(|choice| choice.name == word))
    })
}

/// Opens the project for some targets, specs and folders, and applies the command line to them.
pub(crate) fn choose(
    context: &Context,
    words: &[String],
    adjustments: &Adjustments,
) -> Result<(Project, Vec<Choice>)> {
    let words: Vec<_> = words
        .iter()
        .map(|word| (word, names_folder(word)))
        .collect();
    if let [(word, true)] = words[..] {
        let (project, choice) = Project::of_folder(word.as_ref(), &context.store()?, adjustments)?;
        let arches = &project.manifest.targets[&choice.target].arches;
        if !project.is_saved && choice.arches.is_none() {
            context.printer.status(if arches.is_empty() {
                format!("{} uses neither CUDA nor HIP, as it is set up", choice.name)
            } else {
                format!("building for {arches}; --arch names others")
            });
        }
        return Ok((project, vec![choice]));
    }
    let name = |(word, is_folder): (&String, bool)| {
        if is_folder {
            target_of(word.as_ref())
        } else {
            Ok(word.clone())
        }
    };
    let names = words.into_iter().map(name).collect::<Result<Vec<_>>>()?;
    let built_in = || built_in::open(&context.store()?);
    Project::choose(&built_in, &names, adjustments)
}

fn target_of(folder: &Path) -> Result<String> {
    let here = std::env::current_dir().into_diagnostic()?;
    let real = fs_err::canonicalize(folder).into_diagnostic()?;
    let target = Project::around(&here)?.map(|it| it.target_for(&real));
    target.transpose()?.flatten().ok_or_else(|| {
        let help = "name it alone, in a command of its own";
        miette!(
            help = help,
            "{} is no source of this project's targets",
            folder.display()
        )
    })
}
