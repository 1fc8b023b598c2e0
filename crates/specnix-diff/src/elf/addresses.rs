//! Tells an address that has moved from a number that has changed.
//!
//! When one part of a linked file grows, every reference across it changes. There is no
//! disassembler here: a word counts as an address if, read as one, it leads to the same thing on
//! both sides. After a link in another order only what has a symbol is checked, so a second change
//! can hide behind the first.

use object::elf;

use super::file::{Elf, Section};
use crate::marks;

/// How far alignment, or an operand after the address, may put a reference off its target.
const SLACK: u64 = 32;
const LONGEST_STRING: usize = 4096;

/// Where the sections of two linked files lie.
pub(super) struct Addresses<'a> {
    /// For each side, the loaded sections by address.
    maps: [Vec<&'a Section<'a>>; 2],
    is_x86: bool,
    is_fixed: bool,
    /// The files were linked in another order, so anything may be anywhere in its section.
    pub is_reordered: bool,
}

/// A byte of a section.
#[derive(Clone, Copy)]
pub(super) struct SectionByte<'a> {
    pub section: &'a Section<'a>,
    pub offset: usize,
}

#[derive(Clone, Copy)]
enum Word {
    /// Four bytes that count from their own end.
    Relative,
    /// An address of this many bytes.
    Absolute(usize),
}

impl<'a> Addresses<'a> {
    pub(super) fn of(files: &'a [Elf<'a>; 2]) -> Self {
        let map = |file: &'a Elf<'a>| {
            let is_loaded = |it: &&Section| it.address != 0 && !it.flags.contains(elf::SHF_TLS);
            let mut loaded: Vec<_> = file.sections.iter().filter(is_loaded).collect();
            loaded.sort_by_key(|it| (it.address, it.size));
            loaded
        };
        Self {
            maps: files.each_ref().map(map),
            is_x86: files[0].machine == elf::EM_X86_64,
            is_fixed: files[0].kind == elf::ET_EXEC,
            is_reordered: false,
        }
    }

    /// If the spots lie in an address that has only moved, the number of bytes to its end.
    pub(super) fn moved(&self, spots: [SectionByte<'_>; 2]) -> Option<usize> {
        let SectionByte { section, offset } = spots[0];
        if section.address == 0 {
            return None;
        }
        let is_x86_code = self.is_x86 && section.is_code();
        let words: &[Word] = match (section.is_code(), self.is_fixed) {
            (true, true) => &[Word::Relative, Word::Absolute(4)],
            (true, false) => &[Word::Relative],
            (false, _) => &[Word::Absolute(8), Word::Relative],
        };
        let starts_of = |&word: &Word| (0..word.width()).map(move |it| (word, it));
        let mut starts = words.iter().flat_map(starts_of);
        starts.find_map(|(word, back)| {
            let start = offset.checked_sub(back)?;
            let can_start = match word {
                Word::Relative if is_x86_code => follows_x86_reference(&section.stored[..start]),
                _ => is_x86_code || start % word.width() == 0,
            };
            if !can_start {
                return None;
            }
            let targets = [word.target(spots[0], back)?, word.target(spots[1], back)?];
            let leads_to_same = |bias: u64| {
                let target = |side: usize| self.locate(side, targets[side].wrapping_add(bias));
                let (Some(a), Some(b)) = (target(0), target(1)) else {
                    return false;
                };
                // In data, only jump tables and kernel descriptors are relative.
                let is_possible = section.is_code() || a.section.is_code() || word.width() == 8;
                is_possible && self.are_same(a, b, section.is_code())
            };
            let has_moved = [0, 1, 4].into_iter().any(leads_to_same);
            has_moved.then(|| word.width() - back)
        })
    }

    fn locate(&self, side: usize, address: u64) -> Option<SectionByte<'a>> {
        let map = &self.maps[side];
        let section = *map[..map.partition_point(|it| it.address <= address)].last()?;
        let offset = address - section.address;
        let offset = Some(offset).filter(|&it| it < section.size.saturating_add(SLACK))?;
        let offset = usize::try_from(offset).ok()?;
        Some(SectionByte { section, offset })
    }

    fn are_same(&self, a: SectionByte<'_>, b: SectionByte<'_>, from_code: bool) -> bool {
        if a.section.name != b.section.name {
            return false;
        }
        if a.offset == b.offset || (a.in_symbol().is_some() && a.in_symbol() == b.in_symbol()) {
            return true;
        }
        // A small constant in GPU code reads as the address of the code that follows it.
        if from_code && !self.is_x86 && a.section.is_code() {
            return false;
        }
        let growth = a.section.size.abs_diff(b.section.size);
        let has_grown_past =
            growth > 0 && a.offset.abs_diff(b.offset) as u64 <= growth.saturating_add(SLACK);
        self.is_reordered || has_grown_past || are_same_string(a, b)
    }
}

impl<'a> SectionByte<'a> {
    fn in_symbol(self) -> Option<(&'a [u8], usize)> {
        let symbol = self.section.symbol_before(self.offset)?;
        Some((symbol.name, self.offset - symbol.range.start))
    }

    fn string(self) -> Option<&'a [u8]> {
        let rest = self.section.stored.get(self.offset..)?;
        let end = memchr::memchr(0, &rest[..rest.len().min(LONGEST_STRING)])?;
        Some(&rest[..end]).filter(|it| !it.is_empty() && !self.section.is_code())
    }
}

fn are_same_string(a: SectionByte<'_>, b: SectionByte<'_>) -> bool {
    let strings = a.string().zip(b.string());
    strings.is_some_and(|(a, b)| a == b || marks::explain([a, b]).is_some())
}

impl Word {
    fn width(self) -> usize {
        match self {
            Self::Relative => 4,
            Self::Absolute(width) => width,
        }
    }

    /// Where the word that starts `back` bytes before a spot leads.
    fn target(self, spot: SectionByte<'_>, back: usize) -> Option<u64> {
        let start = spot.offset.checked_sub(back)?;
        let end = start + self.width();
        let bytes = spot.section.stored.get(start..end)?;
        Some(match self {
            Self::Relative => {
                let step = i32::from_le_bytes(bytes.try_into().ok()?);
                let here = spot.section.address.wrapping_add(end as u64);
                here.wrapping_add_signed(step.into())
            }
            Self::Absolute(_) => bytes.iter().rfold(0, |sum, &it| sum << 8 | u64::from(it)),
        })
    }
}

/// Whether code ends with a call, a jump, or an operand that counts from the instruction pointer.
fn follows_x86_reference(code: &[u8]) -> bool {
    match code {
        [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f] => true,
        [.., operand] => operand & 0xc7 == 0x05,
        [] => false,
    }
}
