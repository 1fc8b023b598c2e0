//! One RPM for each package of each spec in a target's result.

use std::path::PathBuf;

use miette::Result;
use rpm::{DependencyFlags as Sense, FileFlags, IndexTag as Tag};
use specnix_plan::NodeId;

use super::dependencies::{Dependencies, Retagged};
use super::distributions::Needs;
use super::evaluated::Evaluated;
use super::files::{self, Entry};
use super::generated::Generator;
use super::header::Tags;
use super::{python, runpath, scriptlets};
use crate::settings::check_replaceable;
use crate::{Error, Export, Exported};

/// A package that is ready to be written.
struct Binary<'a> {
    name: String,
    arch: &'a str,
    /// The package of the spec whose version it has.
    index: usize,
    tags: Tags,
    dependencies: Dependencies<'a>,
    entries: Vec<Entry>,
}

impl Export<'_> {
    /// Writes `NAME-VERSION-RELEASE.ARCH.rpm` for every package, and for the debug info.
    pub fn rpm(&self) -> Result<Exported> {
        let specs = Evaluated::all(self, self.builds_in_result())?;
        for spec in &specs {
            let packages = spec.packaging.packages.iter();
            let mut all = packages.flat_map(|package| &package.scriptlets);
            all.try_for_each(|it| scriptlets::check(spec.shown_path(), it))?;
            // Better to refuse now than after an hour of compiling, or with half of them written.
            for (index, it) in spec.packages_with_files() {
                let name = spec.file_name(&it.name, index, &it.arch);
                check_replaceable(&self.folder.join(name), &spec.mark)?;
            }
        }

        // Payloads that are merged from several builds are checked for clashes on the way.
        let payloads = self.target().payloads.values();
        let steps = specs.iter().flat_map(|spec| &spec.steps);
        let goals: Vec<_> = steps.chain(payloads).cloned().collect();
        let mut built = self.build(&goals)?.into_iter();

        let retagged = Retagged::of(&specs);
        let (mut exported, mut needs) = (Exported::default(), Needs::default());
        for spec in &specs {
            let outputs: Vec<_> = built.by_ref().take(spec.steps.len()).collect();
            for (index, entries) in files_to_install(spec, &outputs)? {
                let binary = Binary::declared(spec, index, entries, &retagged)?;
                let required = binary.dependencies.of_kind("Requires");
                required.for_each(|it| needs.add(it));
                self.write_binary(spec, binary, &mut exported)?;
            }
            if let Some(binary) = Binary::debug_info(spec, &outputs, &retagged)? {
                self.write_binary(spec, binary, &mut exported)?;
            }
        }
        exported.fit = Some(needs.verdict());
        Ok(exported)
    }

    /// The builds that give the result a package, unlike those that it was only built with.
    fn builds_in_result(&self) -> Vec<&NodeId> {
        let mut reached = vec![&self.target().view];
        let mut next = 0;
        while let Some(&id) = reached.get(next) {
            if !self.plan.builds.contains_key(id) {
                reached.extend(self.plan.graph[id].recipe.inputs());
            }
            next += 1;
        }
        let builds = self.plan.builds_of(self.target()).into_iter();
        let builds = builds.map(|(id, _)| id);
        builds.filter(|id| reached.contains(id)).collect()
    }

    fn write_binary(
        &self,
        spec: &Evaluated,
        binary: Binary,
        exported: &mut Exported,
    ) -> Result<(), Error> {
        let Binary {
            name,
            arch,
            index,
            mut tags,
            mut dependencies,
            entries,
        } = binary;
        let version = spec.full_version(index);
        dependencies.provide(&name, &version);
        if arch != "noarch" {
            dependencies.provide(&format!("{name}(x86-64)"), &version);
        }
        let is_config = |it: &Entry| it.flags.contains(FileFlags::CONFIG);
        if entries.iter().any(is_config) {
            for kind in ["Provides", "Requires"] {
                let sense = Sense::CONFIG | Sense::EQUAL;
                dependencies.add(kind, &format!("config({name})"), sense, &version);
            }
        }
        if entries.iter().any(|it| !it.capabilities.is_empty()) {
            dependencies.needs_feature("FileCaps", "4.6.1-1");
        }
        dependencies.needs_feature("PayloadFilesHavePrefix", "4.0-1");
        dependencies.describe(&mut tags);
        tags.text(Tag::RPMTAG_SOURCERPM, &spec.source_file_name());

        let place = self.next_file(exported, &spec.file_name(&name, index, arch), &spec.mark)?;
        tags.write(&entries, spec.time, self.spool()?, &place)
    }
}

