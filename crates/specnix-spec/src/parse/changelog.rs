//! `%changelog`. A build needs only the newest date.

use super::sections::{Heading, prose_lines};
use super::{Parser, Result};
use crate::{ChangelogEntry, WarningKind};

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

impl Parser<'_, '_> {
    pub(super) fn changelog(&mut self, heading: &Heading) -> Result {
        let Some(newest) = self.content_line()? else {
            return Ok(());
        };
        self.only_once(heading, 0)?;
        self.spec.changelog_time = entry_time(&newest.text);
        if self.spec.changelog_time.is_none() {
            self.expander.warn(WarningKind::BadChangelog);
        }
        let rest = self.section_text()?;
        let entries = &mut self.packaging.changelog;
        for line in [newest.text.as_str()].into_iter().chain(prose_lines(&rest)) {
            if let Some(time) = entry_time(line) {
                let (author, text) = (author(line), String::new());
                entries.push(ChangelogEntry { time, author, text });
            } else if let Some(entry) = entries.last_mut() {
                entry.text.extend([line, "\n"]);
            }
        }
        Ok(())
    }
}

/// What follows the date, which has two more words if it gives a time of day.
fn author(line: &str) -> String {
    let words: Vec<_> = line[1..].split_ascii_whitespace().collect();
    words[if words[3].contains(':') { 6 } else { 4 }..].join(" ")
}

/// Reads `* Wed Jan 01 2025 …`, which means noon, or `* Wed Jan 1 10:30:00 UTC 2025 …`.
///
/// Every zone is taken as UTC, since the machine's zone files must not change a build.
fn entry_time(line: &str) -> Option<u64> {
    let mut words = line.strip_prefix('*')?.split_ascii_whitespace().skip(1);
    let month = words.next()?;
    let month = (0..).zip(MONTHS).find(|(_, name)| *name == month)?.0;
    let day = number(words.next()?, 1..=31)?;
    let (mut year, mut seconds) = (words.next()?, 12 * 3600);
    if let [hour, minute, second] = year.split(':').collect::<Vec<_>>()[..] {
        seconds =
            number(hour, 0..=23)? * 3600 + number(minute, 0..=59)? * 60 + number(second, 0..=59)?;
        year = words.nth(1)?;
    }
    // Years start in March here, so that the leap day comes last.
    let months = number(year, 1990..=2999)? * 12 + month - 2;
    let year = months / 12;
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (months % 12 * 153 + 2) / 5 + day;
    Some((days - 719_469) * 86400 + seconds)
}

fn number(word: &str, range: std::ops::RangeInclusive<u64>) -> Option<u64> {
    word.parse().ok().filter(|number| range.contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_become_seconds() {
        assert_eq!(entry_time("* Wed Jan 01 2025 A"), Some(1_735_732_800));
        assert_eq!(entry_time("* Thu Feb 29 2024 A"), Some(1_709_208_000));
        assert_eq!(
            entry_time("* Thu Oct 6 06:48:39 UTC 2016 A"),
            Some(1_475_736_519)
        );
        assert_eq!(entry_time("* Wed January 01 2025 A"), None);
    }
}
