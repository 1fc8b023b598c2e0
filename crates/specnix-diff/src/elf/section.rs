//! Compares one section of two files, function by function where it holds code.

use std::collections::HashMap;
use std::ops::Range;

use object::elf;

use super::addresses::{Addresses, SectionByte};
use super::file::Section;
use crate::bytes::{self, Form};
use crate::limits::{Failure, Scope, both};
use crate::names::lossy;
use crate::pairing::Pairing;
use crate::{Cause, Finding, marks};

/// A symbol's bytes, or those between it and the next.
struct Piece<'a> {
    name: &'a [u8],
    is_gap: bool,
    range: Range<usize>,
}

/// No finding means that all that differs has only moved.
pub(super) fn compare(
    sections: [&Section<'_>; 2],
    addresses: &Addresses<'_>,
    scope: &Scope,
) -> Result<Vec<Finding>, Failure> {
    let [a, b] = sections;
    if sections.iter().any(|it| it.kind == elf::SHT_NOBITS) {
        if addresses.is_reordered && a.kind == b.kind {
            // Only the padding between its parts has changed.
            return Ok(Vec::new());
        }
        let finding = Finding::new(Cause::Unknown, "it reserves another amount of memory");
        let sizes = sections.map(|it| format!("{} bytes", it.size));
        return Ok(vec![finding.showing(sizes)]);
    }
    let contents = both(sections, |it| it.contents(scope))?;
    if contents[0] == contents[1] {
        return Ok(vec![Finding::repacked()]);
    }
    let form = if a.is_code() {
        Form::Code
    } else if a.kind == elf::SHT_STRTAB || a.flags.contains(elf::SHF_STRINGS) {
        Form::Strings
    } else {
        Form::Data
    };
    let compare = |ranges: [&Range<usize>; 2]| {
        let moved = |at: [usize; 2]| {
            let spots = [0, 1].map(|side| SectionByte {
                section: sections[side],
                offset: ranges[side].start + at[side],
            });
            let fits = |width: &usize| [0, 1].iter().all(|&it| at[it] + width <= ranges[it].len());
            addresses.moved(spots).filter(fits)
        };
        let bytes = [0, 1].map(|side| &contents[side][ranges[side].clone()]);
        bytes::compare_moved(bytes, form, &moved)
    };

    let mut findings = Vec::new();
    if form == Form::Code || addresses.is_reordered {
        let pieces = [0, 1].map(|side| pieces(sections[side], contents[side].len()));
        findings = by_symbol(&pieces, addresses.is_reordered, |it| compare(it).findings);
    }
    if form != Form::Code {
        let mut whole = compare([&(0..contents[0].len()), &(0..contents[1].len())]);
        if addresses.is_reordered {
            whole.findings.retain(|it| it.cause != Cause::Unknown);
        } else if let Some(at) = whole.unknown_at {
            let symbol = a.symbol_before(at).filter(|it| it.range.contains(&at));
            whole.findings[0].place.symbol = symbol.map(|it| lossy(it.name));
        }
        findings.extend(whole.findings);
    }
    Ok(findings)
}

fn pieces<'a>(section: &Section<'a>, len: usize) -> Vec<Piece<'a>> {
    let gap = |name, range| Piece {
        name,
        is_gap: true,
        range,
    };
    let mut pieces = Vec::new();
    let (mut previous, mut end) = (&b""[..], 0);
    for symbol in section.symbols.iter().filter(|it| it.range.end <= len) {
        pieces.push(gap(previous, end..symbol.range.start));
        pieces.push(Piece {
            name: symbol.name,
            is_gap: false,
            range: symbol.range.clone(),
        });
        (previous, end) = (symbol.name, symbol.range.end);
    }
    pieces.push(gap(previous, end..len));
    pieces
}

fn by_symbol(
    pieces: &[Vec<Piece<'_>>; 2],
    is_reordered: bool,
    compare: impl Fn([&Range<usize>; 2]) -> Vec<Finding>,
) -> Vec<Finding> {
    let pairing = Pairing::new(pieces.each_ref().map(Vec::as_slice))
        .by(|it| (it.name, it.is_gap))
        .by(|it| (marks::steady_name(it.name), it.is_gap));
    let mut uses = HashMap::<_, usize>::new();
    for piece in pieces[0].iter().filter(|it| is_reordered && !it.is_gap) {
        *uses.entry(piece.name).or_default() += 1;
    }
    let named = |piece: &Piece<'_>, mut finding: Finding| {
        finding.place.symbol = Some(lossy(piece.name));
        finding
    };

    let alone = pairing.alone().filter(|(_, it)| !it.is_gap);
    let mut findings: Vec<_> = alone
        .map(|(side, it)| named(it, Finding::only_in(side)))
        .collect();
    // In another order, there is no telling which static function of one name is which.
    let is_certain = |it: &Piece<'_>| !it.is_gap && uses.get(it.name).is_none_or(|&it| it == 1);
    for [a, b] in pairing.pairs().filter(|[a, _]| is_certain(a)) {
        let found = compare([&a.range, &b.range]);
        findings.extend(found.into_iter().map(|it| named(a, it)));
    }
    // Between functions that changed or moved, the padding changes too.
    if findings.is_empty() && !is_reordered {
        let mut gaps = pairing.pairs().filter(|[a, _]| a.is_gap);
        findings.extend(gaps.find_map(|[a, b]| {
            let mut finding = compare([&a.range, &b.range]).pop()?;
            if !a.name.is_empty() {
                finding.detail += " of the code that follows it";
                finding = named(a, finding);
            }
            Some(finding)
        }));
    }
    findings
}
