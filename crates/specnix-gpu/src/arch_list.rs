//! A set of architectures, as people write it, and the macros and options that carry it to a build.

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
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct ArchList {
    arches: Vec<Arch>,
    /// Those that were written with a mark.
    forms: BTreeMap<Arch, Form>,
    keyword: Option<Keyword>,
}

/// What is wanted for an architecture. With no mark that is machine code, and maybe PTX.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    MachineCode,
    Ptx,
    Both,
}

const MARKS: [(&str, Form); 3] = [
    ("-real", Form::MachineCode),
    ("-virtual", Form::Ptx),
    ("+PTX", Form::Both),
];

/// A word of nvcc and `CMake` that stands for architectures of the toolkit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Keyword {
    All,
    AllMajor,
}

/// `PyTorch`'s names for generations of GPUs.
const GENERATIONS: [(&str, &str); 8] = [
    ("maxwell", "50 52+PTX"),
    ("pascal", "60 61+PTX"),
    ("volta", "70+PTX"),
    ("turing", "75+PTX"),
    ("ampere", "80 86+PTX"),
    ("ada", "89+PTX"),
    ("hopper", "90+PTX"),
    ("blackwell", "100 103 120 121+PTX"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListMacro {
    vendor: Vendor,
    spelling: Spelling,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Spelling {
    Cmake,
    Torch,
    MachineCode,
    Ptx,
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
        let arches = Vec::from_iter(BTreeSet::from_iter(arches));
        match arches[..] {
            [first, .., last] if first.vendor() != last.vendor() => {
                Err(ArchError::MixedVendors(first, last))
            }
            _ => Ok(Self {
                arches,
                ..Self::default()
            }),
        }
    }

    /// Reads texts that each hold any number of architectures, split by `,`, `;` or spaces.
    pub fn from_items(items: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ArchError> {
        let items: Vec<_> = items.into_iter().collect();
        let all: BTreeSet<_> = items.iter().flat_map(|it| words(it.as_ref())).collect();
        let mut wanted = BTreeMap::<Arch, Option<Form>>::new();
        for word in all.iter().flat_map(|word| words(generation(word))) {
            if let Some(keyword) = Keyword::parse(word) {
                let alone = (all.len() == 1).then(|| Self {
                    keyword: Some(keyword),
                    ..Self::default()
                });
                return alone.ok_or_else(|| ArchError::NotAlone(word.to_owned()));
            }
            let (arch, form) = marked_arch(word)?;
            let known = wanted.entry(arch).or_insert(form);
            *known = match (*known, form) {
                (old, new) if old == new => old,
                (None | Some(Form::MachineCode), None | Some(Form::MachineCode)) => None,
                _ => Some(Form::Both),
            };
        }
        let forms = wanted
            .iter()
            .filter_map(|(arch, form)| Some((*arch, (*form)?)));
        Ok(Self {
            forms: forms.collect(),
            ..Self::new(wanted.keys().copied())?
        })
    }

    /// Reads the value that a spec gives to a list macro, which may be quoted.
    pub fn from_macro_value(value: &str) -> Result<Self, ArchError> {
        Self::from_items([value.replace(['"', '\'', '\\'], "")])
    }

    /// Whether it is `all` or `all-major`, and has not been [expanded](Self::expanded).
    pub fn awaits_toolkit(&self) -> bool {
        self.keyword.is_some() && self.arches.is_empty()
    }

    /// The same list, with a keyword standing for what it does in a toolkit that takes `offered`.
    #[must_use]
    pub fn expanded(mut self, offered: &[Arch]) -> Self {
        if let Some(keyword) = self.keyword {
            let plain = offered.iter().copied().filter(|it| it.has_no_suffix());
            // As in nvcc, the oldest stands in for its generation's first.
            let is_major = |arch: &Arch| arch.is_major() || offered.first() == Some(arch);
            self.arches = (plain.filter(|it| keyword == Keyword::All || is_major(it))).collect();
        }
        self
    }

    /// Whether nothing was asked for.
    pub fn is_empty(&self) -> bool {
        self.arches.is_empty() && self.keyword.is_none()
    }

    /// Whether it holds no mark and no keyword.
    pub fn is_plain(&self) -> bool {
        self.forms.is_empty() && self.keyword.is_none()
    }

    /// Whose architectures these are, unless the list is empty.
    pub fn vendor(&self) -> Option<Vendor> {
        let of_keyword = self.keyword.map(|_| Vendor::Nvidia);
        self.first().map(|arch| arch.vendor()).or(of_keyword)
    }

    /// A list of one of its architectures, with that one's mark.
    #[must_use]
    pub fn only(&self, arch: Arch) -> Self {
        Self {
            forms: self
                .forms
                .get(&arch)
                .map(|it| (arch, *it))
                .into_iter()
                .collect(),
            ..arch.into()
        }
    }

    /// Those for which machine code is wanted.
    pub fn with_machine_code(&self) -> Vec<Arch> {
        let is_wanted = |arch: &Arch| self.forms.get(arch) != Some(&Form::Ptx);
        self.iter().copied().filter(is_wanted).collect()
    }

    /// Those that are marked as wanting PTX.
    pub fn with_ptx(&self) -> Vec<Arch> {
        let marked = self.forms.iter().filter(|it| *it.1 != Form::MachineCode);
        marked.map(|(arch, _)| *arch).collect()
    }

    /// This vendor's list macros, each with the list in the spelling that specs expect of it.
    pub fn macros(&self) -> Vec<(String, String)> {
        let own = LIST_MACROS.iter();
        own.filter(|(_, it)| Some(it.vendor) == self.vendor())
            .map(|(name, it)| {
                let items = self.spelled(&it.spelling).join(";");
                (name.clone(), format!("\"{items}\""))
            })
            .collect()
    }

    fn spelled(&self, spelling: &Spelling) -> Vec<String> {
        let dotted = |arches: &[Arch]| arches.iter().map(|it| it.dotted()).collect();
        let marked = |spell: &dyn Fn(Arch, Option<Form>) -> String| {
            let item = |arch: &Arch| spell(*arch, self.forms.get(arch).copied());
            self.iter().map(item).collect()
        };
        match spelling {
            _ if self.awaits_toolkit() => self.items(),
            Spelling::Cmake => {
                marked(&|arch, form| arch.plain() + mark(form.filter(|it| *it != Form::Both)))
            }
            Spelling::Torch => marked(&|arch, form| {
                arch.dotted()
                    + mark(
                        form.filter(|it| *it != Form::MachineCode)
                            .map(|_| Form::Both),
                    )
            }),
            Spelling::MachineCode => dotted(&self.with_machine_code()),
            Spelling::Ptx if self.with_ptx().is_empty() => dotted(&self[..1]),
            Spelling::Ptx => dotted(&self.with_ptx()),
        }
    }

    /// The options that ask nvcc or clang for just this list.
    pub fn options(&self) -> Vec<String> {
        if let Some(keyword) = self.keyword {
            return vec![format!("-arch={}", keyword.name())];
        }
        let machine_code = self
            .with_machine_code()
            .into_iter()
            .map(|arch| match arch.vendor() {
                Vendor::Amd => format!("--offload-arch={arch}"),
                Vendor::Nvidia => format!("-gencode=arch=compute_{},code={arch}", arch.plain()),
            });
        let ptx = self.with_ptx().into_iter().map(Arch::plain);
        let ptx = ptx.map(|it| format!("-gencode=arch=compute_{it},code=compute_{it}"));
        machine_code.chain(ptx).collect()
    }

    /// Its one spelling, which parses back.
    fn items(&self) -> Vec<String> {
        match self.keyword {
            Some(keyword) if self.arches.is_empty() => vec![keyword.name().to_owned()],
            _ => (self.iter())
                .map(|arch| arch.to_string() + mark(self.forms.get(arch).copied()))
                .collect(),
        }
    }
}

impl Keyword {
    fn parse(word: &str) -> Option<Self> {
        let is_it = |it: &Self| it.name().eq_ignore_ascii_case(word);
        [Self::All, Self::AllMajor].into_iter().find(is_it)
    }

    fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::AllMajor => "all-major",
        }
    }
}

fn generation(word: &str) -> &str {
    let found = GENERATIONS
        .iter()
        .find(|it| it.0.eq_ignore_ascii_case(word));
    found.map_or(word, |it| it.1)
}

fn mark(form: Option<Form>) -> &'static str {
    let found = MARKS.iter().find(|it| Some(it.1) == form);
    found.map_or("", |it| it.0)
}

