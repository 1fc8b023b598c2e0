//! The built-in repositories, with the manifest's additions and changes.

use std::collections::{BTreeMap, BTreeSet};

use specnix_manifest::{Repository, RepositoryKind};

use super::Error;
use super::unresolved::near_matches;

/// Every repository that a project can use.
pub(super) struct Repositories(BTreeMap<String, Repository>);

/// A repository's settings, with the defaults filled in.
#[derive(Clone, Copy)]
pub(super) struct NamedRepository<'a> {
    pub name: &'a str,
    pub settings: &'a Repository,
}

/// The repositories for which an index past its date is taken: their own, or one that they draw on.
pub fn taking_expired_indexes(manifest: &BTreeMap<String, Repository>) -> BTreeSet<String> {
    let all = Repositories::new(manifest);
    let takes_one = |name: &&String| {
        let mut suites = all.suites(name).into_iter().flatten();
        suites.any(|(suite, _)| suite.settings.allow_expired == Some(true))
    };
    all.0.keys().filter(takes_one).cloned().collect()
}

impl Repositories {
    pub(super) fn new(manifest: &BTreeMap<String, Repository>) -> Self {
        let built_in = include_str!("../../../derivations/repositories/repositories.toml");
        let mut all: BTreeMap<String, Repository> =
            toml::from_str(built_in).expect("the built-in repositories are valid");
        for (name, own) in manifest {
            let built_in = all.remove(name).unwrap_or_default();
            all.insert(name.clone(), own.clone().or(built_in));
        }
        Self(all)
    }

    pub(super) fn debian(&self, name: &str) -> Result<NamedRepository<'_>, Error> {
        self.get(name, RepositoryKind::Debian)
    }

    /// The channel that toolkits come from.
    pub(super) fn toolkits(&self) -> Result<NamedRepository<'_>, Error> {
        self.get(super::toolkit::REPOSITORY, RepositoryKind::Conda)
    }

    fn get(&self, name: &str, kind: RepositoryKind) -> Result<NamedRepository<'_>, Error> {
        let Some((name, settings)) = self.0.get_key_value(name) else {
            let known = self.0.keys().map(String::as_str);
            return Err(Error::UnknownRepository {
                name: name.to_owned(),
                near: near_matches(name, &[&name.to_lowercase()], known),
            });
        };
        if settings.kind != Some(kind) {
            return Err(Error::Misconfigured {
                name: name.clone(),
                problem: match kind {
                    RepositoryKind::Debian => "needs `kind = \"debian\"` for this use",
                    RepositoryKind::Conda => "needs `kind = \"conda\"` for this use",
                },
            });
        }
        Ok(NamedRepository { name, settings })
    }

    /// A base and the suites that it draws on, each with its rank: the lower rank wins.
    pub(super) fn suites(&self, base: &str) -> Result<Vec<(NamedRepository<'_>, u8)>, Error> {
        let base = self.debian(base)?;
        let mut suites = vec![(base, 0)];
        for (names, rank) in [(&base.settings.updates, 0), (&base.settings.extras, 1)] {
            for name in names.iter().flatten() {
                suites.push((self.debian(name)?, rank));
            }
        }
        Ok(suites)
    }
}

impl<'a> NamedRepository<'a> {
    pub(super) fn mirror(self) -> &'a str {
        self.settings.mirror.as_deref().unwrap_or(self.name)
    }

    pub(super) fn suite(self) -> &'a str {
        self.settings.suite.as_deref().unwrap_or(self.name)
    }

    pub(super) fn sources_from_extras(self) -> Result<Vec<glob::Pattern>, Error> {
        let globs = self.settings.from_extras.iter().flatten();
        let patterns: Option<_> = globs.map(|it| glob::Pattern::new(it).ok()).collect();
        patterns.ok_or_else(|| Error::Misconfigured {
            name: self.name.to_owned(),
            problem: "has an entry in `from-extras` that is no glob",
        })
    }

    pub(super) fn components(self) -> Vec<&'a str> {
        match &self.settings.components {
            Some(components) => components.iter().map(String::as_str).collect(),
            None => vec!["main"],
        }
    }
}
