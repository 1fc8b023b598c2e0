//! Compares two runs of bytes that hold no further container.

use std::ops::{Range, RangeInclusive};

use super::excerpt::{hex_near, text_near};
use super::pairing::Pairing;
use super::{Cause, Finding, marks};

/// Shorter runs of printable bytes arise by chance, and longer ones are data.
const STRING_LENGTHS: RangeInclusive<usize> = 4..=(64 << 10);
/// Past this many lines or strings, known causes are not looked for beside an unknown one.
const MOST_RECORDS: usize = 2_000_000;
/// The most unpaired ones that are searched for marks.
const MOST_SEARCHED: usize = 20_000;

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
    let (mut findings, mut stop) = walk(bytes, form, moved, &[Vec::new(), Vec::new()]);
    if stop.is_none() && (findings.is_empty() || form == Form::Data) {
        return Compared {
            findings,
            unknown_at: None,
        };
    }
    let records = Records::compare(bytes, form);
    // Strings that only changed places look to the walk as if their marks had changed.
    if records.were_searched && (stop.is_some() || records.are_all_paired) {
        findings.clone_from(&records.findings);
    }
    if findings.is_empty() {
        stop = stop.or(Some([common_prefix(bytes[0], bytes[1]); 2]));
    } else if form == Form::Data {
        // A linker puts a string of another length elsewhere.
        (_, stop) = walk(bytes, form, moved, &records.marked);
    }
    let rest = stop.and_then(|at| unexplained(bytes, at, form, &records));
    let unknown_at = stop.filter(|_| rest.is_some()).map(|[at, _]| at);
    findings.splice(..0, rest);
    Compared {
        findings,
        unknown_at,
    }
}

/// Goes through both sides in step, for as long as every difference is accounted for.
///
/// Returns the causes that it met, and where it stopped. It steps over what is in `skipped`.
fn walk(
    [a, b]: [&[u8]; 2],
    form: Form,
    moved: Moved<'_>,
    skipped: &[Vec<Range<usize>>; 2],
) -> (Vec<Finding>, Option<[usize; 2]>) {
    let mut findings = Vec::new();
    let (mut i, mut j) = (0, 0);
    let mut has_shifted = false;
    let mut skips = skipped.each_ref().map(|it| it.iter().peekable());
    loop {
        let [end_a, end_b] = skips
            .each_mut()
            .map(|it| it.peek().map_or(usize::MAX, |it| it.start));
        let (end_a, end_b) = (end_a.clamp(i, a.len()), end_b.clamp(j, b.len()));
        let same = common_prefix(&a[i..end_a], &b[j..end_b]);
        (i, j) = (i + same, j + same);
        let here = [(0, i), (1, j)].map(|(side, at)| skips[side].next_if(|it| it.start <= at));
        if here != [None, None] {
            i = here[0].map_or(i, |it| it.end.max(i));
            j = here[1].map_or(j, |it| it.end.max(j));
            has_shifted = true;
            continue;
        }
        if i == a.len() && j == b.len() {
            return (findings, None);
        }
        if let Some(width) = moved([i, j]) {
            (i, j) = (i + width, j + width);
            continue;
        }
        let run = |is_in: fn(u8) -> bool| {
            [&a[i..], &b[j..]].map(|it| it.iter().take_while(|it| is_in(**it)).count())
        };
        let backwards = a[i - same..i].iter().rev();
        let before = backwards.take_while(|it| is_printable(**it)).count();
        let (after, zeros) = (run(is_printable), run(|it| it == 0));
        let strings = [&a[i - before..i + after[0]], &b[j - before..j + after[1]]];
        let [step_a, step_b] =
            if form != Form::Code && after != [0, 0] && blame(strings, &mut findings) {
                has_shifted |= after[0] != after[1];
                after
            } else if has_shifted && zeros != [0, 0] {
                // A string of another length changes the padding of all that is aligned after it.
                zeros
            } else {
                return (findings, Some([i, j]));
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

fn is_printable(byte: u8) -> bool {
    matches!(byte, b'\t' | b' '..=b'~' | 0x80..=0xf4)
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

/// The lines or strings of two sides, compared with no regard to their order.
#[derive(Default)]
struct Records<'a> {
    findings: Vec<Finding>,
    /// On each side, in order, those that the findings account for.
    marked: [Vec<Range<usize>>; 2],
    /// On each side, those that have no counterpart.
    alone: [Vec<&'a [u8]>; 2],
    were_searched: bool,
    are_all_paired: bool,
}

impl<'a> Records<'a> {
    fn compare(bytes: [&'a [u8]; 2], form: Form) -> Self {
        let lists = bytes.map(|bytes| records(bytes, form));
        let mut pairing = Pairing::new(lists.each_ref().map(Vec::as_slice)).by(|it| *it);
        let mut found = Self {
            were_searched: lists.iter().all(|it| it.len() < MOST_RECORDS)
                && pairing.alone().count() <= MOST_SEARCHED,
            ..Self::default()
        };
        if found.were_searched {
            pairing = pairing.by(|it| marks::masked(it));
        }
        for (side, record) in pairing.alone() {
            found.alone[side as usize].push(*record);
        }
        for pair in pairing.pairs().filter(|[a, b]| a != b) {
            let is_marked = blame(pair.map(|it| *it), &mut found.findings);
            for (side, &record) in pair.into_iter().enumerate() {
                if is_marked {
                    found.marked[side].push(range_in(bytes[side], record));
                } else {
                    found.alone[side].push(record);
                }
            }
        }
        found.marked[1].sort_by_key(|it| it.start);
        found.are_all_paired = found.were_searched && found.alone.iter().all(Vec::is_empty);
        found
    }
}

/// Where a slice of `whole` lies in it.
pub(super) fn range_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Describes what no mark accounts for.
fn unexplained(
    bytes: [&[u8]; 2],
    at: [usize; 2],
    form: Form,
    records: &Records<'_>,
) -> Option<Finding> {
    let texts = || [0, 1].map(|side| text_near(bytes[side], at[side]));
    let line = || memchr::memchr_iter(b'\n', &bytes[0][..at[0]]).count() + 1;
    Some(match form {
        Form::Strings if records.are_all_paired => return None,
        Form::Text if records.are_all_paired => {
            let detail = format!("the same lines in another order, from line {}", line());
            Finding::new(Cause::MemberOrder, detail).showing(texts())
        }
        Form::Text => {
            let detail = format!("the text differs, from line {}", line());
            Finding::new(Cause::Unknown, detail).showing(texts())
        }
        Form::Strings => {
            let shown = |alone: &Vec<&[u8]>| text_near(alone.first().unwrap_or(&&[][..]), 0);
            let finding = Finding::new(Cause::Unknown, "it holds other strings");
            finding.showing(records.alone.each_ref().map(shown))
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
            let runs = bytes.split(|&byte| !is_printable(byte));
            // A date or a path is never this short, and most noise is.
            let strings = runs.filter(|it| it.len() >= 6 && str::from_utf8(it).is_ok());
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
    let detail = format!("{amount}, from offset {:#x}", at[0]);
    Finding::new(Cause::Unknown, detail).showing(excerpts)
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
        assert_eq!(
            causes(b"/b/x\n/b/y\n", b"/b/y\n/b/x\n"),
            [Cause::MemberOrder]
        );
        assert_eq!(causes(b"a.o\n", b"a.o"), [Cause::Unknown]);
    }
}
