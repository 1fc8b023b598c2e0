//! Finds where a repository is served.
//!
//! The first of these that names it wins: the user's configuration and then the manifest; the
//! machine's package managers; the defaults that were compiled in; pip's and conda's own defaults.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use specnix_manifest::{Address, Mirrors};

use super::endpoint::Endpoint;
use super::{Error, machine};

/// What whoever compiled this has chosen for a machine with no setting: `NAME=URL NAME=URL`.
const DEFAULTS: Option<&str> = option_env!("SPECNIX_DEFAULT_MIRRORS");
const DEBIAN: &str = "debian";
const SECURITY: &str = "debian-security";

/// The URLs of every repository.
#[derive(Debug)]
pub struct Addresses {
    user: Mirrors,
    project: Mirrors,
    /// What has been found so far, or `None` if the machine's settings are not to be read.
    found: Option<Mutex<BTreeMap<String, Vec<Endpoint>>>>,
}

impl Addresses {
    /// Takes the configuration's URLs, then the manifest's.
    ///
    /// Only a repository that neither names is looked up in the machine's settings, so that
    /// whoever chooses a private mirror is never sent to a public one behind their back.
    pub fn new(configuration: &Mirrors, manifest: &Mirrors) -> Self {
        Self {
            user: configuration.clone(),
            project: manifest.clone(),
            found: Some(Mutex::default()),
        }
    }

    /// Takes these URLs and no others.
    pub fn only(mirrors: &Mirrors) -> Self {
        Self {
            user: mirrors.clone(),
            project: Mirrors::default(),
            found: None,
        }
    }

    /// Those of a repository's URLs that the project names, and the user does not.
    pub(super) fn of_project(&self, repository: &str) -> Vec<&Address> {
        let named = self.project.of(repository).iter();
        named
            .filter(|it| !self.user.of(repository).contains(it))
            .collect()
    }

    /// Whether a file may be pinned from this URL, with no hash to vouch for it.
    ///
    /// A project could read any file of the user's through a link in its own `file` mirror, or by
    /// listing the file in one mirror's index and naming its folder as another.
    pub(super) fn may_pin(&self, repository: &str, path: &str, file: &Endpoint) -> bool {
        let own = self.of_project(repository);
        let mut bases = own.iter().map(|it| Endpoint::named(repository, it));
        bases
            .find(|base| base.is_local() && base.join(path) == *file)
            .is_none_or(|base| {
                let real =
                    |it: &Endpoint| it.address.url().to_file_path().ok()?.canonicalize().ok();
                let is_inside = |it: PathBuf| real(&base).is_some_and(|top| it.starts_with(top));
                own.len() == 1 && real(file).is_none_or(is_inside)
            })
    }

    /// Whether a repository is looked up in the machine's settings.
    pub(super) fn are_the_machines(&self, repository: &str) -> bool {
        let named = [self.user.of(repository), self.project.of(repository)];
        self.found.is_some() && named.concat().is_empty()
    }

    /// A repository's endpoints in the order that they are tried: at least one.
    pub(super) fn of(&self, repository: &str) -> Result<Vec<Endpoint>, Error> {
        let all = match &self.found {
            None => named(&self.user, repository),
            Some(found) => {
                let mut found = specnix_base::lock(found);
                if !found.contains_key(repository) {
                    let endpoints = self.find(repository).map_err(|why| Error::Setting {
                        repository: repository.to_owned(),
                        why,
                    })?;
                    found.insert(repository.to_owned(), endpoints);
                }
                found[repository].clone()
            }
        };
        if all.is_empty() {
            // That one's URL gives the other's.
            let repository = if repository == SECURITY {
                DEBIAN
            } else {
                repository
            };
            let repository = repository.to_owned();
            return Err(Error::NoAddress { repository });
        }
        Ok(all)
    }

