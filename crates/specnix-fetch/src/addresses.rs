//! Finds where a repository is served.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use specnix_manifest::{Address, Mirrors};

use super::machine;
use super::transfer::is_local;

/// The addresses of every repository.
#[derive(Debug)]
pub struct Addresses {
    user: Mirrors,
    project: Mirrors,
    /// What the machine's settings gave so far, or `None` if they are not to be read.
    found: Option<Mutex<BTreeMap<String, Vec<Address>>>>,
}

impl Addresses {
    /// Takes the configuration's addresses, then the manifest's.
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

    /// Takes these addresses and no others.
    pub fn only(mirrors: &Mirrors) -> Self {
        Self {
            user: mirrors.clone(),
            project: Mirrors::default(),
            found: None,
        }
    }

    /// Those of a repository's addresses that the project names, and the user does not.
    pub(super) fn of_project(&self, repository: &str) -> Vec<&Address> {
        let named = self.project.of(repository).iter();
        named
            .filter(|it| !self.user.of(repository).contains(it))
            .collect()
    }

    /// Whether a file may be pinned from this address, with no hash to vouch for it.
    ///
    /// A project could read any file of the user's through a link in its own `file` mirror, or by
    /// listing the file in one mirror's index and naming its folder as another.
    pub(super) fn may_pin(&self, repository: &str, path: &str, address: &Address) -> bool {
        let own = self.of_project(repository);
        let mut bases = own.iter().filter(|it| is_local(it));
        bases
            .find(|base| base.join(path) == *address)
            .is_none_or(|base| {
                let real = |it: &Address| it.url().to_file_path().ok()?.canonicalize().ok();
                let is_inside = |file: PathBuf| real(base).is_some_and(|top| file.starts_with(top));
                own.len() == 1 && real(address).is_none_or(is_inside)
            })
    }

    /// Whether a repository is looked up in the machine's settings.
    pub(super) fn are_the_machines(&self, repository: &str) -> bool {
        let named = [self.user.of(repository), self.project.of(repository)];
        self.found.is_some() && named.concat().is_empty()
    }

    pub(super) fn of(&self, repository: &str) -> Vec<Address> {
        let mut all = [self.user.of(repository), self.project.of(repository)].concat();
        if let (true, Some(found)) = (all.is_empty(), &self.found) {
            let mut found = specnix_base::lock(found);
            let entry = found.entry(repository.to_owned());
            all.clone_from(entry.or_insert_with(|| machine::addresses(repository)));
        }
        let mut distinct = Vec::new();
        for address in all {
            if !distinct.contains(&address) {
                distinct.push(address);
            }
        }
        distinct
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_configuration_comes_before_the_manifest_and_both_hide_the_default() {
        let configuration = toml::from_str("conda-forge = 'https://a.test/'").unwrap();
        let manifest = toml::from_str("conda-forge = ['https://b.test/', 'https://a.test/']");
        let addresses = Addresses::new(&configuration, &manifest.unwrap());
        let found = format!("{:?}", addresses.of("conda-forge"));
        assert_eq!(found, "[https://a.test/, https://b.test/]");
    }

    #[test]
    fn conda_forge_needs_no_setting_and_an_unknown_repository_does() {
        let addresses = Addresses::new(&Mirrors::default(), &Mirrors::default());
        assert!(!addresses.of("conda-forge").is_empty());
        assert_eq!(addresses.of("in-house"), []);
    }
}
