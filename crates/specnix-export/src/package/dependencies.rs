//! A package's relations to others, and the features of rpm that reading them takes.

use std::collections::{BTreeMap, BTreeSet};

use rpm::{DependencyFlags as Sense, IndexTag as Tag};
use specnix_spec::{Comparison, Requirement, TagLine};

use super::evaluated::Evaluated;
use super::header::Tags;

/// For each kind of relation, by its tag in a spec, the header's lists of names, versions and flags.
#[rustfmt::skip]
const LISTS: [(&str, [Tag; 3]); 9] = [
    ("Requires", [Tag::RPMTAG_REQUIRENAME, Tag::RPMTAG_REQUIREVERSION, Tag::RPMTAG_REQUIREFLAGS]),
    ("Provides", [Tag::RPMTAG_PROVIDENAME, Tag::RPMTAG_PROVIDEVERSION, Tag::RPMTAG_PROVIDEFLAGS]),
    ("Conflicts", [Tag::RPMTAG_CONFLICTNAME, Tag::RPMTAG_CONFLICTVERSION, Tag::RPMTAG_CONFLICTFLAGS]),
    ("Obsoletes", [Tag::RPMTAG_OBSOLETENAME, Tag::RPMTAG_OBSOLETEVERSION, Tag::RPMTAG_OBSOLETEFLAGS]),
    ("Recommends", [Tag::RPMTAG_RECOMMENDNAME, Tag::RPMTAG_RECOMMENDVERSION, Tag::RPMTAG_RECOMMENDFLAGS]),
    ("Suggests", [Tag::RPMTAG_SUGGESTNAME, Tag::RPMTAG_SUGGESTVERSION, Tag::RPMTAG_SUGGESTFLAGS]),
    ("Supplements", [Tag::RPMTAG_SUPPLEMENTNAME, Tag::RPMTAG_SUPPLEMENTVERSION, Tag::RPMTAG_SUPPLEMENTFLAGS]),
    ("Enhances", [Tag::RPMTAG_ENHANCENAME, Tag::RPMTAG_ENHANCEVERSION, Tag::RPMTAG_ENHANCEFLAGS]),
    ("OrderWithRequires", [Tag::RPMTAG_ORDERNAME, Tag::RPMTAG_ORDERVERSION, Tag::RPMTAG_ORDERFLAGS]),
];

/// One entry of a header's lists. The order of the fields is the order that rpm searches them in.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Dependency {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) flags: u32,
}

/// For each `VERSION-RELEASE` of the packages being exported, the same with its new dist tag.
///
/// A spec may lack `%{?dist}`, so the tag is put on afterwards, also where a package is named.
#[derive(Default)]
pub(super) struct Retagged(BTreeMap<String, String>);

pub(super) struct Dependencies<'a> {
    lists: BTreeMap<&'static str, BTreeSet<Dependency>>,
    retagged: &'a Retagged,
}

impl Retagged {
    pub(super) fn of(specs: &[Evaluated]) -> Self {
        let mut versions = BTreeMap::new();
        for spec in specs {
            for (index, package) in spec.spec.packages.iter().enumerate() {
                let built = format!("{}-{}", package.version, spec.releases(index).0);
                versions.insert(built, spec.version(index));
            }
        }
        Self(versions)
    }

    pub(super) fn dependency(&self, requirement: &Requirement, sense: Sense) -> Dependency {
        let mut requirement = requirement.clone();
        self.apply(&mut requirement);
        let (name, version, comparison) = match requirement {
            Requirement::Plain {
                name,
                bound: Some((comparison, version)),
            } => (name, version, compared(comparison)),
            other => (other.to_string(), String::new(), Sense::ANY),
        };
        let flags = (sense | comparison).bits();
        Dependency {
            name,
            version,
            flags,
        }
    }

    fn apply(&self, requirement: &mut Requirement) {
        match requirement {
            Requirement::Rich { operands, .. } => operands.iter_mut().for_each(|it| self.apply(it)),
            Requirement::Plain { bound, .. } => {
                let Some((_, version)) = bound else { return };
                let after_epoch = version.find(':').map_or(0, |at| at + 1);
                if let Some(new) = self.0.get(&version[after_epoch..]) {
                    version.replace_range(after_epoch.., new);
                }
            }
        }
    }
}

