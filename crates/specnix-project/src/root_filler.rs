//! Meets a root's requirements: from the project where it can, or else from a repository.

use std::collections::BTreeMap;
use std::rc::Rc;

use miette::{Diagnostic, Result};
use specnix_gpu::ArchList;
use specnix_plan::{TargetSpec, Unit};
use specnix_resolve::{Asked, OLD_GLIBC, Presence};
use specnix_spec::{Package, Requirement};

use super::build_requires::is_dropped;
use super::link::Linker;
use super::provides::{canonical, meets, package_named, version_of};
use super::python_extras;
use super::rich::{Reason, RichDecider};
use super::root_contents::{Need, RootContents};

#[derive(Debug, thiserror::Error, Diagnostic)]
enum Unmet {
    #[error("{}: `{}` is provided by several targets: {}", asked.place, asked.text, offers.join(", "))]
    #[diagnostic(help("under [targets.{target}], add a line such as uses = [\"{}\"]", offers[0]))]
    Ambiguous {
        asked: Asked,
        target: String,
        offers: Vec<String>,
    },
    #[error("{}: `{}` is asked for, but target `{provider}` gives version {version}", asked.place, asked.text)]
    #[diagnostic(help("change the bound, or the version in that target's spec"))]
    WrongVersion {
        asked: Asked,
        provider: String,
        version: String,
    },
    #[error("{}: `{}` cannot hold, since the root has what its `unless` rules out", .0.place, .0.text)]
    #[diagnostic(help("leave it out with `drop-requires`, or what brings that package"))]
    RuledOut(Asked),
}

pub(super) struct RootFiller<'l, 'a, 'e> {
    pub linker: &'l mut Linker<'a, 'e>,
    arches: Option<&'l ArchList>,
    pub contents: RootContents,
}

impl<'l, 'a, 'e> RootFiller<'l, 'a, 'e> {
    pub(super) fn new(linker: &'l mut Linker<'a, 'e>, arches: Option<&'l ArchList>) -> Self {
        Self {
            linker,
            arches,
            contents: RootContents::default(),
        }
    }

    /// Meets one requirement of `consumer`. A compound one waits for [`Self::complete`].
    pub(super) fn add(&mut self, consumer: &Rc<TargetSpec>, asked: Asked) -> Result<()> {
        self.add_from(consumer, None, asked)
    }

    fn add_from(
        &mut self,
        consumer: &Rc<TargetSpec>,
        own: Option<&Rc<Unit>>,
        asked: Asked,
    ) -> Result<()> {
        let is_new = self.contents.seen.insert(asked.text.clone());
        // The resolver reports a requirement that does not parse, along with any other fault.
        let Ok(requirement) = Requirement::parse(&asked.text) else {
            self.contents.require(asked);
            return Ok(());
        };
        let need = Need {
            consumer: Rc::clone(consumer),
            own: own.cloned(),
            asked,
            requirement,
        };
        if let Some((unit, sibling)) = own.zip(need.sibling(&need.requirement)) {
            return self.add_package(unit, sibling);
        }
        let (names, text) = (&self.linker.manifest.names, &need.asked.text);
        let offered = self.offered_name(consumer, &need.requirement);
        if need.requirement.compound().is_some() {
            let is_pinned = self.linker.roots.is_pinned_whole(consumer.base(), text);
            if offered.is_none() && (is_pinned || names.contains_key(text)) {
                self.contents.require(need.asked);
            } else if is_new {
                self.contents.compounds.push(need);
            }
            return Ok(());
        }
        let has_extras = !python_extras::named_in(&need.requirement, names).is_empty();
        if is_new && has_extras && !names.contains_key(text) {
            self.contents
                .require(need.implying(python_extras::SCRIPT_REQUIRES.to_owned()));
            self.contents.with_extras.push(need.clone());
        }
        match offered {
            Some(name) => self.add_offered(need, &name)?,
            None => self.contents.require(need.asked),
        }
        Ok(())
    }

