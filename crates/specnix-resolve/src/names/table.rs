//! The built-in name map, and the rules that are only a matter of spelling.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use specnix_base::name_pattern::NamePattern;

/// What `derivations/repositories/` says about names. Its files explain each part.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Table {
    #[serde(skip)]
    pub names: BTreeMap<String, String>,
    links: BTreeMap<String, BTreeMap<String, String>>,
    pub unrelated: Vec<String>,
    pub python_programs: BTreeMap<String, String>,
    patterns: Vec<(NamePattern, String)>,
    companions: Vec<(NamePattern, String)>,
    other_version: NamePattern,
    nvidia_name: NamePattern,
    nvidia: BTreeMap<String, String>,
}

pub(super) static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let rules = include_str!("../../../../derivations/repositories/rules.toml");
    let names = include_str!("../../../../derivations/repositories/names.toml");
    Table {
        names: toml::from_str(names).expect("the built-in names are valid"),
        ..toml::from_str(rules).expect("the built-in rules are valid")
    }
});

impl Table {
    /// What each pattern that matches a name makes of it, in order.
    pub(super) fn respellings(&self, name: &str) -> impl Iterator<Item = String> {
        self.patterns.iter().filter_map(move |(pattern, to)| {
            let mut terms = String::new();
            pattern.regex().captures(name)?.expand(to, &mut terms);
            Some(debian_spelling(&terms))
        })
    }

    /// The packages that come along with a name.
    pub(super) fn companions(&self, name: &str) -> impl Iterator<Item = &str> {
        let matching = self.companions.iter();
        let matching = matching.filter(move |(pattern, _)| pattern.regex().is_match(name));
        matching.map(|(_, terms)| terms.as_str())
    }

    /// The links that a name adds to the root, each by its path and its target.
    pub(super) fn links(&self, name: &str) -> impl Iterator<Item = (&String, &String)> {
        let tables = self.links.iter();
        let own = tables.filter(move |(names, _)| names.split(' ').any(|it| it == name));
        own.flat_map(|(_, links)| links)
    }

    /// Whether a name's version is known not to be that of its package.
    pub(super) fn has_other_version(&self, name: &str) -> bool {
        self.other_version.regex().is_match(name)
    }

    /// The terms of a name that is built in, or is one of NVIDIA's.
    pub(super) fn terms(&self, name: &str) -> Option<String> {
        self.names.get(name).cloned().or_else(|| self.nvidia(name))
    }

    /// The packages for one of NVIDIA's names, such as `libcublas-devel-12-6` or `cuda-nvcc`.
    fn nvidia(&self, name: &str) -> Option<String> {
        let parts = self.nvidia_name.regex().captures(name)?;
        let stem = &parts["stem"];
        let toolkit = match parts.name("major").zip(parts.name("minor")) {
            Some((major, minor)) => format!("cuda-{}.{}/", major.as_str(), minor.as_str()),
            None => "cuda/".to_owned(),
        };
        let terms = self.nvidia.get(stem).cloned().unwrap_or_else(|| {
            // Where there is a `_linux-64` package, the plain one holds only links to its files.
            let conda = stem.replace("-devel", "-dev");
            format!("cuda/{conda}_linux-64|cuda/{conda}")
        });
        Some(terms.replace("cuda/", &toolkit))
    }
}

/// Debian's names have no capitals, underscores or colons.
pub(super) fn debian_spelling(name: &str) -> String {
    name.to_lowercase().replace("::", "-").replace('_', "-")
}
