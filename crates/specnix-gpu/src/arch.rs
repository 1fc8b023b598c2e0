//! One GPU architecture, read from any of its spellings.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// A GPU architecture, such as `sm_90a` or `gfx90a:xnack+`.
///
/// Only the form is checked here. Whether a toolkit can compile for it is
/// for [`Toolchains`](super::Toolchains) to say. Older ones sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arch(Kind);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Sm {
        /// Ten times the compute capability.
        number: u16,
        /// `a` adds this chip's own instructions, and `f` those of its family.
        suffix: Option<char>,
    },
    Gfx {
        /// The digits after `gfx`, read as hexadecimal.
        processor: u16,
        /// Whether it stands for a family, such as `gfx10-3-generic`, whose lowest number it has.
        generic: bool,
        sramecc: Option<bool>,
        xnack: Option<bool>,
    },
}

/// Who makes a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    /// `sm_…`, compiled by CUDA.
    Nvidia,
    /// `gfx…`, compiled by HIP.
    Amd,
}

/// Text that is not an architecture, or not a list of them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum ArchError {
    /// No known spelling fits. The examples are in the message, as clap and serde show no help.
    #[error(
        "`{0}` is not a GPU architecture such as `90`, `9.0+PTX`, `sm_90a`, `all-major` or `gfx90a:xnack+`"
    )]
    #[diagnostic(
        code(specnix::gpu::arch),
        help("name each architecture by its number, with `,` or `;` between them")
    )]
    Unknown(String),
    /// A keyword has company.
    #[error("`{0}` must be the only word in a list of GPU architectures")]
    #[diagnostic(
        code(specnix::gpu::arch),
        help("leave out the others, or name each by its number")
    )]
    NotAlone(String),
    /// A list has only separators.
    #[error("the list names no GPU architecture")]
    #[diagnostic(code(specnix::gpu::arch), help("name at least one, as in `80,90a`"))]
    Empty,
    /// No compiler takes both vendors' architectures.
    #[error("{0} is NVIDIA's and {1} is AMD's, and one build cannot serve both")]
    #[diagnostic(code(specnix::gpu::arch), help("use one target for each vendor"))]
    MixedVendors(Arch, Arch),
}

impl Arch {
    /// NVIDIA's architecture with this number (86 for `sm_86`) and suffix (`a` or `f`).
    pub(super) fn sm(number: u64, suffix: Option<char>) -> Option<Self> {
        let number = u16::try_from(number).ok()?;
        (10..1000)
            .contains(&number)
            .then_some(Self(Kind::Sm { number, suffix }))
    }

    /// Who makes it.
    pub fn vendor(self) -> Vendor {
        match self.0 {
            Kind::Sm { .. } => Vendor::Nvidia,
            Kind::Gfx { .. } => Vendor::Amd,
        }
    }

    /// The form that has all of this very chip's instructions: `sm_90a` for `sm_90`.
    ///
    /// Chips have had such a form since Hopper. Kernels that need it are stubs without it.
    #[must_use]
    pub fn with_own_instructions(mut self) -> Self {
        if let Kind::Sm {
            number: 90..,
            suffix,
        } = &mut self.0
        {
            *suffix = Some('a');
        }
        self
    }

    pub(super) fn has_no_suffix(self) -> bool {
        matches!(self.0, Kind::Sm { suffix: None, .. })
    }

    /// Whether it is the first of NVIDIA's with its major version.
    pub(super) fn is_major(self) -> bool {
        matches!(self.0, Kind::Sm { number, .. } if number % 10 == 0)
    }

    /// An AMD architecture without its features: `gfx90a` for `gfx90a:xnack+`.
    pub(super) fn processor(self) -> Self {
        self.with_features(None, None)
    }

    pub(super) fn with_features(
        mut self,
        new_sramecc: Option<bool>,
        new_xnack: Option<bool>,
    ) -> Self {
        if let Kind::Gfx { sramecc, xnack, .. } = &mut self.0 {
            (*sramecc, *xnack) = (new_sramecc, new_xnack);
        }
        self
    }

    /// The features that it turns on or off, in the compiler's order.
    pub(super) fn features(self) -> impl Iterator<Item = (&'static str, bool)> {
        let settings = match self.0 {
            Kind::Sm { .. } => [None; 2],
            Kind::Gfx { sramecc, xnack, .. } => [sramecc, xnack],
        };
        let named = ["sramecc", "xnack"].into_iter().zip(settings);
        named.filter_map(|(name, setting)| Some((name, setting?)))
    }

    /// Its name with each feature after `separator`, and followed by the mark for off or for on.
    fn spelled(self, separator: &str, marks: [&str; 2]) -> String {
        let mut text = match self.0 {
            Kind::Sm { number, suffix } => format!("sm_{number}{}", String::from_iter(suffix)),
            Kind::Gfx {
                processor, generic, ..
            } => match (processor >> 8, processor >> 4 & 0xf) {
                _ if !generic => format!("gfx{processor:x}"),
                (major, 0) => format!("gfx{major:x}-generic"),
                (major, minor) => format!("gfx{major:x}-{minor}-generic"),
            },
        };
        for (name, is_on) in self.features() {
            text.extend([separator, name, marks[usize::from(is_on)]]);
        }
        text
    }

    /// As `CMake` lists have it: `90a`, `gfx90a:xnack+`.
    pub fn plain(self) -> String {
        self.to_string().replace("sm_", "")
    }