fn marked_arch(word: &str) -> Result<(Arch, Option<Form>), ArchError> {
    let marked = MARKS.iter().find_map(|(mark, form)| {
        let (bare, end) = word.split_at_checked(word.len().checked_sub(mark.len())?)?;
        let arch: Arch = bare
            .parse()
            .ok()
            .filter(|_| end.eq_ignore_ascii_case(mark))?;
        (arch.vendor() == Vendor::Nvidia).then_some((arch, Some(*form)))
    });
    marked.map_or_else(|| Ok((word.parse()?, None)), Ok)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace())
        .filter(|word| !word.is_empty())
}

impl Deref for ArchList {
    type Target = [Arch];

    fn deref(&self) -> &[Arch] {
        &self.arches
    }
}

impl From<Arch> for ArchList {
    fn from(arch: Arch) -> Self {
        Self {
            arches: vec![arch],
            ..Self::default()
        }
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

impl From<ArchList> for Vec<String> {
    fn from(list: ArchList) -> Self {
        list.items()
    }
}

/// `sm_80, sm_90a+PTX`, which parses back.
impl fmt::Display for ArchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.items().join(", "))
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
                r#"gpu_target_ptx "8.6""#,
                r#"gpu_target_torch "8.6;9.0a""#
            ]
        );
        assert_eq!(
            pairs("80-real;86+ptx;90-virtual"),
            [
                r#"gpu_target_arch "80-real;86;90-virtual""#,
                r#"gpu_target_bin "8.0;8.6""#,
                r#"gpu_target_ptx "8.6;9.0""#,
                r#"gpu_target_torch "8.0;8.6+PTX;9.0+PTX""#
            ]
        );
        assert_eq!(
            pairs("gfx1100,gfx90a-xnack+")[0],
            r#"amdgpu_targets "gfx90a:xnack+;gfx1100""#
        );
        assert_eq!(ArchList::default().macros(), []);
    }

    #[test]
    fn a_specs_own_value_is_read_through_its_quotes() {
        let read = ArchList::from_macro_value;
        assert_eq!(read(r#""75;86""#), Ok(list("75,86")));
        assert_eq!(read(r"75-real\;86"), Ok(list("75-real,86")));
    }

    #[test]
    fn the_spellings_of_pytorch_cmake_and_nvcc_each_have_one_form_that_parses_back() {
        for (written, canonical) in [
            ("8.0 8.6 9.0+PTX", "sm_80, sm_86, sm_90+PTX"),
            ("80-real;90-VIRTUAL", "sm_80-real, sm_90-virtual"),
            ("90-real;90-virtual", "sm_90+PTX"),
            ("90;90-real", "sm_90"),
            ("Ampere;9.0a", "sm_80, sm_86+PTX, sm_90a"),
            ("All-Major;", "all-major"),
        ] {
            assert_eq!(list(written).to_string(), canonical);
            assert_eq!(list(canonical), list(written));
        }
        for bad in ["gfx1100+PTX", "-real", "90-real-real", "all,90"] {
            assert!(bad.parse::<ArchList>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_keyword_stands_for_what_nvcc_takes_it_for() {
        let offered = list("75 80 86 90 90a 100 100f 103 120");
        let expanded = |word| list(word).expanded(&offered).to_vec();
        assert_eq!(expanded("all-major"), *list("75 80 90 100 120"));
        assert_eq!(expanded("all"), *list("75 80 86 90 100 103 120"));
    }

    #[test]
    fn json_holds_the_canonical_names_and_is_checked_when_read() {
        let read = serde_json::from_str::<ArchList>;
        let json = serde_json::to_string(&read(r#"["90a", "8.0"]"#).unwrap()).unwrap();
        assert_eq!(json, r#"["sm_80","sm_90a"]"#);
        assert!(read(r#"["90", "gfx1100"]"#).is_err());
    }
}
