//! Compares two runs of bytes that hold no further container.

use std::fmt::Write;

use super::pairing::{Pairing, Side};
use super::report::lossy;
use super::{Cause, Finding, marks};

/// Shorter runs of printable bytes arise by chance, and longer ones are data.
const STRING_LENGTHS: std::ops::RangeInclusive<usize> = 4..=(64 << 10);
/// Past this many lines or strings, known causes are not looked for beside an unknown one.
const MOST_RECORDS: usize = 2_000_000;
/// The most unpaired ones that are searched for marks.
const MOST_SEARCHED: usize = 20_000;
const EXCERPT: usize = 120;

/// What the bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    /// Strings whose order is the linker's to choose.
    Strings,
    /// Anything, with strings in it.
    Data,
    /// Machine code, in which a string is an accident.
    Code,
}

/// Given the offsets where two sides differ, how many bytes from there are an address that moved.
pub(super) type Moved<'a> = &'a dyn Fn([usize; 2]) -> Option<usize>;

/// The findings, and where the first byte that none accounts for lies on the first side.
pub(super) struct Compared {
    pub findings: Vec<Finding>,
    pub unknown_at: Option<usize>,
}

impl Form {
    pub(super) fn of(bytes: [&[u8]; 2]) -> Self {
        let is_text =
            |bytes: &&[u8]| memchr::memchr(0, bytes).is_none() && str::from_utf8(bytes).is_ok();
        if bytes.iter().all(is_text) {
            Self::Text
        } else {
            Self::Data
        }
    }
}

/// No finding means that the bytes are equal, or for [`Form::Strings`] the strings.
pub(super) fn compare(bytes: [&[u8]; 2], form: Form) -> Vec<Finding> {
    compare_moved(bytes, form, &|_| None).findings
}

/// As [`compare`], and addresses that have only moved give no finding.
pub(super) fn compare_moved(bytes: [&[u8]; 2], form: Form, moved: Moved<'_>) -> Compared {
    let mut findings = Vec::new();
    let stop = walk(bytes, form, moved, &mut findings);
    let rest = stop.and_then(|at| unexplained(bytes, at, form, &mut findings));
    let unknown_at = stop.filter(|_| rest.is_some()).map(|[at, _]| at);
    findings.splice(..0, rest);
    Compared {
        findings,
        unknown_at,
    }
}

/// Goes through both sides in step, for as long as every difference is accounted for.
fn walk(
    [a, b]: [&[u8]; 2],
    form: Form,
    moved: Moved<'_>,
    findings: &mut Vec<Finding>,
) -> Option<[usize; 2]> {
    let (mut i, mut j) = (0, 0);
    let mut has_shifted = false;
    loop {
        let same = common_prefix(&a[i..], &b[j..]);
        (i, j) = (i + same, j + same);
        if i == a.len() && j == b.len() {
            return None;
        }
        let before = a[i - same..i].iter().rev().take_while(is_printable).count();
        let after = [&a[i..], &b[j..]].map(|it| it.iter().take_while(is_printable).count());
        let zeros = [&a[i..], &b[j..]].map(|it| it.iter().take_while(|&&it| it == 0).count());
        let strings = [&a[i - before..i + after[0]], &b[j - before..j + after[1]]];

        let [step_a, step_b] = if let Some(width) = moved([i, j]) {
            [width; 2]
        } else if form != Form::Code && after != [0, 0] && blame(strings, findings) {
            has_shifted |= after[0] != after[1];
            after
        } else if has_shifted && zeros != [0, 0] {
            // A string of another length changes the padding of all that is aligned after it.
            zeros
        } else {
            return Some([i, j]);
        };
        (i, j) = (i + step_a, j + step_b);
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    const STRIDE: usize = 256;
    let chunks = a.chunks_exact(STRIDE).zip(b.chunks_exact(STRIDE));
    let whole = chunks.take_while(|(a, b)| a == b).count() * STRIDE;
    let rest = a[whole..].iter().zip(&b[whole..]);
    whole + rest.take_while(|(a, b)| a == b).count()
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "iterators pass it so")]
fn is_printable(byte: &&u8) -> bool {
    matches!(**byte, b'\t' | b' '..=b'~' | 0x80..=0xf4)
}

/// Notes the causes that account for two strings, each once. Returns whether some do.
fn blame(strings: [&[u8]; 2], findings: &mut Vec<Finding>) -> bool {
    let are_strings = strings.iter().all(|it| STRING_LENGTHS.contains(&it.len()));
    let Some(causes) = are_strings.then(|| marks::explain(strings)).flatten() else {
        return false;
    };
    for cause in causes {
        if findings.iter().all(|it| it.cause != cause) {
            let at = common_prefix(strings[0], strings[1]);
            let finding = Finding::new(cause, "a string differs");
            findings.push(finding.showing(strings.map(|it| text_near(it, at))));
        }
    }
    true
}

