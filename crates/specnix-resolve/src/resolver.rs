//! Makes a lock, and opens an index only when the last lock leaves something open.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use specnix_fetch::{Download, Fetcher, PackageFormat};
use specnix_manifest::{Manifest, Names, Remote};
use specnix_store::Store;

use super::debian::{Archive, Release};
use super::environment::Root;
use super::lock::{Builtins, Lock, Set};
use super::lock_update::LockUpdate;
use super::prefixes::{Prefix, PrefixIndex, WheelSet};
use super::pypi::{self, PyPi};
use super::repositories::Repositories;
use super::sources::Registries;
use super::toolkit_wheels::ToolkitIndex;
use super::unresolved::near_matches;
use super::{Error, Unresolved, conda, names, toolkit};

/// The requirements of one build root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Want {
    /// The repository that the root comes from.
    pub base: String,
    /// What it must hold, beside what every root does.
    pub requirements: Vec<Asked>,
    /// The simple parts of its rich dependencies, which it may or may not hold.
    pub conditions: BTreeSet<String>,
}

/// A requirement, and where it was asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Asked {
    /// As rpm prints it.
    pub text: String,
    /// For errors, such as `kineto.spec:31`.
    pub place: String,
}

/// Which pins may move.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Update {
    /// Only those that a new requirement forces to.
    #[default]
    None,
    /// All of them. Names are mapped afresh too.
    All,
    /// These, each as `package` or `set/package`, and those that their new versions force to.
    Names(Vec<String>),
}

/// Turns requirements into pins. It reads each index at most once in its life.
pub struct Resolver<'a> {
    pub(super) names: &'a Names,
    pub(super) repositories: Repositories,
    fetcher: &'a Fetcher,
    cache: PathBuf,
    pub(super) pypi: Rc<PyPi<'a>>,
    /// The bases with an index past its date, which was taken because apt here would.
    pub(super) expired: RefCell<BTreeSet<String>>,
    archives: RefCell<BTreeMap<String, Rc<Archive<'a>>>>,
    channel: RefCell<Option<Rc<conda::Channel>>>,
    toolkits: RefCell<BTreeMap<String, Rc<ToolkitIndex<'a>>>>,
}

impl<'a> Resolver<'a> {
    /// Does no work yet. `cache` is a folder to keep indexes in.
    pub fn new(manifest: &'a Manifest, fetcher: &'a Fetcher, cache: impl Into<PathBuf>) -> Self {
        let cache = cache.into();
        Self {
            pypi: PyPi::new(fetcher, &cache).into(),
            names: &manifest.names,
            repositories: Repositories::new(&manifest.repositories),
            fetcher,
            cache,
            expired: RefCell::default(),
            archives: RefCell::default(),
            channel: RefCell::default(),
            toolkits: RefCell::default(),
        }
    }

    /// A lock that answers `wants` and nothing else, as close to `previous` as `update` allows.
    pub fn lock(&self, previous: &Lock, wants: &[Want], update: &Update) -> Result<Lock, Error> {
        let roots = wants.iter().map(Root::of);
        let roots: BTreeSet<_> = roots.chain([Root::tools(), Root::busybox()]).collect();

        let mut lock = previous.clone();
        if lock.other_builtins().is_some() {
            lock.builtins = Builtins::default();
            // Version 1 took the first operand of a `without`, whatever the second said.
            for answers in lock.requirements.values_mut() {
                answers.retain(|text, _| !text.contains(" without "));
            }
        }
        self.forget_outdated(&mut lock);
        let moving = release_pins(&mut lock, update)?;
        let mut lock = LockUpdate::new(self, lock, wants, &roots, moving).run()?;
        for (base, known) in &mut lock.conditions {
            let of_base = || wants.iter().filter(|want| want.base == *base);
            known.retain(|text, _| of_base().any(|want| want.conditions.contains(text)));
        }
        lock.conditions.retain(|_, known| !known.is_empty());
        drop_unused(&mut lock, &roots)?;
        Ok(lock)
    }

    /// Resolves each requirement alone, without locking: the packages that stand for it, once
    /// their dependencies are known to be there.
    pub fn survey(
        &self,
        base: &str,
        requirements: &[String],
    ) -> Result<Vec<Result<Vec<String>, Unresolved>>, Error> {
        let roots = BTreeSet::new();
        LockUpdate::new(self, Lock::default(), &[], &roots, BTreeSet::new())
            .survey(base, requirements)
    }