/// The files of each of a spec's packages, with its index, made to fit a system that has rpm.
fn files_to_install(
    spec: &Evaluated,
    outputs: &[PathBuf],
) -> Result<Vec<(usize, Vec<Entry>)>, Error> {
    let mut packages = Vec::new();
    for (index, package) in spec.packages_with_files() {
        packages.push((index, files::of_package(outputs, &package.name)?));
    }
    let mut lists: Vec<_> = packages.iter_mut().map(|it| &mut it.1).collect();
    python::relocate(&mut lists)?;
    let paths = lists.iter().flat_map(|it| it.iter());
    let installed = paths.map(|it| PathBuf::from(&it.path)).collect();
    for entry in lists.into_iter().flatten() {
        runpath::remove(entry, &installed)?;
    }
    Ok(packages)
}

impl<'a> Binary<'a> {
    fn declared(
        spec: &'a Evaluated,
        index: usize,
        entries: Vec<Entry>,
        retagged: &'a Retagged,
    ) -> Result<Self, Error> {
        let (package, declared) = (&spec.spec.packages[index], &spec.packaging.packages[index]);
        let mut dependencies = Dependencies::new(retagged);
        for line in &declared.tags {
            dependencies.add_declared(line);
        }
        let generator = Generator::new(spec, declared)?;
        for entry in &entries {
            generator.add(entry, &mut dependencies)?;
        }
        let mut tags = spec.identity(index);
        let prefixes = declared.words("Prefix").chain(declared.words("Prefixes"));
        tags.texts(Tag::RPMTAG_PREFIXES, prefixes);
        scriptlets::describe(&mut tags, &mut dependencies, retagged, &declared.scriptlets);
        Ok(Self {
            name: package.name.clone(),
            arch: &package.arch,
            index,
            tags,
            dependencies,
            entries,
        })
    }

    /// `None` if the build split nothing off, or the spec packages its debug info itself.
    fn debug_info(
        spec: &Evaluated,
        outputs: &[PathBuf],
        retagged: &'a Retagged,
    ) -> Result<Option<Self>, Error> {
        let name = format!("{}-debuginfo", spec.spec.name);
        if spec.spec.packages.iter().any(|it| it.name == name) {
            return Ok(None);
        }
        let entries = files::of_debug_info(outputs, &name)?;
        let mut dependencies = Dependencies::new(retagged);
        for entry in &entries {
            let link = entry.path.strip_prefix("/usr/lib/debug/.build-id/");
            if let Some(id) = link.and_then(|link| link.strip_suffix(".debug")) {
                dependencies.provide("debuginfo(build-id)", &id.replace('/', ""));
            }
        }
        let mut tags = spec.identity(0);
        let summary = format!("Debug info for {}", spec.spec.name);
        tags.text(Tag::RPMTAG_NAME, &name);
        tags.translated(Tag::RPMTAG_GROUP, "Development/Debug");
        tags.translated(Tag::RPMTAG_SUMMARY, &summary);
        tags.translated(Tag::RPMTAG_DESCRIPTION, &summary);
        Ok((!entries.is_empty()).then_some(Self {
            name,
            arch: "x86_64",
            index: 0,
            tags,
            dependencies,
            entries,
        }))
    }
}
