//! A target's packages and links, computed from the lock alone.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::LazyLock;

use specnix_fetch::{Download, Origin, PYTHON_PREFIX, PackageFormat};
use specnix_spec::Requirement;

use super::closure::{Edges, Stop, closure};
use super::debian::upstream_version;
use super::lock::{Answer, Lock};
use super::names::Provider;
use super::prefixes::{Prefix, WheelSet};
use super::{DEFAULT_BASE, Want, toolkit};

/// Stands for the packages that the base marks Essential.
pub(super) const ESSENTIAL: &str = "specnix(essential)";
/// Stands for the tools that rpm builders take for granted.
const BUILDER: &str = "specnix(builder)";
/// Stands for the tools that unpack sources and packages.
const TOOLS: &str = "specnix(tools)";
/// Stands for the static shell that Nix starts from.
const BUSYBOX: &str = "specnix(busybox)";
/// Nix can unpack an archive only if it has one top-level entry. bookworm's busybox has two.
const BUSYBOX_BASE: &str = "trixie";

/// For each link, the packages that could supply it, best first, each with the link's target.
static LINKS: LazyLock<BTreeMap<String, Vec<(String, String)>>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/repositories/links.toml"))
        .expect("the built-in links are valid")
});

/// What a build root is made of.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Environment {
    /// The base's packages, sorted by name.
    pub packages: Vec<Package>,
    /// The CUDA toolkits.
    pub toolkits: Vec<Toolkit>,
    /// The `CPython` that was asked for by its release.
    pub python: Option<Toolkit>,
    /// The wheels for that, or without it those that stand in for what the base lacks.
    pub wheels: Vec<Package>,
    /// The compiler for an old C library.
    pub old_glibc: Option<Toolkit>,
    /// Symbolic links, by their path from the root. They stand in for maintainer scripts.
    pub links: BTreeMap<String, String>,
    /// The other bases whose lists of files have named some of its packages.
    pub listed_by: BTreeSet<String>,
}

/// A pinned binary package.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    /// Its name in its repository.
    pub name: String,
    /// Its version, as its repository spells it.
    pub version: String,
    /// How to unpack it.
    pub format: PackageFormat,
    /// Its file.
    pub download: Download,
    /// Its licence, where the index states one.
    pub licence: Option<String>,
    /// The version of the source package that it was built from.
    pub source_version: String,
}

/// Packages that are merged below one prefix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Toolkit {
    /// Such as `cuda-12.6`.
    pub name: String,
    /// Such as `12.6`.
    pub version: String,
    /// Such as `usr/local/cuda-12.6`.
    pub prefix: String,
    /// Sorted by name.
    pub packages: Vec<Package>,
}

/// How a root stands to a simple requirement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// No repository could meet it.
    Unavailable,
    /// A package could be added for it.
    Available,
    /// A package of the root meets it.
    Installed,
}

/// The lock cannot give an environment.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum NotLocked {
    #[error("the lock has no answer on {base} for: {}", requirements.join(", "))]
    #[diagnostic(help("run `specnix lock`"))]
    Requirements {
        base: String,
        requirements: Vec<String>,
    },
    #[error("the lock has no pin for `{name}` in {set}")]
    #[diagnostic(help("run `specnix lock`"))]
    Package { set: String, name: String },
    #[error("the pins of `{first}` and `{second}` in {set} cannot be in one root")]
    #[diagnostic(help("run `specnix lock`"))]
    Conflict {
        set: String,
        first: String,
        second: String,
    },
    #[error("{0} and {1} are asked for in one root, which holds one Python")]
    #[diagnostic(help("make a target for each"))]
    TwoPythons(String, String),
}

/// The requirements of one root, with the implied ones spelled out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Root {
    pub base: String,
    pub requirements: BTreeSet<String>,
}

impl Root {
    pub(super) fn build<'a>(base: &str, asked: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(base, asked.into_iter().chain([ESSENTIAL, BUILDER]))
    }

    pub(super) fn of(want: &Want) -> Self {
        let texts = want.requirements.iter().map(|it| it.text.as_str());
        Self::build(&want.base, texts)
    }

    pub(super) fn tools() -> Self {
        Self::new(DEFAULT_BASE, [ESSENTIAL, TOOLS])
    }

    pub(super) fn busybox() -> Self {
        Self::new(BUSYBOX_BASE, [BUSYBOX])
    }

    fn new<'a>(base: &str, requirements: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            base: base.to_owned(),
            requirements: requirements.into_iter().map(str::to_owned).collect(),
        }
    }
}