/// Looks for known causes past the point where the sides part, and describes what is left.
fn unexplained(
    bytes: [&[u8]; 2],
    at: [usize; 2],
    form: Form,
    findings: &mut Vec<Finding>,
) -> Option<Finding> {
    let records = bytes.map(|bytes| records(bytes, form));
    let mut pairing = Pairing::new(records.each_ref().map(Vec::as_slice)).by(|it| *it);
    if pairing.alone().count() <= MOST_SEARCHED {
        pairing = pairing.by(|it| marks::masked(it));
    }
    let mut all_paired = pairing.is_complete() && records.iter().all(|it| it.len() < MOST_RECORDS);
    for [a, b] in pairing.pairs().filter(|[a, b]| a != b) {
        all_paired &= blame([a, b], findings);
    }
    let texts = || [0, 1].map(|side| text_near(bytes[side], at[side]));
    let line = || memchr::memchr_iter(b'\n', &bytes[0][..at[0]]).count() + 1;
    Some(match form {
        Form::Strings if all_paired => return None,
        Form::Text if all_paired => {
            let detail = format!("the same lines in another order, from line {}", line());
            Finding::new(Cause::MemberOrder, detail).showing(texts())
        }
        Form::Text => {
            let detail = format!("the text differs, from line {}", line());
            Finding::new(Cause::Unknown, detail).showing(texts())
        }
        Form::Strings => {
            let first = |side| pairing.alone().find(|it| it.0 == side);
            let shown = |side| first(side).map_or_else(String::new, |it| text_near(it.1, 0));
            let detail = format!("{} strings are on one side only", pairing.alone().count());
            Finding::new(Cause::Unknown, detail).showing([Side::A, Side::B].map(shown))
        }
        Form::Data | Form::Code => unknown_bytes(bytes, at),
    })
}

fn records(bytes: &[u8], form: Form) -> Vec<&[u8]> {
    match form {
        Form::Text => bytes.split(|&it| it == b'\n').take(MOST_RECORDS).collect(),
        Form::Strings => {
            let strings = bytes.split(|&it| it == 0).filter(|it| !it.is_empty());
            strings.take(MOST_RECORDS).collect()
        }
        Form::Data => {
            let runs = bytes.split(|byte| !is_printable(&byte));
            // What is left of a date or a path is never this short, and most noise is.
            let strings = runs.filter(|it| it.len() >= 8 && it.is_ascii());
            strings.take(MOST_RECORDS).collect()
        }
        Form::Code => Vec::new(),
    }
}

fn unknown_bytes([a, b]: [&[u8]; 2], at: [usize; 2]) -> Finding {
    let amount = if a.len() == b.len() {
        let count = a.iter().zip(b).filter(|(a, b)| a != b).count();
        format!("{count} of {} bytes differ", a.len())
    } else {
        format!("{} bytes in A and {} in B", a.len(), b.len())
    };
    let excerpts = [(a, at[0]), (b, at[1])].map(|(bytes, at)| hex_near(bytes, at));
    Finding::new(
        Cause::Unknown,
        format!("{amount}, from offset {:#x}", at[0]),
    )
    .showing(excerpts)
}

/// The line around an offset, cut to a readable length.
fn text_near(bytes: &[u8], at: usize) -> String {
    let line_start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |it| it + 1);
    let line_end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |it| at + it);
    let start = line_start.max(at.saturating_sub(EXCERPT / 2));
    let end = line_end.min(start + EXCERPT);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        cut(start > line_start),
        lossy(&bytes[start..end]),
        cut(end < line_end)
    )
}

/// A row of a hex dump.
fn hex_near(bytes: &[u8], at: usize) -> String {
    let start = (at - at % 8).saturating_sub(8);
    let row = &bytes[start..bytes.len().min(start + 24)];
    let mut text = format!("{start:#06x} ");
    for byte in row {
        write!(text, " {byte:02x}").expect("a string takes any text");
    }
    let shown = |&byte: &u8| {
        if matches!(byte, b' '..=b'~') {
            char::from(byte)
        } else {
            '.'
        }
    };
    format!("{text}  {}", row.iter().map(shown).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn causes(a: &[u8], b: &[u8]) -> Vec<Cause> {
        let findings = compare([a, b], Form::of([a, b]));
        findings.iter().map(|it| it.cause).collect()
    }

    #[test]
    fn padding_after_a_longer_path_is_no_difference_of_its_own() {
        let found = causes(b"/b/one/k.c\0\0\x01\x02", b"/b/three/k.c\0\0\0\0\x01\x02");
        assert_eq!(found, [Cause::BuildPath]);
    }

    #[test]
    fn a_date_hides_no_other_change_before_or_after_it() {
        let both = [Cause::Unknown, Cause::Date];
        assert_eq!(causes(b"\x01\0Jan  1 1970\0", b"\x02\0Dec 25 2026\0"), both);
        assert_eq!(causes(b"Jan  1 1970\0\0", b"Dec 25 2026\0\x02"), both);
        assert_eq!(
            causes(b"x = 1\n# 2026-01-01\n", b"x = 2\n# 2027-01-01\n"),
            both
        );
    }

    #[test]
    fn lines_in_another_order_are_told_from_other_lines() {
        assert_eq!(causes(b"a.o\nb.o\n", b"b.o\na.o\n"), [Cause::MemberOrder]);
        assert_eq!(causes(b"a.o\nb.o\n", b"c.o\na.o\n"), [Cause::Unknown]);
        assert_eq!(causes(b"a.o\n", b"a.o"), [Cause::Unknown]);
    }
}
