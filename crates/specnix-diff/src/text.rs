//! A report as a person reads it: by file, with like findings of several architectures joined.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use super::{Finding, Place, Report};

/// Template arguments can fill a screen. JSON and the page have names whole.
const LONGEST_LINE: usize = 300;
const MOST_FOLLOWERS: usize = 8;

/// The findings in one file, or in one member of an archive.
pub(super) struct Group<'a> {
    /// Such as `lib/libk.a(k.o)`. Empty for two files that were named themselves.
    pub title: String,
    pub entries: Vec<Entry<'a>>,
    pub follows: BTreeSet<&'a str>,
}

/// Findings that differ only in their architecture.
pub(super) struct Entry<'a>(Vec<&'a Finding>);

impl Report {
    pub(super) fn groups(&self) -> Vec<Group<'_>> {
        let same_file = |a: &Finding, b: &Finding| {
            a.place.file == b.place.file && a.place.members == b.place.members
        };
        self.findings.chunk_by(same_file).map(Group::of).collect()
    }
}

impl<'a> Group<'a> {
    fn of(findings: &'a [Finding]) -> Self {
        let mut entries = Vec::<Entry<'_>>::new();
        let mut positions = HashMap::new();
        for (index, finding) in findings.iter().enumerate() {
            let Finding { place, cause, .. } = finding;
            // What is missing on one side is not joined with what is missing on the other.
            let side = Some(&finding.detail).filter(|_| finding.a.is_none());
            let apart = place.arch.is_none().then_some(index);
            let key = (apart, cause, side, &place.image, place.name());
            let position = *positions.entry(key).or_insert(entries.len());
            match entries.get_mut(position) {
                Some(entry) => entry.0.push(finding),
                None => entries.push(Entry(vec![finding])),
            }
        }
        let Place { file, members, .. } = &findings[0].place;
        let file = Some(file).filter(|it| !it.is_empty());
        let mut names = file.into_iter().chain(members);
        let follows = findings.iter().flat_map(|it| &it.follows);
        let outermost = names.next().cloned().unwrap_or_default();
        Self {
            title: names.fold(outermost, |title, name| format!("{title}({name})")),
            entries,
            follows: follows.map(String::as_str).collect(),
        }
    }
}

impl<'a> Entry<'a> {
    /// The finding that stands for the rest.
    pub(super) fn first(&self) -> &'a Finding {
        self.0[0]
    }

    /// Such as `cubin for sm_80, sm_90`, or the section of host code.
    pub(super) fn part(&self) -> Option<String> {
        let place = &self.first().place;
        let Some(image) = &place.image else {
            return place.section.clone();
        };
        let mut seen = BTreeSet::new();
        let arches = self.0.iter().filter_map(|it| it.place.arch.as_deref());
        let arches: Vec<_> = arches.filter(|it| seen.insert(*it)).collect();
        Some(format!("{image} for {}", arches.join(", ")))
    }

    pub(super) fn detail(&self) -> String {
        let first = self.first();
        match &first.place.arch {
            Some(arch) if self.0.len() > 1 && first.a.is_some() => {
                format!("{} (in {arch})", first.detail)
            }
            _ => first.detail.clone(),
        }
    }
}

impl Place {
    /// The kernel, symbol or section of GPU code, and the word for it.
    pub(super) fn name(&self) -> Option<(&'static str, &str)> {
        let is_inner =
            |name: &str| self.image.is_some() && !specnix_gpu::is_code_section(name.as_bytes());
        match (&self.kernel, &self.symbol, &self.section) {
            (Some(kernel), ..) => Some(("kernel", kernel)),
            (_, Some(symbol), _) => Some(("symbol", symbol)),
            (.., Some(section)) if is_inner(section) => Some(("section", section)),
            _ => None,
        }
    }
}

/// Text from a file, made safe for a terminal.
pub struct TerminalText<'a>(pub &'a str);

impl fmt::Display for TerminalText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.chars();
        for character in characters.by_ref().take(LONGEST_LINE) {
            if character.is_control() {
                write!(f, "{}", character.escape_default())?;
            } else {
                write!(f, "{character}")?;
            }
        }
        characters.next().map_or(Ok(()), |_| f.write_str("…"))
    }
}

impl fmt::Display for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = if self.title.is_empty() {
            ""
        } else {
            writeln!(f, "{}", TerminalText(&self.title))?;
            "  "
        };
        for entry in &self.entries {
            let Finding { cause, a, b, .. } = entry.first();
            write!(f, "{indent}{}", cause.summary())?;
            if let Some(part) = entry.part() {
                write!(f, ": {}", TerminalText(&part))?;
            }
            writeln!(f)?;
            if let Some((word, name)) = entry.first().place.name() {
                writeln!(f, "{indent}  {word} {}", TerminalText(name))?;
            }
            writeln!(f, "{indent}  {}", TerminalText(&entry.detail()))?;
            if let (Some(a), Some(b)) = (a, b) {
                writeln!(f, "{indent}  A: {}", TerminalText(a))?;
                writeln!(f, "{indent}  B: {}", TerminalText(b))?;
            }
        }
        if !self.follows.is_empty() {
            let shown = self.follows.iter().take(MOST_FOLLOWERS);
            let shown: Vec<_> = shown.map(|it| TerminalText(it).to_string()).collect();
            let is_cut = self.follows.len() > MOST_FOLLOWERS;
            let more = if is_cut { " and more" } else { "" };
            writeln!(f, "{indent}with that: {}{more}", shown.join(", "))?;
        }
        Ok(())
    }
}

/// Lines that each end in a newline. An identical pair has none.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.groups().iter().try_for_each(|group| group.fmt(f))?;
        if self.omitted > 0 {
            writeln!(f, "and {} more, of the same causes", self.omitted)?;
        }
        let mut gap = "\n";
        for cause in self.causes() {
            if let Some(cure) = cause.cure() {
                writeln!(f, "{gap}cure ({}): {cure}", cause.summary())?;
                gap = "";
            }
        }
        Ok(())
    }
}
