//! The tags that a preamble may hold, and how a line names one.

use super::Result;
use crate::diagnostic::brief;
use crate::packaging::list_words;
use crate::{ErrorKind, Operator};

/// What a tag's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Any text, which also becomes a macro.
    Text,
    /// As `Text`, and may name a language in brackets.
    Translated,
    /// One word, which also becomes a macro.
    Word,
    /// A word of letters, digits and these characters, which also becomes a macro.
    Label(&'static str),
    Epoch,
    Prefix,
    File(FileKind),
    /// Numbers of files to leave out of a source package.
    NoFile(FileKind),
    Dependencies(Relation),
    /// Words that allow or forbid a CPU or a system.
    Restriction,
    BuildArch,
    BuildSystem,
    BuildOption,
    /// Accepted, and of no use to a build.
    Ignored,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Source,
    Patch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    BuildRequires,
    Requires,
    Provides,
    Obsoletes,
    /// Of no use to a build. Its entries combine as the operator says.
    Other(Operator),
}

pub(super) const NAME_CHARACTERS: &str = ".-_+%{}";
const VERSION_CHARACTERS: &str = "._+%{}~^";

const ALL_OF: Kind = Kind::Dependencies(Relation::Other(Operator::And));
const ANY_OF: Kind = Kind::Dependencies(Relation::Other(Operator::Or));

const TAGS: &[(&str, Kind)] = &[
    ("BuildRequires", Kind::Dependencies(Relation::BuildRequires)),
    ("Requires", Kind::Dependencies(Relation::Requires)),
    ("Provides", Kind::Dependencies(Relation::Provides)),
    ("Obsoletes", Kind::Dependencies(Relation::Obsoletes)),
    ("BuildPreReq", Kind::Dependencies(Relation::BuildRequires)),
    ("PreReq", Kind::Dependencies(Relation::Requires)),
    ("Recommends", ALL_OF),
    ("Suggests", ALL_OF),
    ("OrderWithRequires", ALL_OF),
    ("Conflicts", ANY_OF),
    ("BuildConflicts", ANY_OF),
    ("Supplements", ANY_OF),
    ("Enhances", ANY_OF),
    ("Name", Kind::Label(NAME_CHARACTERS)),
    ("Version", Kind::Label(VERSION_CHARACTERS)),
    ("Release", Kind::Label(VERSION_CHARACTERS)),
    ("Epoch", Kind::Epoch),
    ("Summary", Kind::Translated),
    ("Group", Kind::Translated),
    ("License", Kind::Text),
    ("SourceLicense", Kind::Text),
    ("Distribution", Kind::Text),
    ("Packager", Kind::Text),
    ("Vendor", Kind::Text),
    ("VCS", Kind::Text),
    ("URL", Kind::Word),
    ("BugURL", Kind::Word),
    ("DistURL", Kind::Word),
    ("DistTag", Kind::Word),
    ("ModularityLabel", Kind::Word),
    ("TranslationURL", Kind::Word),
    ("UpstreamReleases", Kind::Word),
    ("Source", Kind::File(FileKind::Source)),
    ("Patch", Kind::File(FileKind::Patch)),
    ("NoSource", Kind::NoFile(FileKind::Source)),
    ("NoPatch", Kind::NoFile(FileKind::Patch)),
    ("ExclusiveArch", Kind::Restriction),
    ("ExcludeArch", Kind::Restriction),
    ("ExclusiveOS", Kind::Restriction),
    ("ExcludeOS", Kind::Restriction),
    ("BuildArch", Kind::BuildArch),
    ("BuildArchitectures", Kind::BuildArch),
    ("BuildSystem", Kind::BuildSystem),
    ("BuildOption", Kind::BuildOption),
    ("Prefix", Kind::Prefix),
    ("Prefixes", Kind::Prefix),
    ("AutoProv", Kind::Ignored),
    ("AutoReq", Kind::Ignored),
    ("AutoReqProv", Kind::Ignored),
    ("BuildRoot", Kind::Ignored),
    ("DocDir", Kind::Ignored),
    ("Icon", Kind::Ignored),
    ("RemovePathPostfixes", Kind::Ignored),
];

/// The dependency tags that may say in brackets when they are needed.
const QUALIFIED: [&str; 7] = [
    "Requires",
    "PreReq",
    "Recommends",
    "Suggests",
    "Supplements",
    "Enhances",
    "OrderWithRequires",
];

const QUALIFIERS: [&str; 12] = [
    "pre",
    "post",
    "preun",
    "postun",
    "pretrans",
    "posttrans",
    "preuntrans",
    "postuntrans",
    "interp",
    "meta",
    "rpmlib",
    "verify",
];

/// A line of a preamble.
pub(super) struct Tag<'a> {
    /// In its usual spelling.
    pub name: &'static str,
    pub kind: Kind,
    /// The number of a `Source` or `Patch`, or what stands in brackets; may be empty.
    pub detail: &'a str,
    pub value: &'a str,
}

impl<'a> Tag<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self> {
        let Some(tag) = Self::recognise(line) else {
            let line = brief(line);
            return Err(if line.starts_with('%') {
                ErrorKind::UndefinedInPreamble { line }
            } else {
                ErrorKind::UnknownTag { line }
            });
        };
        if tag.value.is_empty() {
            return Err(ErrorKind::bad_tag(tag.name, "has no value"));
        }
        if QUALIFIED.contains(&tag.name) {
            let mut words = list_words(tag.detail);
            if let Some(word) = words.find(|word| !QUALIFIERS.contains(word)) {
                let (word, known) = (brief(word), QUALIFIERS.join(", "));
                let problem = format!("has no qualifier `{word}`; use {known}");
                return Err(ErrorKind::bad_tag(tag.name, problem));
            }
        }
        Ok(tag)
    }

    fn recognise(line: &'a str) -> Option<Self> {
        let (head, value) = line.split_once(':')?;
        let (word, rest) = head.split_at(head.bytes().take_while(u8::is_ascii_alphabetic).count());
        let &(name, kind) = TAGS
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(word))?;
        let takes_brackets =
            matches!(kind, Kind::Translated | Kind::BuildOption) || QUALIFIED.contains(&name);
        let detail = match rest.trim_ascii() {
            "" => "",
            number if matches!(kind, Kind::File(_)) => number,
            brackets if takes_brackets => {
                brackets.strip_prefix('(')?.strip_suffix(')')?.trim_ascii()
            }
            _ => return None,
        };
        Some(Self {
            name,
            kind,
            detail,
            value: value.trim_ascii(),
        })
    }

    /// The value, which must not hold white space.
    pub(super) fn word(&self) -> Result<&'a str> {
        if !self.value.contains(|c: char| c.is_ascii_whitespace()) {
            return Ok(self.value);
        }
        let cause = if self.value.contains('%') {
            "; is its macro undefined?"
        } else {
            ""
        };
        let problem = format!("takes one word, not `{}`{cause}", brief(self.value));
        Err(ErrorKind::bad_tag(self.name, problem))
    }

    /// The value as a list.
    pub(super) fn words(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        list_words(self.value)
    }
}

impl FileKind {
    pub(super) fn tag(self) -> &'static str {
        match self {
            Self::Source => "Source",
            Self::Patch => "Patch",
        }
    }
}
