//! A spec as it was built, read once more for what only its packages hold.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use rpm::IndexTag as Tag;
use specnix_gpu::ArchList;
use specnix_manifest::{Target, public_urls};
use specnix_plan::{NodeId, SpecBuild, recipe};
use specnix_project::spec_host::{ConfinedHost, read_spec};
use specnix_sandbox::Root;
use specnix_spec::{Package, Packaging, Spec, SpecFile};

use super::generated::FILTERS;
use super::header::Tags;
use crate::{Error, Export, departures};

/// Stands where Fedora's would, since these packages were not built on Fedora. The tilde makes
/// them older than any distribution's build of the same release.
const DIST: &str = "~specnix";
const SCRIPTLET_MACROS: &str = include_str!("../../../../derivations/macros/scriptlets.macros");

/// The tags that a subpackage has from the main package, unless it sets them.
const INHERITED: [(&str, Tag); 6] = [
    ("URL", Tag::RPMTAG_URL),
    ("BugURL", Tag::RPMTAG_BUGURL),
    ("VCS", Tag::RPMTAG_VCS),
    ("Vendor", Tag::RPMTAG_VENDOR),
    ("Packager", Tag::RPMTAG_PACKAGER),
    ("Distribution", Tag::RPMTAG_DISTRIBUTION),
];

pub(super) struct Evaluated<'a> {
    /// The step that builds it, or for a `per-arch` target one for each architecture.
    pub(super) steps: Vec<NodeId>,
    /// What goes with the first of them.
    pub(super) build: &'a SpecBuild,
    /// Its settings, with the architectures of all steps.
    pub(super) target: Target,
    pub(super) spec: Spec,
    pub(super) packaging: Packaging,
    /// The files that it includes.
    pub(super) included: Vec<PathBuf>,
    pub(super) time: u32,
    /// What its packages carry to show their settings.
    pub(super) mark: String,
}

impl<'a> Evaluated<'a> {
    /// The specs that these steps build, in their order.
    pub(super) fn all(export: &Export<'a>, steps: Vec<&NodeId>) -> Result<Vec<Self>> {
        let source = |step: &NodeId| &export.plan.builds[step].unit.source;
        let mut groups = Vec::<Vec<NodeId>>::new();
        for step in steps {
            let is_sibling =
                |it: &NodeId| source(it).target.per_arch && source(it).name == source(step).name;
            match groups.iter_mut().find(|group| is_sibling(&group[0])) {
                Some(group) => group.push(step.clone()),
                None => groups.push(vec![step.clone()]),
            }
        }
        groups.into_iter().map(|it| Self::of(export, it)).collect()
    }

    fn of(export: &Export<'a>, steps: Vec<NodeId>) -> Result<Self> {
        let (engine, plan) = (export.engine, export.plan);
        let build = &plan.builds[&steps[0]];
        let source = &build.unit.source;
        let mut target = source.target.clone();
        if steps.len() > 1 {
            let arches = steps.iter().flat_map(|it| plan.builds[it].arches.to_vec());
            target.arches = ArchList::new(arches)?;
        }
        let mut options = recipe::spec_options(&target)?;
        options.overrides.extend(target.arches.macros());
        let asked = FILTERS.into_iter().chain(["dist"]);
        options.expansions = asked.map(expansion).collect();
        if options.profile == specnix_spec::Profile::Fedora {
            let macros = SpecFile::new("scriptlets.macros", SCRIPTLET_MACROS);
            options.macro_files.push(macros);
        }

        let file = read_spec(Path::new(&source.shown_path)).into_diagnostic()?;
        let root = export.script(&steps[0]).root.as_ref();
        let root = root.expect("a spec is built in a root");
        let shell = || Ok(Root::Layers(engine.executor().layers(&plan.graph, root)?));
        let folders = engine.project.source_dirs(&source.path);
        let mut host = ConfinedHost::new(&shell, &folders, &engine.project.readable);
        let outcome = specnix_spec::evaluate_with_packaging(&file, &options, &mut host);
        host.check_root()?;
        let (evaluated, packaging) = outcome?;
        let spec = evaluated.spec;
        let identity = |it: &Spec| {
            let packages = it.packages.iter();
            let packages = packages.map(|it| (it.name.clone(), it.version.clone()));
            (it.release.clone(), packages.collect::<Vec<_>>())
        };
        if steps.len() == 1 && identity(&spec) != identity(&source.spec) {
            return Err(Error::SpecChanged(source.shown_path.clone()).into());
        }
        let included = spec.included.iter().filter_map(|it| host.find(it));
        Ok(Self {
            included: included.collect(),
            time: export.time_of(&steps[0]),
            mark: export.settings_mark(&steps),
            steps,
            target,
            build,
            spec,
            packaging,
        })
    }

