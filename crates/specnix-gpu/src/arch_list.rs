//! A set of architectures, and the macros through which specs take one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Arch, ArchError, Vendor};

/// One vendor's architectures, sorted and without repeats, so that order never changes a hash.
///
/// The default is empty, which means that none was asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct ArchList(Vec<Arch>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListMacro {
    vendor: Vendor,
    #[serde(default)]
    dotted: bool,
    #[serde(default)]
    oldest: bool,
}

static LIST_MACROS: LazyLock<BTreeMap<String, ListMacro>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/gpu/list-macros.toml"))
        .expect("the built-in table is valid")
});

/// The names of the macros in which specs keep a list of architectures.
pub fn list_macro_names() -> impl Iterator<Item = &'static str> {
    LIST_MACROS.keys().map(String::as_str)
}

impl ArchList {
    /// Sorts architectures and drops repeats.
    pub fn new(arches: impl IntoIterator<Item = Arch>) -> Result<Self, ArchError> {
        let sorted = Vec::from_iter(BTreeSet::from_iter(arches));
        match sorted[..] {
            [first, .., last] if first.vendor() != last.vendor() => {
                Err(ArchError::MixedVendors(first, last))
            }
            _ => Ok(Self(sorted)),
        }
    }

    /// Reads texts that each hold any number of architectures, split by `,`, `;` or spaces.
    pub fn from_items(items: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ArchError> {
        let mut arches = Vec::new();
        for item in items {
            for word in words(item.as_ref()) {
                arches.push(word.parse()?);
            }
        }
        Self::new(arches)
    }

    /// Reads the value that a spec gives to a list macro.
    ///
    /// It may be quoted, and may carry the marks by which build systems choose between machine
    /// code and PTX.
    pub fn from_macro_value(value: &str) -> Result<Self, ArchError> {
        let unquoted = value.replace(['"', '\'', '\\'], "");
        let marks = ["+PTX", "-real", "-virtual"];
        Self::from_items(words(&unquoted).map(|word| {
            let bare = marks.iter().find_map(|mark| word.strip_suffix(mark));
            bare.unwrap_or(word)
        }))
    }

    /// Whose architectures these are, unless the list is empty.
    pub fn vendor(&self) -> Option<Vendor> {
        self.first().map(|arch| arch.vendor())
    }

    /// This vendor's list macros, each with the list in the spelling that specs expect of it.
    pub fn macros(&self) -> Vec<(String, String)> {
        LIST_MACROS
            .iter()
            .filter(|(_, form)| Some(form.vendor) == self.vendor())
            .map(|(name, form)| {
                let arches = if form.oldest { &self[..1] } else { &self[..] };
                let spell = |it: &Arch| if form.dotted { it.dotted() } else { it.plain() };
                let items: Vec<_> = arches.iter().map(spell).collect();
                (name.clone(), format!("\"{}\"", items.join(";")))
            })
            .collect()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace())
        .filter(|word| !word.is_empty())
}

impl Deref for ArchList {
    type Target = [Arch];

    fn deref(&self) -> &[Arch] {
        &self.0
    }
}

impl From<Arch> for ArchList {
    fn from(arch: Arch) -> Self {
        Self(vec![arch])
    }
}

/// Reads the value of `--arch`, which must name at least one.
impl FromStr for ArchList {
    type Err = ArchError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let list = Self::from_items([text])?;
        if list.is_empty() {
            return Err(ArchError::Empty);
        }
        Ok(list)
    }
}

impl TryFrom<Vec<String>> for ArchList {
    type Error = ArchError;

    fn try_from(items: Vec<String>) -> Result<Self, Self::Error> {
        Self::from_items(items)
    }
}

/// `sm_80, sm_90a`, which parses back.
impl fmt::Display for ArchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&join(self, ", "))
    }
}

/// Architectures, or any other items, for a message.
pub(super) fn join(items: &[impl ToString], separator: &str) -> String {
    let texts: Vec<_> = items.iter().map(ToString::to_string).collect();
    texts.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> ArchList {
        text.parse().unwrap()
    }

    #[test]
    fn order_repeats_and_empty_items_make_no_difference() {
        assert_eq!(list("9.0;;sm_75, 90,100;"), list("75,90,100"));
        assert_eq!(list("100;90a;90").to_string(), "sm_90, sm_90a, sm_100");
    }

    #[test]
    fn a_list_needs_an_item_and_one_vendor() {
        assert_eq!(" ;,".parse::<ArchList>(), Err(ArchError::Empty));
        assert_eq!(
            "gfx1100,90".parse::<ArchList>().unwrap_err().to_string(),
            "sm_90 is NVIDIA's and gfx1100 is AMD's, and one build cannot serve both"
        );
    }

    #[test]
    fn each_macro_gets_its_own_spelling() {
        let pairs = |text| -> Vec<_> {
            let macros = list(text).macros().into_iter();
            macros.map(|(name, to)| format!("{name} {to}")).collect()
        };
        assert_eq!(
            pairs("90a,86"),
            [
                r#"gpu_target_arch "86;90a""#,
                r#"gpu_target_bin "8.6;9.0a""#,
                r#"gpu_target_ptx "8.6""#
            ]
        );
        assert_eq!(
            pairs("gfx1100,gfx90a-xnack+")[0],
            r#"amdgpu_targets "gfx90a:xnack+;gfx1100""#
        );
        assert_eq!(ArchList::default().macros(), []);
    }

    #[test]
    fn a_specs_own_value_is_read_through_its_quotes_and_marks() {
        for value in [r#""75;86""#, "7.5 8.6+PTX", r"75-real\;86-virtual"] {
            assert_eq!(ArchList::from_macro_value(value), Ok(list("75,86")));
        }
    }

    #[test]
    fn json_holds_the_canonical_names_and_is_checked_when_read() {
        let read = serde_json::from_str::<ArchList>;
        let json = serde_json::to_string(&read(r#"["90a", "8.0"]"#).unwrap()).unwrap();
        assert_eq!(json, r#"["sm_80","sm_90a"]"#);
        assert!(read(r#"["90", "gfx1100"]"#).is_err());
    }
}