impl Lock {
    /// The root for these requirements, with the base's Essential set and default build tools.
    pub fn environment(
        &self,
        base: &str,
        requirements: &[String],
    ) -> Result<Environment, NotLocked> {
        self.environment_of(&Root::build(base, requirements.iter().map(String::as_str)))
    }

    /// How a root stands to each of its conditions.
    pub fn presences(&self, want: &Want) -> Result<BTreeMap<String, Presence>, NotLocked> {
        let mut members = Vec::new();
        for (set, asked) in self.asked(&Root::of(want))? {
            let names = self.closure(&set, &asked)?;
            members.extend(names.into_iter().map(|name| (set.clone(), name)));
        }
        let presence = |text: &String| {
            let condition = self.conditions.get(&want.base)?.get(text)?;
            let requirement = Requirement::parse(text).ok()?;
            let meets = |(set, name): &(String, String)| {
                let pin = &self.sets[set].packages[name];
                let package = Provider {
                    set,
                    name,
                    version: &pin.version,
                    provides: &pin.provides,
                };
                condition.is_met_by(&requirement, &package)
            };
            Some(match (members.iter().any(meets), condition.available) {
                (true, _) => Presence::Installed,
                (false, true) => Presence::Available,
                (false, false) => Presence::Unavailable,
            })
        };
        let entry = |text: &String| {
            let found = presence(text).ok_or_else(|| NotLocked::Requirements {
                base: want.base.clone(),
                requirements: vec![text.clone()],
            });
            Ok((text.clone(), found?))
        };
        want.conditions.iter().map(entry).collect()
    }

    /// Whether it holds packages for this very text.
    pub fn answers_whole(&self, base: &str, text: &str) -> bool {
        let answers = self.requirements.get(base);
        answers.is_some_and(|it| it.contains_key(text))
    }

    /// The small root that unpacks sources.
    pub fn tools_environment(&self) -> Result<Environment, NotLocked> {
        self.environment_of(&Root::tools())
    }

    /// The package of the static shell that Nix starts from.
    pub fn busybox(&self) -> Result<Download, NotLocked> {
        let name = "busybox-static";
        let packages = self.environment_of(&Root::busybox())?.packages;
        let found = packages.into_iter().find(|package| package.name == name);
        found.map(|it| it.download).ok_or(NotLocked::Package {
            set: BUSYBOX_BASE.to_owned(),
            name: name.to_owned(),
        })
    }

    fn answers(&self, root: &Root) -> Result<Vec<&Answer>, NotLocked> {
        let known = self.requirements.get(&root.base);
        let answer = |text: &String| known.and_then(|known| known.get(text));
        let answers: Option<_> = root.requirements.iter().map(answer).collect();
        answers.ok_or_else(|| {
            let missing = root.requirements.iter().filter(|it| answer(it).is_none());
            NotLocked::Requirements {
                base: root.base.clone(),
                requirements: missing.cloned().collect(),
            }
        })
    }

    /// The packages that a root asks for by name, by set.
    pub(super) fn asked(
        &self,
        root: &Root,
    ) -> Result<BTreeMap<String, BTreeSet<String>>, NotLocked> {
        let answers = self.answers(root)?;
        let references = answers.iter().flat_map(|answer| &answer.packages);
        let mut sets = toolkit::by_set(&root.base, references);
        sets.extend(WheelSet::of(root).map(|it| (it.name.clone(), it.projects())));
        Ok(sets)
    }