    pub(super) fn shown_path(&self) -> &str {
        &self.build.unit.source.shown_path
    }

    /// The packages that get an RPM, each with its index.
    pub(super) fn packages_with_files(&self) -> impl Iterator<Item = (usize, &Package)> {
        let packages = self.spec.packages.iter().enumerate();
        packages.filter(|(_, it)| it.files.is_some())
    }

    /// The value of `dist` or of one of the [`FILTERS`] after the spec's last line.
    pub(super) fn macro_value(&self, name: &str) -> &str {
        self.spec.expansions[&expansion(name)].trim()
    }

    /// A tag of the package with this index, or else of the main package.
    pub(super) fn inherited(&self, package: usize, tag: &str) -> Option<&str> {
        let packages = &self.packaging.packages;
        packages[package].value(tag).or(packages[0].value(tag))
    }

    /// A package's release as it was built, and with our dist tag or the one that the user defined.
    pub(super) fn releases(&self, package: usize) -> (&str, String) {
        let built = self.inherited(package, "Release").unwrap_or_default();
        let (target, dist) = (&self.target, self.macro_value("dist"));
        let is_chosen = target.define.contains_key("dist") || target.overrides.contains_key("dist");
        let tag = if is_chosen { dist } else { DIST };
        let tagged = match built.rsplit_once(dist) {
            Some((before, after)) => format!("{before}{tag}{after}"),
            None => format!("{built}{tag}"),
        };
        (built, tagged)
    }

    /// `VERSION-RELEASE`
    pub(super) fn version(&self, package: usize) -> String {
        let version = &self.spec.packages[package].version;
        format!("{version}-{}", self.releases(package).1)
    }

    /// The same, after the epoch if there is one.
    pub(super) fn full_version(&self, package: usize) -> String {
        let epoch = self.inherited(package, "Epoch").map(|it| format!("{it}:"));
        epoch.unwrap_or_default() + &self.version(package)
    }

    pub(super) fn file_name(&self, name: &str, package: usize, arch: &str) -> String {
        format!("{name}-{}.{arch}.rpm", self.version(package))
    }

    pub(super) fn source_file_name(&self) -> String {
        let main = &self.packaging.packages[0];
        let is_whole = main.value("NoSource").or(main.value("NoPatch")).is_none();
        let kind = if is_whole { "src" } else { "nosrc" };
        format!("{}-{}.{kind}.rpm", self.spec.name, self.version(0))
    }

    /// What a package's header says of it, apart from its files, dependencies and scriptlets.
    pub(super) fn identity(&self, package: usize) -> Tags {
        let own = &self.spec.packages[package];
        let mut tags = Tags::default();
        tags.text(Tag::RPMTAG_NAME, &own.name);
        tags.text(Tag::RPMTAG_VERSION, &own.version);
        tags.text(Tag::RPMTAG_RELEASE, &self.releases(package).1);
        let epoch = self.inherited(package, "Epoch");
        tags.numbers(Tag::RPMTAG_EPOCH, epoch.and_then(|it| it.parse().ok()));
        tags.text(Tag::RPMTAG_COOKIE, &self.mark);
        tags.text(Tag::RPMTAG_ARCH, &own.arch);
        tags.text(Tag::RPMTAG_LICENSE, &own.license);
        tags.translated(Tag::RPMTAG_SUMMARY, &own.summary);
        let group = self.inherited(package, "Group");
        tags.translated(Tag::RPMTAG_GROUP, group.unwrap_or("Unspecified"));
        for (name, tag) in INHERITED {
            if let Some(value) = self.inherited(package, name) {
                tags.text(tag, &public_urls(value));
            }
        }

        let mut paragraphs = vec![self.packaging.packages[package].description.clone()];
        let arches = if self.steps.len() > 1 {
            &self.target.arches
        } else {
            &self.build.arches
        };
        paragraphs.extend((!arches.is_empty()).then(|| format!("GPU architectures: {arches}")));
        paragraphs.extend(departures(self.build));
        tags.translated(Tag::RPMTAG_DESCRIPTION, &paragraphs.join("\n\n"));

        let entries = || self.packaging.changelog.iter();
        let times = entries().map(|it| it.time.try_into().unwrap_or(u32::MAX));
        tags.numbers(Tag::RPMTAG_CHANGELOGTIME, times);
        tags.texts(Tag::RPMTAG_CHANGELOGNAME, entries().map(|it| &it.author));
        let texts = entries().map(|it| it.text.trim());
        tags.texts(Tag::RPMTAG_CHANGELOGTEXT, texts);
        tags
    }
}

fn expansion(name: &str) -> String {
    format!("%{{?{name}}}")
}
