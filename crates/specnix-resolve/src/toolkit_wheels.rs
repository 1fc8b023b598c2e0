//! A CUDA release's packages: the channel's, and NVIDIA's wheels for those that it lacks.
//!
//! Since CUDA 13 the wheels hold whole toolkits, and come out sooner. They answer to conda's names,
//! so that one map of names serves both.
//! No wheel has the `-static` libraries.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rattler_conda_types::Version;
use regex::Regex;

use super::index::{Candidate, Index, Relation};
use super::pypi::{self, Link, PyPi};
use super::{Error, conda};

const FIRST_MAJOR: u32 = 13;
/// The empty wheel whose extras name the others of its release.
const LISTING: &str = "cuda-toolkit";
/// A channel that lacks this has at most stray parts of a release, which need what is missing.
const COMPILER: &str = "cuda-nvcc-dev_linux-64";
const PLATFORM: &str = "_linux-64";
/// No wheel has the driver's stub. That of an earlier minor release links as well.
const DRIVER_STUB: &str = "cuda-driver-dev";
/// Extras whose names are not conda's.
const RENAMED: [(&str, &str); 3] = [
    ("cuda-cudart-static", "cudart"),
    ("cuda-profiler-api", "profiler"),
    ("cuda-sanitizer-api", "sanitizer"),
];
/// The runtime's headers include CCCL's, which no extra says.
const HEADERS: (&str, &str) = ("nvidia-cuda-runtime", "nvidia-cuda-cccl");

pub(super) struct ToolkitIndex<'a> {
    channel: conda::ChannelIndex,
    pypi: Rc<PyPi<'a>>,
    listing: OnceCell<Vec<Listed>>,
    wheels: RefCell<BTreeMap<String, Option<Candidate>>>,
}

/// One requirement of the listing.
struct Listed {
    project: String,
    version: String,
    extra: String,
}

impl<'a> ToolkitIndex<'a> {
    pub(super) fn new(channel: conda::ChannelIndex, pypi: Rc<PyPi<'a>>) -> Self {
        Self {
            channel,
            pypi,
            listing: OnceCell::new(),
            wheels: RefCell::default(),
        }
    }

    /// The newest file of a project for this platform whose version is `start`, or goes on from it.
    fn newest(&self, project: &str, start: &str) -> Result<Option<Link>, Error> {
        let fits = |link: &Link| {
            let (name, version) = (link.name(), format!("{}.", link.version));
            let runs = name.ends_with("-any.whl") || name.ends_with("_x86_64.whl");
            let is_final = !version.replace("post", "").contains(char::is_alphabetic);
            runs && is_final && !link.is_yanked && version.starts_with(&format!("{start}."))
        };
        let files = self.pypi.files(project)?;
        let files = files.iter().filter(|it| fits(it)).cloned();
        Ok(files.max_by_key(|link| link.version.parse::<Version>().ok()))
    }

    fn listing(&self) -> Result<&[Listed], Error> {
        if let Some(known) = self.listing.get() {
            return Ok(known);
        }
        let mut text = String::new();
        if let Some(link) = self.newest(LISTING, &self.channel.version)? {
            text = self.pypi.wheel(&link)?.metadata.requires.join("\n");
        }
        let line = r#"(?m)^([\w-]+)[^;\n]*[=>]=([0-9.]*[0-9])[^\n]*extra == ['"](\w+)"#;
        let line = Regex::new(line).expect("the pattern is valid");
        let listed = line.captures_iter(&text).map(|found| {
            let [project, version, extra] = found.extract().1.map(str::to_owned);
            Listed {
                project,
                version,
                extra,
            }
        });
        Ok(self.listing.get_or_init(|| listed.collect()))
    }

    /// The wheel that a package of conda, or another wheel, means by this name.
    fn wheel(&self, name: &str) -> Result<Option<Candidate>, Error> {
        let (listing, extra) = (self.listing()?, extra_of(name));
        let is_it = |it: &&Listed| it.is_main() && (it.extra == extra || it.project == name);
        let Some(own) = listing.iter().find(is_it) else {
            return Ok(None);
        };
        if let Some(known) = self.wheels.borrow().get(&own.project) {
            return Ok(known.clone());
        }
        let others = listing
            .iter()
            .filter(|it| it.extra == own.extra && !it.is_main());
        let others = others.map(|it| it.project.as_str());
        let needed = others.chain((own.project == HEADERS.0).then_some(HEADERS.1));
        let relation = |name: &str| Relation {
            name: name.to_owned(),
            constraint: None,
        };
        let mut wheel = None;
        if let Some(link) = self.newest(&own.project, &own.version)? {
            let file = self.pypi.wheel(&link)?;
            wheel = Some(Candidate {
                version: link.version,
                build: None,
                repository: pypi::REPOSITORY.to_owned(),
                path: link.path,
                size: file.size,
                sha256: file.sha256,
                licence: None,
                source_version: None,
                depends: needed.map(|name| vec![relation(name)]).collect(),
                conflicts: Vec::new(),
                constrains: Vec::new(),
                provides: Vec::new(),
            });
        }
        (self.wheels.borrow_mut()).insert(own.project.clone(), wheel.clone());
        Ok(wheel)
    }
}

impl Listed {
    /// Whether its extra is named for it. The others of that extra are what it needs.
    fn is_main(&self) -> bool {
        let is_runtime = self.extra == "cudart" && self.project == HEADERS.0;
        is_runtime || self.project.split('-').any(|word| word == self.extra)
    }
}

impl Index for ToolkitIndex<'_> {
    fn versions(&self, name: &str) -> Result<Vec<Candidate>, Error> {
        let own = self.channel.versions(name)?;
        let numbers = self.channel.version.split_once('.');
        let numbers =
            numbers.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        let Some((major @ FIRST_MAJOR.., minor)): Option<(u32, u32)> = numbers else {
            return Ok(own);
        };
        let has = |name| self.channel.versions(name).map(|it| !it.is_empty());
        // The map of names tries each with the platform first.
        if has(COMPILER)? && (!own.is_empty() || has(name.trim_end_matches(PLATFORM))?) {
            return Ok(own);
        }
        if name.starts_with(DRIVER_STUB) && !self.listing()?.is_empty() {
            for minor in (0..=minor).rev() {
                let earlier = conda::ChannelIndex {
                    version: format!("{major}.{minor}"),
                    ..self.channel.clone()
                };
                if !earlier.versions(COMPILER)?.is_empty() {
                    return earlier.versions(name);
                }
            }
        }
        Ok(self.wheel(name)?.map_or(own, |wheel| vec![wheel]))
    }

    fn allows(&self, constraint: &str, version: &str, build: Option<&str>) -> bool {
        self.channel.allows(constraint, version, build)
    }

    fn names(&self) -> Vec<&str> {
        self.channel.names()
    }
}

/// `nvcc` for `cuda-nvcc-dev_linux-64`, and `cublas` for `libcublas`: a wheel holds all of its parts.
fn extra_of(package: &str) -> &str {
    let name = package.trim_end_matches(PLATFORM);
    if let Some((_, extra)) = RENAMED.iter().find(|it| it.0 == name) {
        return extra;
    }
    let mut stems = ["-dev", "-tools", "-impl"]
        .iter()
        .filter_map(|it| name.strip_suffix(it));
    let stem = stems.next().unwrap_or(name);
    (stem.strip_prefix("cuda-").or(stem.strip_prefix("lib"))).unwrap_or_default()
}
