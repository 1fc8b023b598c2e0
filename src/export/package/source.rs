//! One source RPM for each spec that a target is built from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::Result;
use rpm::{DependencyFlags as Sense, FileFlags, IndexTag as Tag};

use super::dependencies::{Dependencies, Retagged};
use super::evaluated::Evaluated;
use super::files::{Content, Entry};
use super::header::Tags;
use super::source_spec;
use crate::export::{Error, Export, Exported};
use specnix_spec::Source;

/// The lists that build services read to choose their machines.
const RESTRICTIONS: [(&str, Tag); 5] = [
    ("BuildArch", Tag::RPMTAG_BUILDARCHS),
    ("ExclusiveArch", Tag::RPMTAG_EXCLUSIVEARCH),
    ("ExcludeArch", Tag::RPMTAG_EXCLUDEARCH),
    ("ExclusiveOS", Tag::RPMTAG_EXCLUSIVEOS),
    ("ExcludeOS", Tag::RPMTAG_EXCLUDEOS),
];

impl Export<'_> {
    /// Writes `NAME-VERSION-RELEASE.src.rpm` for each spec, in an order to build them in.
    pub fn srpm(&self) -> Result<Exported> {
        let mut exported = Exported::default();
        let steps = self.plan.builds_of(self.target()).into_iter();
        for spec in Evaluated::all(self, steps.map(|(id, _)| id).collect())? {
            let withheld: Vec<_> = kinds(&spec)
                .iter()
                .flat_map(Kind::withheld)
                .map(|it| it.1)
                .collect();
            let inputs = self.script(&spec.steps[0]).inputs.iter();
            let (names, nodes): (Vec<_>, Vec<_>) = inputs
                .filter_map(|(path, id)| Some((path.strip_prefix("sources/")?, id.clone())))
                .filter(|(name, _)| !withheld.contains(name))
                .unzip();
            let sources = names.into_iter().zip(self.build(&nodes)?).collect();
            self.write_source(&spec, sources, &mut exported)?;
        }
        Ok(exported)
    }

    fn write_source<'a>(
        &self,
        spec: &'a Evaluated,
        mut sources: BTreeMap<&'a str, PathBuf>,
        exported: &mut Exported,
    ) -> Result<(), Error> {
        let name = &spec.spec.name;
        for file in &spec.included {
            let own_name = file.file_name().and_then(|it| it.to_str());
            sources
                .entry(own_name.unwrap_or_default())
                .or_insert_with(|| file.clone());
        }
        let text = fs_err::read(Path::new(spec.shown_path()))?;
        let text = spec.build.unit.source.credentials.remove_from_file(&text);
        let text = source_spec::with_settings(&text, spec);
        let mut own = Entry::new(&format!("{name}.spec"), Content::Bytes(text));
        own.flags = FileFlags::SPECFILE;
        let mut entries = vec![own];
        for (file_name, path) in sources {
            entries.push(Entry::new(file_name, Content::of(name, &path)?));
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));

        let notes = source_spec::not_carried(spec).into_iter();
        exported
            .notes
            .extend(notes.map(|note| format!("{name}: {note}")));
        let place = self.next_file(exported, &spec.source_file_name(), &spec.mark)?;
        describe(spec).write(&entries, spec.time, self.spool()?, &place)
    }
}

fn describe(spec: &Evaluated) -> Tags {
    let main = &spec.packaging.packages[0];
    let mut tags = spec.identity(0);
    tags.numbers(Tag::RPMTAG_SOURCEPACKAGE, [1]);
    if let Some(licence) = main.value("SourceLicense") {
        tags.text(Tag::RPMTAG_LICENSE, licence);
    }
    for (name, tag) in RESTRICTIONS {
        tags.texts(tag, main.words(name));
    }
    for kind in kinds(spec) {
        tags.texts(kind.names, kind.files.values().map(Source::file_name));
        tags.numbers(kind.numbers_withheld, kind.withheld().map(|it| it.0));
    }

    // Whoever builds it puts a dist tag of their own on the packages that it needs.
    let untouched = Retagged::default();
    let mut dependencies = Dependencies::new(&untouched);
    for line in spec.packaging.packages.iter().flat_map(|it| &it.tags) {
        match line.name {
            "BuildRequires" | "BuildPreReq" => dependencies.add_line("Requires", line),
            "BuildConflicts" => dependencies.add_line("Conflicts", line),
            _ => {}
        }
    }
    if spec.build.unit.source.generates_requirements() {
        let sense = Sense::RPMLIB | Sense::EQUAL | Sense::MISSINGOK;
        dependencies.add(
            "Requires",
            "rpmlib(DynamicBuildRequires)",
            sense,
            "4.15.0-1",
        );
    }
    let packages = spec.spec.packages.iter().enumerate();
    for (index, package) in packages.filter(|(_, it)| it.files.is_some()) {
        dependencies.add(
            "Provides",
            &package.name,
            Sense::EQUAL,
            &spec.full_version(index),
        );
    }
    dependencies.describe(&mut tags);
    tags
}

/// A spec's sources, or its patches.
struct Kind<'a> {
    files: &'a BTreeMap<u32, Source>,
    /// The words of `NoSource` or `NoPatch`: the numbers of files that must not be passed on.
    excepted: Vec<&'a str>,
    names: Tag,
    numbers_withheld: Tag,
}

fn kinds<'a>(spec: &'a Evaluated) -> [Kind<'a>; 2] {
    let main = &spec.packaging.packages[0];
    [
        Kind {
            files: &spec.spec.sources,
            excepted: main.words("NoSource").collect(),
            names: Tag::RPMTAG_SOURCE,
            numbers_withheld: Tag::RPMTAG_NOSOURCE,
        },
        Kind {
            files: &spec.spec.patches,
            excepted: main.words("NoPatch").collect(),
            names: Tag::RPMTAG_PATCH,
            numbers_withheld: Tag::RPMTAG_NOPATCH,
        },
    ]
}

impl<'a> Kind<'a> {
    /// Their numbers and names.
    fn withheld(&self) -> impl Iterator<Item = (u32, &'a str)> {
        let files = self.files;
        let numbers = self.excepted.iter().filter_map(|word| word.parse().ok());
        numbers.map(move |number| (number, files[&number].file_name()))
    }
}
