//! The `[mirrors]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::one_or_many::OneOrMany;
use super::{Address, InvalidAddress};

const VARIABLE_PREFIX: &str = "SPECNIX_MIRROR_";

/// The URLs of each repository, tried in order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Mirrors(BTreeMap<String, OneOrMany<Address>>);

impl Mirrors {
    /// A repository's URLs, which may be none. Its name may be in any letter case, and have
    /// `_` for `-`: an entry that was passed over would send its user to the public URL.
    pub fn of(&self, repository: &str) -> &[Address] {
        let mut entries = self.0.iter();
        let alike = || entries.find(|(name, _)| plain(name) == plain(repository));
        let found = self.0.get_key_value(repository).or_else(alike);
        found.map_or(&[], |(_, list)| &list.0)
    }

    /// Adds a URL after those that the repository has.
    pub fn insert(&mut self, repository: &str, address: Address) {
        let list = self.0.entry(repository.to_owned()).or_default();
        list.0.push(address);
    }

    /// The variable that gives a repository's URLs.
    pub fn variable_for(repository: &str) -> String {
        let name = repository.to_ascii_uppercase().replace('-', "_");
        format!("{VARIABLE_PREFIX}{name}")
    }

    /// Puts the URLs that these variables give first. The error is with the variable's name.
    pub(super) fn add_variables(
        &mut self,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<(), (String, InvalidAddress)> {
        for (name, value) in variables {
            let Some(repository) = name.strip_prefix(VARIABLE_PREFIX).map(plain) else {
                continue;
            };
            let given: Result<Vec<_>, _> = value.split_whitespace().map(str::parse).collect();
            let mut all = given.map_err(|error| (name, error))?;
            all.extend_from_slice(self.of(&repository));
            self.0.retain(|name, _| plain(name) != repository);
            self.0.insert(repository, OneOrMany(all));
        }
        Ok(())
    }
}

fn plain(repository: &str) -> String {
    repository.to_ascii_lowercase().replace('_', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Address {
        text.parse().unwrap()
    }

    #[test]
    fn a_repository_has_one_address_or_a_list() {
        let text = "One = 'https://a.test/x'\ntwo = ['HTTP://b.test', 'file:///srv/c']";
        let mirrors: Mirrors = toml::from_str(text).unwrap();
        assert_eq!(mirrors.of("one"), [address("https://a.test/x")]);
        let two = [address("http://b.test"), address("file:///srv/c")];
        assert_eq!(mirrors.of("two"), two);
        assert_eq!(mirrors.of("three"), []);
    }

    #[test]
    fn a_name_may_have_an_underscore_and_its_exact_spelling_wins() {
        let text = "a_b = 'file:///1'\nc-d = 'file:///2'\nc_d = 'file:///3'";
        let mirrors: Mirrors = toml::from_str(text).unwrap();
        assert_eq!(mirrors.of("a-b"), [address("file:///1")]);
        assert_eq!(mirrors.of("c_d"), [address("file:///3")]);
    }
}