    /// Adds what follows from all that the root of `source` holds, until nothing more does.
    pub(super) fn complete(&mut self, source: &TargetSpec) -> Result<()> {
        let (roots, names) = (self.linker.roots, &self.linker.manifest.names);
        loop {
            let size = self.contents.size();
            for need in self.contents.with_extras.clone() {
                let root = roots.shell(source.base(), &self.contents);
                for text in python_extras::requirements(&need, names, &root)? {
                    if !is_dropped(source, &text) {
                        self.add(&need.consumer, need.implying(text))?;
                    }
                }
            }
            if self.contents.size() > size {
                continue;
            }
            if self.contents.compounds.is_empty() {
                return Ok(());
            }
            let presences = roots.presences(source.base(), &self.contents)?;
            if !self.add_next_part(&presences)? {
                let mut compounds = self.contents.compounds.iter();
                let unmet = compounds.find(|need| {
                    !self.deciding(need, &presences, |it| it.holds(&need.requirement))
                });
                return unmet.map_or(Ok(()), |need| {
                    Err(Unmet::RuledOut(need.asked.clone()).into())
                });
            }
        }
    }

    /// The same for a result, which holds no package of a repository.
    pub(super) fn complete_from_project(&mut self) -> Result<()> {
        while self.add_next_part(&BTreeMap::new())? {}
        Ok(())
    }

    /// Adds one part of a compound requirement, if any calls for a new one.
    fn add_next_part(&mut self, presences: &BTreeMap<String, Presence>) -> Result<bool> {
        let parts = self.contents.compounds.iter().flat_map(|need| {
            let parts = self.deciding(need, presences, |it| {
                it.parts(&need.requirement, Reason::Needed)
            });
            parts
                .into_iter()
                .map(move |(reason, part)| (reason, need, part.to_string()))
        });
        let new = parts.filter(|(_, _, part)| !self.contents.seen.contains(part));
        let Some((_, need, part)) = new.min_by_key(|(reason, ..)| *reason) else {
            return Ok(false);
        };
        let need = need.clone();
        self.add_from(&need.consumer, need.own.as_ref(), need.implying(part))?;
        Ok(true)
    }

    fn deciding<T>(
        &self,
        need: &Need,
        presences: &BTreeMap<String, Presence>,
        work: impl FnOnce(&RichDecider) -> T,
    ) -> T {
        let presence = |part: &Requirement| {
            let text = part.to_string();
            if self.contents.seen.contains(&text) || self.contents.has_provider_of(part) {
                return Presence::Installed;
            }
            presences.get(&text).copied().unwrap_or(Presence::Available)
        };
        work(&RichDecider {
            presence: &presence,
            is_offered: &|part| {
                need.sibling(part).is_some() || self.offered_name(&need.consumer, part).is_some()
            },
        })
    }

    /// The first name of a requirement that the project provides.
    fn offered_name(&self, consumer: &TargetSpec, requirement: &Requirement) -> Option<String> {
        let mut names = requirement.names().into_iter().map(|it| canonical(it.0));
        names.find(|name| !self.linker.offers_to(consumer, name).is_empty())
    }

    fn add_offered(&mut self, need: Need, name: &str) -> Result<()> {
        let Need {
            consumer,
            asked,
            requirement,
            ..
        } = need;
        let offers = self.linker.offers_to(&consumer, name);
        let [provider] = &offers[..] else {
            let target = consumer.name.clone();
            return Err(Unmet::Ambiguous {
                asked,
                target,
                offers,
            }
            .into());
        };
        let unit = self.linker.unit(provider, self.arches)?;
        let spec = &unit.source.spec;
        let mut packages = spec.packages.iter();
        if let Some(package) = packages.find(|it| meets(&spec.name, it, &requirement)) {
            return self.add_package(&unit, package);
        }
        if let Some(package) = requirement.only_name().and(package_named(spec, name)) {
            return Err(Unmet::WrongVersion {
                asked,
                provider: provider.clone(),
                version: version_of(package, name).unwrap_or_default(),
            }
            .into());
        }
        self.contents.require(asked);
        Ok(())
    }

    /// Adds a package of the project, with all that it needs to be used.
    fn add_package(&mut self, unit: &Rc<Unit>, package: &Package) -> Result<()> {
        if !self.contents.provide(unit, &package.name) {
            return Ok(());
        }
        // rpm would add the libraries that its files link. They are among what it was built with.
        for (provider, name) in &unit.providers {
            self.contents.provide(provider, name);
        }
        for asked in unit.requirements.iter().filter(|it| it.text != OLD_GLIBC) {
            self.contents.require(asked.clone());
        }
        self.add_requires(unit, package)
    }

    pub(super) fn add_requires(&mut self, unit: &Rc<Unit>, package: &Package) -> Result<()> {
        for dependency in &package.requires {
            self.add_from(&unit.source, Some(unit), unit.source.asked(dependency))?;
        }
        Ok(())
    }
}
