//! A target's `BuildRequires`, with what `drop-requires` and `add-requires` change.

use specnix_manifest::MANIFEST_FILE;
use specnix_plan::TargetSpec;
use specnix_resolve::{Asked, OLD_GLIBC};
use specnix_spec::Requirement;

/// The spec's own and those that it generated, as the manifest changes them.
pub(super) fn build_requirements(source: &TargetSpec, generated: &[String]) -> Vec<Asked> {
    let at = |place: String| {
        move |text: &String| Asked {
            text: text.clone(),
            place: place.clone(),
        }
    };
    let written = source.spec.build_requires.iter();
    let mut all: Vec<_> = written.map(|it| source.asked(it)).collect();
    let place = format!("{}: %generate_buildrequires", source.shown_path);
    all.extend(generated.iter().map(at(place)));
    // Every root of Fedora's has these two scripts, so no spec asks for them.
    let mut lines = source.spec.scripts.values().flatten();
    let copier = lines.find(|it| it.text.contains("/rpm/redhat/config."));
    all.extend(copier.map(|line| Asked {
        text: "autotools-dev".into(),
        place: format!("{}:{}", source.shown_path, line.number),
    }));
    all.retain(|asked| !is_dropped(source, &asked.text));
    let place = format!("{MANIFEST_FILE}: add-requires of {}", source.name);
    all.extend(source.target.add_requires.iter().map(at(place)));
    let old_glibc = source.target.glibc.map(|_| OLD_GLIBC.to_owned());
    let place = format!("{MANIFEST_FILE}: glibc of {}", source.name);
    all.extend(old_glibc.iter().map(at(place)));
    all
}

/// Whether a target's `drop-requires` names a requirement, or holds its whole text.
pub(super) fn is_dropped(source: &TargetSpec, text: &str) -> bool {
    let mut dropped = source.target.drop_requires.iter();
    dropped.any(|it| it == text || *it == name_to_drop(text))
}

pub(super) fn name_to_drop(text: &str) -> String {
    match Requirement::parse(text) {
        Ok(Requirement::Plain { name, .. }) => name,
        Ok(rich) => rich.only_name().unwrap_or(text).to_owned(),
        Err(_) => text.to_owned(),
    }
}
