//! Which distributions can install a set of packages, judged by their C and C++ libraries and Python.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::dependencies::Dependency;
use super::pattern;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!("../../../../derivations/export/distributions.toml");
    toml::from_str(text).expect("the table is valid")
});
static SYMBOLS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\((GLIBC|GLIBCXX|CXXABI)_([\d.]+)\)\(64bit\)$"));

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    debian_symbol_versions: Vec<String>,
    debian_sonames: Vec<String>,
    distributions: Vec<Distribution>,
}

#[derive(Deserialize)]
struct Distribution {
    name: String,
    newest: BTreeMap<String, String>,
    pythons: BTreeSet<String>,
}

/// What some packages ask of a system.
#[derive(Default)]
pub(super) struct Needs {
    /// The newest version of each series of symbols.
    symbols: BTreeMap<String, String>,
    pythons: BTreeSet<String>,
    debian_sonames: BTreeSet<String>,
}

pub(super) fn only_debian_has(symbol_version: &str) -> bool {
    let mut starts = TABLE.debian_symbol_versions.iter();
    starts.any(|it| symbol_version.starts_with(it))
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').flat_map(str::parse).collect()
}

impl Needs {
    pub(super) fn add(&mut self, required: &Dependency) {
        let name = &required.name;
        let soname = name.split('(').next().unwrap_or_default().to_owned();
        // The mark of packed relocations, which came with that release.
        let name = name.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36");
        if let Some((_, [series, version])) = SYMBOLS.captures(&name).map(|it| it.extract()) {
            let newest = self.symbols.entry(series.to_owned()).or_default();
            if numbers(version) > numbers(newest) {
                version.clone_into(newest);
            }
        } else if name == "python(abi)" {
            self.pythons.insert(required.version.clone());
        } else if TABLE.debian_sonames.contains(&soname) {
            self.debian_sonames.insert(soname);
        }
    }

    /// One line that names the distributions that fit, and what each other one lacks.
    pub(super) fn verdict(&self) -> String {
        let (mut fitting, mut others) = (Vec::new(), Vec::<(String, Vec<&str>)>::new());
        for distribution in &TABLE.distributions {
            let name = distribution.name.as_str();
            match self.first_lack(distribution) {
                None => fitting.push(name),
                Some(lack) => match others.iter_mut().find(|it| it.0 == lack) {
                    Some((_, names)) => names.push(name),
                    None => others.push((lack, vec![name])),
                },
            }
        }
        if fitting.is_empty() {
            fitting.push("no distribution that specnix knows");
        }
        let others = others.iter();
        let others = others.map(|(lack, names)| format!("; not {} (no {lack})", names.join(", ")));
        let (fitting, others) = (fitting.join(", "), others.collect::<String>());
        format!("these packages fit {fitting}{others}")
    }

    fn first_lack(&self, distribution: &Distribution) -> Option<String> {
        let symbols = ["GLIBC", "GLIBCXX", "CXXABI"]
            .into_iter()
            .find_map(|series| {
                let needed = self.symbols.get(series)?;
                let is_newer = numbers(needed) > numbers(&distribution.newest[series]);
                is_newer.then(|| format!("{series}_{needed}"))
            });
        let python = self.pythons.difference(&distribution.pythons).next();
        (self.debian_sonames.first().cloned())
            .or(symbols)
            .or(python.map(|it| format!("Python {it}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(required: &[(&str, &str)]) -> String {
        let mut needs = Needs::default();
        for (name, version) in required {
            needs.add(&Dependency {
                name: (*name).to_owned(),
                version: (*version).to_owned(),
                flags: 0,
            });
        }
        needs.verdict()
    }

    #[test]
    fn the_newest_symbols_the_python_and_debians_own_libraries_decide() {
        let glibc = [
            "libc.so.6(GLIBC_2.34)(64bit)",
            "libc.so.6(GLIBC_2.4)(64bit)",
        ];
        assert_eq!(
            verdict(&[(glibc[0], ""), (glibc[1], ""), ("python(abi)", "3.12")]),
            "these packages fit RHEL 9, RHEL 10, Azure Linux 3; not RHEL 8 (no GLIBC_2.34); \
             not Fedora 42, Fedora 43, Fedora 44 (no Python 3.12)"
        );
        let told = verdict(&[("libpcap.so.0.8()(64bit)", "")]);
        assert!(told.starts_with("these packages fit no distribution"));
        assert!(told.ends_with("(no libpcap.so.0.8)"));
    }
}