    fn find(&self, repository: &str) -> Result<Vec<Endpoint>, String> {
        let defaults = defaults(DEFAULTS.unwrap_or_default())?;
        let of_machine = machine::endpoints(repository, named(&defaults, repository));
        let mut all = self.of_user(repository);
        all.extend(named(&self.project, repository));
        if all.is_empty() {
            all = of_machine?;
        } else {
            // A package manager's login and proxy are for its URL, whoever else names it.
            for own in of_machine.unwrap_or_default() {
                let has_no_login = |it: &Endpoint| it.address.url().username().is_empty();
                let same = all
                    .iter_mut()
                    .filter(|it| it.is_same_place(&own) && has_no_login(it));
                same.for_each(|it| it.clone_from(&own));
            }
        }
        if all.is_empty() && repository == SECURITY {
            let mut main = self.of_user(DEBIAN);
            if main.is_empty() {
                main = machine::endpoints(DEBIAN, Vec::new())?;
            }
            if main.is_empty() && defaults.of(SECURITY).is_empty() {
                main = named(&defaults, DEBIAN);
            }
            all = main.into_iter().filter_map(security_beside).collect();
        }
        if all.is_empty() {
            all = named(&defaults, repository);
        }
        let mut distinct = Vec::new();
        for endpoint in all {
            if !distinct.contains(&endpoint) {
                distinct.push(endpoint);
            }
        }
        Ok(distinct)
    }

    fn of_user(&self, repository: &str) -> Vec<Endpoint> {
        let own = named(&self.user, repository).into_iter();
        own.map(|it| it.with_login_from(&machine::NETRC)).collect()
    }
}

fn named(mirrors: &Mirrors, repository: &str) -> Vec<Endpoint> {
    let addresses = mirrors.of(repository).iter();
    addresses
        .map(|it| Endpoint::named(repository, it))
        .collect()
}

fn defaults(text: &str) -> Result<Mirrors, String> {
    let mut mirrors = Mirrors::default();
    for entry in text.split_whitespace() {
        let parsed =
            (entry.split_once('=')).and_then(|(name, url)| Some((name, url.parse().ok()?)));
        let why = "this program was compiled with a SPECNIX_DEFAULT_MIRRORS that is not NAME=URL";
        let (name, address) = parsed.ok_or(why)?;
        mirrors.insert(name, address);
    }
    Ok(mirrors)
}

/// Mirrors keep `debian-security` beside `debian`.
fn security_beside(main: Endpoint) -> Option<Endpoint> {
    let mut url = main.address.url().clone();
    let folder = url.path().trim_end_matches('/');
    let folder = if folder.is_empty() { "/debian" } else { folder };
    url.set_path(&format!("{folder}-security"));
    let address = url.as_str().parse().ok()?;
    Some(Endpoint { address, ..main })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_configuration_comes_before_the_manifest_and_both_hide_the_default() {
        let configuration = toml::from_str("conda-forge = 'https://a.test/'").unwrap();
        let manifest = toml::from_str("conda-forge = ['https://b.test/', 'https://a.test/']");
        let addresses = Addresses::new(&configuration, &manifest.unwrap());
        let found = addresses.of("conda-forge").unwrap().into_iter();
        let found: Vec<_> = found.map(|it| it.address.to_string()).collect();
        assert_eq!(found, ["https://a.test/", "https://b.test/"]);
    }

    #[test]
    fn conda_forge_needs_no_setting_and_an_unknown_repository_does() {
        let addresses = Addresses::new(&Mirrors::default(), &Mirrors::default());
        assert!(addresses.of("conda-forge").is_ok());
        assert!(addresses.of("in-house").is_err());
    }

    #[test]
    fn a_release_may_bring_several_defaults() {
        let mirrors = defaults("debian=https://a.test/d?x=1\n debian=https://b.test").unwrap();
        assert_eq!(mirrors.of("debian").len(), 2);
        assert!(defaults("https://a.test").is_err());
    }
}
