//! A report as a person reads it: by file, with like findings of several architectures joined.

use std::collections::{BTreeSet, HashMap};

use super::{Finding, Place, Report};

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