    /// Some packages of a set, and all that they need.
    pub(super) fn closure(
        &self,
        set: &str,
        asked: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, NotLocked> {
        let mut edges = |name: &str| {
            let pin = self.sets.get(set).and_then(|set| set.packages.get(name));
            let pin = pin.ok_or_else(|| name.to_owned())?;
            let alternatives = |need: &String| need.split('|').map(str::to_owned).collect();
            Ok(Rc::new(Edges {
                needs: pin.needs.iter().map(alternatives).collect(),
                conflicts: pin.conflicts.clone(),
            }))
        };
        closure(asked, &mut edges).map_err(|stop| {
            let set = set.to_owned();
            match stop {
                Stop::Lookup(name) => NotLocked::Package { set, name },
                Stop::Conflict(first, second) => NotLocked::Conflict { set, first, second },
            }
        })
    }

    fn environment_of(&self, root: &Root) -> Result<Environment, NotLocked> {
        let mut environment = Environment::default();
        for (name, asked) in self.asked(root)? {
            let members = self.closure(&name, &asked)?;
            let packages = members.into_iter().map(|it| self.package(&name, it));
            // One wheel answers to several names.
            let packages: BTreeMap<_, _> = packages.map(|it| (it.name.clone(), it)).collect();
            let packages: Vec<_> = packages.into_values().collect();
            let below = |prefix: &str, packages| Toolkit {
                name: name.clone(),
                version: name.rsplit('-').next().unwrap_or_default().to_owned(),
                prefix: prefix.to_owned(),
                packages,
            };
            match Prefix::of_set(&name) {
                Some(Prefix::Python(_)) => {
                    if let Some(first) = environment.python.replace(below(PYTHON_PREFIX, packages))
                    {
                        return Err(NotLocked::TwoPythons(first.name, name));
                    }
                }
                Some(Prefix::OldGlibc) => {
                    environment.old_glibc = Some(below("usr/lib/old-glibc", packages));
                }
                None if WheelSet::is_name(&name) => environment.wheels.extend(packages),
                None if name == root.base => environment.packages = packages,
                None => (environment.toolkits).push(below(&format!("usr/local/{name}"), packages)),
            }
        }
        environment.links = environment.alternatives();
        // `x < 12` sorts after `x`, so the requirement that says more has the last word.
        for answer in self.answers(root)? {
            environment.links.extend(answer.links.clone());
            environment.listed_by.extend(answer.listed_by.clone());
        }
        Ok(environment)
    }

    /// Every pinned package, with the name of the base or toolkit that pins it.
    pub fn packages(&self) -> impl Iterator<Item = (&str, Package)> {
        self.sets.iter().flat_map(move |(set, pins)| {
            let names = pins.packages.keys();
            names.map(move |name| (set.as_str(), self.package(set, name.clone())))
        })
    }

    fn package(&self, set: &str, name: String) -> Package {
        let set = &self.sets[set];
        let pin = &set.packages[&name];
        Package {
            version: pin.version.clone(),
            format: set.format,
            download: set.download(pin),
            licence: pin.licence.clone(),
            source_version: (pin.source_version.clone())
                .unwrap_or_else(|| super::debian::without_rebuild(&pin.version).to_owned()),
            name: (wheels_project(&pin.path).filter(|_| set.format == PackageFormat::Conda))
                .map_or(name, |it| it.replace('_', "-")),
        }
    }
}

impl Package {
    /// Whether it is a wheel that stands in for a toolkit's conda packages.
    pub fn is_wheel(&self) -> bool {
        self.format == PackageFormat::Conda
            && matches!(&self.download.origin, Origin::Repository { path, .. } if wheels_project(path).is_some())
    }
}

fn wheels_project(path: &str) -> Option<&str> {
    path.strip_suffix(".whl")?
        .rsplit('/')
        .next()?
        .split('-')
        .next()
}

impl Environment {
    /// The upstream version of one of the base's packages: `12.2.0` for `4:12.2.0-3`.
    pub fn version_of(&self, name: &str) -> Option<&str> {
        let package = self.packages.iter().find(|package| package.name == name)?;
        Some(upstream_version(&package.version))
    }

    /// The wheels that stand in for Python projects which the base lacks.
    pub fn stand_in_wheels(&self) -> &[Package] {
        if self.python.is_some() {
            &[]
        } else {
            &self.wheels
        }
    }

    /// The version of the C library that its compiler builds for.
    pub fn libc_version(&self) -> Option<&str> {
        let old = self.old_glibc.as_ref().map(|it| it.version.as_str());
        old.or_else(|| self.version_of("libc6"))
    }

    /// The version of the compiler that nvcc is given: `cuda-g++` if asked for, else `gcc`.
    pub fn cuda_host_compiler_version(&self) -> Option<&str> {
        let mut old = self.old_glibc.iter().flat_map(|it| &it.packages);
        if let Some(compiler) = old.find(|it| it.name.starts_with("gxx_")) {
            return Some(&compiler.version);
        }
        let asked = self.links.get("usr/bin/cuda-g++");
        self.version_of(asked.map_or("gcc", String::as_str))
    }

    pub(super) fn alternatives(&self) -> BTreeMap<String, String> {
        let spelled = |text: &str, package: &str| {
            let mut numbers = self.version_of(package)?.split('.');
            let text = text.replace("{major}", numbers.next()?);
            Some(text.replace("{minor}", numbers.next().unwrap_or("0")))
        };
        let link = |(path, offers): (&String, &Vec<(String, String)>)| {
            let mut offers = offers.iter();
            let target = offers.find_map(|(package, target)| spelled(target, package))?;
            match path.strip_suffix("{python}") {
                Some(stem) => Some((
                    stem.to_owned() + &spelled("{major}.{minor}", "python3")?,
                    target,
                )),
                None => Some((path.clone(), target)),
            }
        };
        LINKS.iter().filter_map(link).collect()
    }
}
