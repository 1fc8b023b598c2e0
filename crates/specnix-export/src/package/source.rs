//! One source RPM for each spec that a target is built from.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use miette::Result;
use rpm::{DependencyFlags as Sense, FileFlags, IndexTag as Tag};
use specnix_spec::Source;

use super::dependencies::{Dependencies, Retagged};
use super::evaluated::Evaluated;
use super::files::{Content, Entry};
use super::header::Tags;
use super::source_spec;
use crate::{Error, Export, Exported};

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
            let mut left_out = Vec::new();
            for (tag, files) in [
                ("NoSource", &spec.spec.sources),
                ("NoPatch", &spec.spec.patches),
            ] {
                left_out.extend(withheld(&spec, tag).iter().map(|it| files[it].file_name()));
            }
            let inputs = self.script(&spec.steps[0]).inputs.iter();
            let (names, nodes): (Vec<_>, Vec<_>) = inputs
                .filter_map(|(path, id)| Some((path.strip_prefix("sources/")?, id.clone())))
                .filter(|(name, _)| !left_out.contains(name))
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
            let own_name = file.file_name().and_then(OsStr::to_str).unwrap_or_default();
            sources.entry(own_name).or_insert_with(|| file.clone());
        }
        let text = fs_err::read(spec.shown_path())?;
        let text = spec.build.unit.source.credentials.remove_from_file(&text);
        let text = source_spec::with_settings(&text, spec);
        let mut own = Entry::new(&format!("{name}.spec"), Content::Bytes(text.into()));
        own.flags = FileFlags::SPECFILE;
        let mut entries = vec![own];
        for (file_name, path) in sources {
            entries.push(Entry::new(file_name, Content::of(name, &path)?));
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));

        for note in source_spec::not_carried(spec) {
            exported.notes.push(format!("{name}: {note}"));
        }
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
    let (sources, patches) = (spec.spec.sources.values(), spec.spec.patches.values());
    tags.texts(Tag::RPMTAG_SOURCE, sources.map(Source::file_name));
    tags.texts(Tag::RPMTAG_PATCH, patches.map(Source::file_name));
    tags.numbers(Tag::RPMTAG_NOSOURCE, withheld(spec, "NoSource"));
    tags.numbers(Tag::RPMTAG_NOPATCH, withheld(spec, "NoPatch"));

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
        let name = "rpmlib(DynamicBuildRequires)";
        dependencies.add("Requires", name, sense, "4.15.0-1");
    }
    for (index, package) in spec.packages_with_files() {
        dependencies.provide(&package.name, &spec.full_version(index));
    }
    dependencies.describe(&mut tags);
    tags
}

/// The numbers after `NoSource` or `NoPatch`: those of files that must not be passed on.
fn withheld(spec: &Evaluated, tag: &str) -> Vec<u32> {
    let words = spec.packaging.packages[0].words(tag);
    words.filter_map(|word| word.parse().ok()).collect()
}