    /// The files of the newest version of a Debian source package; none if there is no such one.
    pub fn source_files(&self, repository: &str, package: &str) -> Result<Vec<Download>, Error> {
        let repository = self.repositories.debian(repository)?;
        let release = Release::open(repository, self.fetcher, &self.cache)?;
        // Only a base's pins can say that their index was old.
        release.check_date()?;
        release.source_files(package)
    }

    pub(super) fn archive(&self, base: &str) -> Result<Rc<Archive<'a>>, Error> {
        if let Some(known) = self.archives.borrow().get(base) {
            return Ok(Rc::clone(known));
        }
        let mut suites = Vec::new();
        for (suite, rank) in self.repositories.suites(base)? {
            let release = Release::open(suite, self.fetcher, &self.cache)?;
            if let Err(expired) = release.check_date() {
                if !self.fetcher.apt_takes_expired(suite.mirror()) {
                    return Err(expired);
                }
                self.expired.borrow_mut().insert(base.to_owned());
            }
            suites.push((release, rank));
        }
        let repository = self.repositories.debian(base)?;
        let archive = Rc::new(Archive::open(suites, repository.sources_from_extras()?)?);
        let mut known = self.archives.borrow_mut();
        known.insert(base.to_owned(), Rc::clone(&archive));
        Ok(archive)
    }

    /// Pins sources, and keeps what it downloads for that in `store`.
    pub fn registries<'s>(&'s self, store: &'s Store) -> Registries<'s> {
        Registries {
            fetcher: self.fetcher,
            listed: Box::new(|remote| self.listed_files(remote)),
            pypi: &self.pypi,
            store,
        }
    }

    /// The Python package index.
    pub fn pypi(&self) -> &PyPi<'a> {
        &self.pypi
    }

    /// The files among which a source is chosen, if an index lists them with their hashes.
    fn listed_files(&self, remote: &Remote) -> Result<Vec<Download>, Error> {
        match remote {
            Remote::Debian {
                repository,
                package,
                ..
            } => self.source_files(repository, package),
            Remote::Conda { package, .. } => self.channel()?.files(package),
            _ => Ok(Vec::new()),
        }
    }

    fn channel(&self) -> Result<Rc<conda::Channel>, Error> {
        let mut known = self.channel.borrow_mut();
        if let Some(channel) = &*known {
            return Ok(Rc::clone(channel));
        }
        let channel =
            conda::Channel::open(self.repositories.toolkits()?, self.fetcher, &self.cache)?;
        Ok(Rc::clone(known.insert(channel.into())))
    }

    pub(super) fn toolkit(&self, set: &str) -> Result<Rc<ToolkitIndex<'a>>, Error> {
        let channel = self.channel()?;
        let release = conda::ChannelIndex {
            omit: channel.omit.clone(),
            channel,
            version: toolkit::release(set).unwrap_or_default().to_owned(),
        };
        let mut toolkits = self.toolkits.borrow_mut();
        let index = toolkits.entry(set.to_owned());
        Ok(Rc::clone(index.or_insert_with(|| {
            ToolkitIndex::new(release, Rc::clone(&self.pypi)).into()
        })))
    }

    pub(super) fn prefix<'p>(&self, prefix: Prefix<'p>) -> Result<PrefixIndex<'p>, Error> {
        let packages = conda::ChannelIndex {
            channel: self.channel()?,
            version: String::new(),
            omit: prefix.omitted(),
        };
        Ok(PrefixIndex(prefix, packages))
    }

    /// A set with no pins yet, as the manifest describes it now.
    pub(super) fn empty_set(&self, name: &str) -> Result<Set, Error> {
        let (format, repository, indexes) = if WheelSet::is_name(name) {
            (PackageFormat::Wheel, pypi::REPOSITORY, "simple".to_owned())
        } else if toolkit::release(name).is_some() || Prefix::of_set(name).is_some() {
            let mirror = self.repositories.toolkits()?.mirror();
            (PackageFormat::Conda, mirror, conda::SUBDIRS.join(", "))
        } else {
            let suites = self.repositories.suites(name)?;
            let indexes = suites.iter().map(|(suite, rank)| {
                let components = suite.components().join(" ");
                let role = if *rank > 0 { " (extra)" } else { "" };
                format!("{} {components}{role}", suite.suite())
            });
            let from_extras = suites[0].0.settings.from_extras.iter();
            let from_extras = from_extras.map(|it| format!("extras win for {}", it.join(" ")));
            let indexes = indexes.chain(from_extras).collect::<Vec<_>>().join(", ");
            (PackageFormat::Deb, suites[0].0.mirror(), indexes)
        };
        Ok(Set {
            format,
            repository: repository.to_owned(),
            indexes,
            expired: false,
            packages: BTreeMap::new(),
        })
    }

    /// Drops what was resolved under settings that the manifest no longer has.
    fn forget_outdated(&self, lock: &mut Lock) {
        lock.sets.retain(|name, set| {
            // A repository that is gone is an error only if it is still wanted, which shows later.
            let is_same = |now: Set| now.repository == set.repository && now.indexes == set.indexes;
            self.empty_set(name).is_ok_and(is_same)
        });
        let sets = &lock.sets;
        lock.requirements.retain(|base, _| sets.contains_key(base));
        for answers in lock.requirements.values_mut() {
            answers.retain(|text, answer| answer.names == names::entries_for(self.names, text));
        }
        lock.conditions.retain(|base, _| sets.contains_key(base));
        for known in lock.conditions.values_mut() {
            known.retain(|text, it| it.names == names::entries_for(self.names, text));
        }
    }
}