impl<'a> Dependencies<'a> {
    pub(super) fn new(retagged: &'a Retagged) -> Self {
        let lists = BTreeMap::new();
        let mut new = Self { lists, retagged };
        new.needs_feature("CompressedFileNames", "3.0.4-1");
        new.needs_feature("FileDigests", "4.6.0-1");
        new.needs_feature("PayloadIsZstd", "5.4.18-1");
        new
    }

    /// Adds an entry to the list of this kind, which is one of a spec's tags.
    pub(super) fn add(&mut self, kind: &'static str, name: &str, sense: Sense, version: &str) {
        self.lists.entry(kind).or_default().insert(Dependency {
            name: name.to_owned(),
            version: version.to_owned(),
            flags: sense.bits(),
        });
    }

    /// Adds an entry that follows from a file. A name that no spec could write is taken as it is.
    pub(super) fn add_found(&mut self, kind: &'static str, text: &str, sense: Sense) {
        if let Ok([only]) = Requirement::parse_list(text).as_deref() {
            let entry = self.retagged.dependency(only, sense);
            self.lists.entry(kind).or_default().insert(entry);
        } else {
            self.add(kind, text, sense, "");
        }
    }

    pub(super) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Dependency> {
        self.lists.get(kind).into_iter().flatten()
    }

    pub(super) fn provide(&mut self, name: &str, version: &str) {
        self.add("Provides", name, Sense::EQUAL, version);
    }

    /// Adds the entries of a line of a spec.
    pub(super) fn add_line(&mut self, kind: &'static str, line: &TagLine) {
        let sense = line.qualifiers().map(qualifier_flag).collect();
        let requirements = Requirement::parse_list(&line.value).expect("the spec was accepted");
        let entries = requirements.iter();
        let entries = entries.map(|it| self.retagged.dependency(it, sense));
        self.lists.entry(kind).or_default().extend(entries);
    }

    /// Adds a line of a package's preamble, if it is about installed packages.
    pub(super) fn add_declared(&mut self, line: &TagLine) {
        if line.name == "PreReq" {
            self.add_line("Requires", line);
        } else if LISTS.iter().any(|(kind, _)| *kind == line.name) {
            self.add_line(line.name, line);
        }
    }

    /// Keeps an rpm from before `version` from misreading the package.
    pub(super) fn needs_feature(&mut self, feature: &str, version: &str) {
        let name = format!("rpmlib({feature})");
        self.add("Requires", &name, Sense::RPMLIB | Sense::LE, version);
    }

    pub(super) fn describe(mut self, tags: &mut Tags) {
        let all = || self.lists.values().flatten();
        let has_brackets = all().any(|it| it.name.starts_with('('));
        let [has_tilde, has_caret] = ['~', '^'].map(|c| all().any(|it| it.version.contains(c)));
        if has_brackets {
            self.needs_feature("RichDependencies", "4.12.0-1");
        }
        if has_tilde {
            self.needs_feature("TildeInVersions", "4.10.0-1");
        }
        if has_caret {
            self.needs_feature("CaretInVersions", "4.15.0-1");
        }
        for (kind, lists) in LISTS {
            let entries = self.lists.remove(kind).unwrap_or_default();
            describe_list(tags, lists, &Vec::from_iter(&entries));
        }
    }
}

pub(super) fn describe_list(tags: &mut Tags, lists: [Tag; 3], entries: &[&Dependency]) {
    tags.texts(lists[0], entries.iter().map(|it| &it.name));
    tags.texts(lists[1], entries.iter().map(|it| &it.version));
    tags.numbers(lists[2], entries.iter().map(|it| it.flags));
}

/// The flag for a qualifier of `Requires`, which is also the name of the scriptlet that it is for.
pub(super) fn qualifier_flag(qualifier: &str) -> Sense {
    let name = qualifier.trim_end_matches("script").to_uppercase();
    let flag = Sense::from_name(&format!("SCRIPT_{name}")).or(Sense::from_name(&name));
    flag.expect("the spec's reader takes only the names that rpm has a flag for")
}

fn compared(comparison: Comparison) -> Sense {
    match comparison {
        Comparison::Less => Sense::LESS,
        Comparison::LessOrEqual => Sense::LE,
        Comparison::Equal => Sense::EQUAL,
        Comparison::GreaterOrEqual => Sense::GE,
        Comparison::Greater => Sense::GREATER,
    }
}