    /// As a compute capability: `9.0a`. AMD's architectures have no such form, and stay plain.
    pub fn dotted(self) -> String {
        match self.0 {
            Kind::Sm { number, suffix } => {
                let suffix = String::from_iter(suffix);
                format!("{}.{}{suffix}", number / 10, number % 10)
            }
            Kind::Gfx { .. } => self.plain(),
        }
    }

    /// The end of a variant's name: `sm90a`, `gfx1100`, `gfx90a-xnack-on`.
    ///
    /// It is safe in a flake attribute and a store path, and parses back to the same value.
    pub fn variant_suffix(self) -> String {
        self.spelled("-", ["-off", "-on"]).replace('_', "")
    }
}

fn parse_sm(text: &str) -> Option<Kind> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:sm|compute)[_-]?)?([1-9][0-9]?)\.?([0-9])([af]?)$").expect("valid")
    });
    let (_, [major, minor, suffix]) = FORM.captures(text)?.extract();
    Some(Kind::Sm {
        number: format!("{major}{minor}").parse().ok()?,
        suffix: suffix.chars().next(),
    })
}

fn parse_gfx(text: &str) -> Option<Kind> {
    // File names join features with `-`, as in `gfx90a-xnack-`.
    const FEATURE: &str = r"(?:[:-](sramecc|xnack)(-on|-off|\+|-))?";
    const PROCESSOR: &str = "gfx([1-9][0-9]?)(?:([0-9][0-9a-f])|(?:-([1-9]))?-generic)";
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("^{PROCESSOR}{FEATURE}{FEATURE}$")).expect("valid"));
    let found = FORM.captures(text)?;
    let (mut sramecc, mut xnack) = (None, None);
    for group in [4, 6] {
        let Some(name) = found.get(group) else { break };
        let feature = match name.as_str() {
            "xnack" => &mut xnack,
            _ => &mut sramecc,
        };
        let on = matches!(&found[group + 1], "+" | "-on");
        if feature.replace(on).is_some() {
            return None;
        }
    }
    let minor = found.get(2).or(found.get(3)).map_or("", |it| it.as_str());
    Some(Kind::Gfx {
        processor: u16::from_str_radix(&format!("{}{minor:0<2}", &found[1]), 16).ok()?,
        generic: found.get(2).is_none(),
        sramecc,
        xnack,
    })
}

impl FromStr for Arch {
    type Err = ArchError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let lower = text.to_ascii_lowercase();
        parse_sm(&lower)
            .or_else(|| parse_gfx(&lower))
            .map(Self)
            .ok_or_else(|| ArchError::Unknown(text.to_owned()))
    }
}

impl TryFrom<String> for Arch {
    type Error = ArchError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

/// The compiler's own spelling: `sm_90a`, `gfx90a:sramecc+:xnack-`.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spelled(":", ["-", "+"]))
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(text: &str) -> Arch {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_gives_the_compilers_own() {
        for (canonical, spellings) in [
            ("sm_90", "90 9.0 sm_90 sm90 SM_90 compute_90 sm-90"),
            ("sm_90a", "90a 9.0a sm90a sm_90A Compute_90a"),
            ("sm_100f", "100f 10.0f sm_100f"),
            ("gfx1100", "gfx1100 GFX1100"),
            (
                "gfx90a:xnack+",
                "gfx90a:xnack+ gfx90a-xnack+ gfx90a-xnack-on",
            ),
            (
                "gfx90a:sramecc+:xnack-",
                "gfx90a:xnack-:sramecc+ gfx90a-xnack--sramecc+ gfx90a-sramecc-on-xnack-off",
            ),
        ] {
            for spelling in spellings.split(' ') {
                assert_eq!(arch(spelling).to_string(), canonical, "{spelling}");
            }
        }
    }

    #[test]
    fn other_text_is_refused_by_name() {
        let bad = "9 090 1000 9.10 90b 9. sm_ native 90-real ９０ gfx11 gfx0900 gfx90a:xnack \
                   gfx90a:xnack+:xnack- gfx90a:fast+";
        for text in bad.split(' ').chain([""]) {
            assert_eq!(text.parse::<Arch>(), Err(ArchError::Unknown(text.into())));
        }
    }

    #[test]
    fn every_written_form_parses_back() {
        for (text, suffix, dotted) in [
            ("90a", "sm90a", "9.0a"),
            ("120", "sm120", "12.0"),
            ("gfx1100", "gfx1100", "gfx1100"),
            ("gfx90a:xnack-", "gfx90a-xnack-off", "gfx90a:xnack-"),
            ("gfx11-generic", "gfx11-generic", "gfx11-generic"),
            (
                "gfx9-4-generic:xnack+",
                "gfx9-4-generic-xnack-on",
                "gfx9-4-generic:xnack+",
            ),
        ] {
            let value = arch(text);
            assert_eq!(value.plain(), text);
            assert_eq!(value.variant_suffix(), suffix);
            assert_eq!(value.dotted(), dotted);
            assert_eq!([arch(suffix), arch(dotted)], [value; 2]);
        }
    }

    #[test]
    fn older_architectures_sort_first() {
        assert!(["52", "90", "90a", "100"].map(arch).is_sorted());
        assert!(["gfx908", "gfx90a", "gfx1100"].map(arch).is_sorted());
    }
}