impl Lock {
    /// Whether updating this name would move a package's pin.
    pub fn pins_package(&self, name: &str) -> bool {
        self.pins().keys().any(|pin| is_named(pin, name))
    }
}

fn is_named(&(set, package): &(&str, &str), name: &str) -> bool {
    name == set || name == package || name.split_once('/') == Some((set, package))
}

/// Takes the pins that may move out of the lock, and returns the sets that lost one.
fn release_pins(lock: &mut Lock, update: &Update) -> Result<BTreeSet<String>, Error> {
    let names = match update {
        Update::None => &[][..],
        Update::Names(names) => names,
        Update::All => {
            lock.requirements.clear();
            lock.conditions.clear();
            lock.sets.clear();
            &[][..]
        }
    };
    let pins = lock.pins();
    let mut released = Vec::new();
    for name in names {
        let found: Vec<_> = pins.keys().filter(|pin| is_named(pin, name)).collect();
        if found.is_empty() {
            let known = pins.keys().flat_map(|(set, package)| [*set, *package]);
            let wanted = name.rsplit('/').next().unwrap_or(name).to_lowercase();
            let stem = wanted.trim_end_matches("-devel");
            let near = near_matches(stem, &[&wanted], known.collect::<BTreeSet<_>>());
            let name = name.clone();
            return Err(Error::UnknownPin { name, near });
        }
        for &(set, package) in found {
            released.push((set.to_owned(), package.to_owned()));
        }
    }
    for (set, package) in &released {
        let pins = lock.sets.get_mut(set).expect("it held the pin");
        pins.packages.remove(package);
    }
    Ok(released.into_iter().map(|(set, _)| set).collect())
}

fn drop_unused(lock: &mut Lock, roots: &BTreeSet<Root>) -> Result<(), Error> {
    for (base, answers) in &mut lock.requirements {
        let is_asked = |text: &String| {
            let mut roots = roots.iter();
            roots.any(|root| root.base == *base && root.requirements.contains(text))
        };
        answers.retain(|text, _| is_asked(text));
    }
    lock.requirements.retain(|_, answers| !answers.is_empty());
    // With an alternative gone, a walk may choose differently and leave another pin unused.
    loop {
        let mut used = BTreeMap::<_, BTreeSet<_>>::new();
        for root in roots {
            for (set, asked) in lock.asked(root)? {
                let members = lock.closure(&set, &asked)?;
                used.entry(set).or_default().extend(members);
            }
        }
        let before = lock.pins().len();
        for (name, set) in &mut lock.sets {
            set.keep_only(&used.remove(name).unwrap_or_default());
        }
        lock.sets.retain(|_, set| !set.packages.is_empty());
        if lock.pins().len() == before {
            return Ok(());
        }
    }
}
