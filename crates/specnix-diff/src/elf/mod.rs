//! Compares two ELF files, section by section.
//!
//! Most sections of a changed file differ only because another does. So they are compared in the
//! order of their [`Role`], and a later one is only named once an earlier one accounts for it.

mod addresses;
mod file;
mod section;

use std::collections::HashMap;

use addresses::Addresses;
use file::{Elf, Section};
use object::elf::{self, SHT_NOBITS, SHT_NOTE, SHT_NULL, SHT_PROGBITS, SHT_STRTAB};

use super::bytes::{self, Form};
use super::limits::{Failure, Scope, both};
use super::names::{lossy, readable_name};
use super::pairing::Pairing;
use super::report::{as_follower, fold};
use super::{Cause, Finding, device, marks};

const DATA_TYPES: [elf::SectionType; 4] = [SHT_NULL, SHT_PROGBITS, SHT_NOBITS, SHT_NOTE];

/// What a section is to the comparison.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    DeviceCode,
    /// Code and data.
    Content,
    /// The names of symbols, sections and sources.
    Names,
    /// Offsets and indexes, which change when anything moves.
    Table,
    /// Describes the content, and changes with it.
    Description,
    /// A checksum of the rest.
    Identity,
}

impl Role {
    fn of(section: &Section<'_>) -> Self {
        let begins = |prefix: &&str| section.name.starts_with(prefix.as_bytes());
        let starts = |prefixes: &[&str]| prefixes.iter().any(begins);
        // Until it is linked, a cubin gives its data sections types of NVIDIA's own.
        let holds_data =
            starts(&[".nv.constant", ".nv.global"]) || DATA_TYPES.contains(&section.kind);
        let is_gpu =
            specnix_gpu::is_code_section(section.name) || specnix_gpu::is_container(section.stored);
        if is_gpu && !section.stored.is_empty() {
            Self::DeviceCode
        } else if starts(&[".note.gnu.build-id", ".gnu_debuglink", ".gnu_debugaltlink"]) {
            Self::Identity
        } else if section.kind == SHT_STRTAB || starts(&[".debug_str", ".debug_line_str"]) {
            Self::Names
        } else if section.name == b".note"
            || starts(&[".debug", ".gdb_index", ".gnu_debugdata", ".nv_debug", ".nv.info"])
            || starts(&[".nv.merc", ".nv.capmerc"])
            // A debug file keeps the sizes of the sections that it lacks.
            || (section.kind == SHT_NOBITS && !starts(&[".bss", ".tbss", ".nv."]))
        {
            Self::Description
        } else if !holds_data
            || starts(&[".eh_frame", ".gcc_except_table", ".sframe", ".relro_pad"])
        {
            Self::Table
        } else {
            Self::Content
        }
    }
}

/// The findings so far, and the sections that differ because of them.
#[derive(Default)]
struct Tally {
    findings: Vec<Finding>,
    followers: Vec<String>,
    has_moved: bool,
}

/// Compares two files that differ.
pub(super) fn compare(bytes: [&[u8]; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    let scope = &scope.deeper()?;
    let files = both(bytes, |bytes| Elf::parse(bytes, scope))?;
    let [a, b] = &files;
    if (a.machine, a.kind) != (b.machine, b.kind) {
        let finding = Finding::new(Cause::Kind, "they are ELF files of another type or machine");
        let shown = [a, b].map(|it| format!("type {}, machine {}", it.kind, it.machine));
        return Ok(vec![finding.showing(shown)]);
    }
    let sections = Pairing::new([&a.sections[..], &b.sections[..]])
        .by(|it| it.name)
        .by(|it| marks::steady_name(it.name));
    let differ = |[a, b]: &[&Section<'_>; 2]| a.size != b.size || a.stored != b.stored;
    let mut changed: Vec<_> = sections.pairs().filter(differ).collect();
    changed.sort_by_key(|[a, _]| Role::of(a));

    let mut tally = Tally {
        has_moved: !sections.is_complete() || changed.iter().any(|[a, b]| a.size != b.size),
        ..Tally::default()
    };
    let mut addresses = Addresses::of(&files);
    let order = function_order(&files);
    addresses.is_reordered = order.is_some();
    tally.findings.extend(order);
    let mut alone: Vec<_> = sections.alone().collect();
    alone.sort_by_key(|(_, section)| Role::of(section));
    for (side, section) in alone {
        if Role::of(section) == Role::Table && !tally.findings.is_empty() {
            tally.followers.push(lossy(section.name));
        } else {
            tally.add(section, vec![Finding::only_in(side)]);
        }
    }
    for pair in changed {
        let found = tally.compare(pair, &addresses, scope)?;
        if found.iter().any(|it| it.cause == Cause::KernelOrder) {
            // The host's functions came in the same objects as the kernels.
            tally.findings.retain(|it| it.cause != Cause::MemberOrder);
            addresses.is_reordered = true;
        }
        tally.add(pair[0], found);
    }
    let in_sections = tally.finish();
    Ok(in_sections.unwrap_or_else(|| bytes::compare(bytes, Form::Data)))
}

impl Tally {
    fn compare(
        &mut self,
        pair: [&Section<'_>; 2],
        addresses: &Addresses<'_>,
        scope: &Scope,
    ) -> Result<Vec<Finding>, Failure> {
        let role = Role::of(pair[0]);
        let is_explained = !self.findings.is_empty();
        Ok(match role {
            Role::DeviceCode => device::compare(pair.map(|it| it.stored), scope)?,
            Role::Table if is_explained && (self.has_moved || addresses.is_reordered) => Vec::new(),
            Role::Description | Role::Identity if is_explained => Vec::new(),
            Role::Identity => {
                let finding = Finding::new(Cause::BuildId, "all else in the file is equal");
                // A note's header and a debug link's name come first, and the checksum last.
                let start = |it: &Section<'_>| match it.kind {
                    SHT_NOTE => it.stored.len().min(16),
                    _ => it.stored.len().saturating_sub(4),
                };
                let id = |it: &Section<'_>| {
                    hex::encode(&it.stored[start(it)..it.stored.len().min(start(it) + 32)])
                };
                vec![finding.showing(pair.map(id))]
            }
            Role::Names => {
                self.has_moved = true;
                let mut found = section::compare(pair, addresses, scope)?;
                // Other code has other names.
                if self.findings.iter().any(|it| !it.cause.is_mark()) {
                    found.retain(|it| it.cause.is_mark());
                }
                found
            }
            _ => section::compare(pair, addresses, scope)?,
        })
    }

    /// A section that differs and gave no finding of its own follows from the others.
    fn add(&mut self, section: &Section<'_>, found: Vec<Finding>) {
        let name = lossy(section.name);
        if found.is_empty() {
            self.followers.push(match Role::of(section) {
                Role::Content => format!("addresses in {name}"),
                Role::Identity => "the build id".to_owned(),
                _ => name.clone(),
            });
        }
        for mut finding in found {
            finding.place.section.get_or_insert_with(|| name.clone());
            self.findings.push(finding);
        }
    }

    /// `None` means that the difference is in no section.
    fn finish(self) -> Option<Vec<Finding>> {
        let key = |it: &Finding| {
            it.cause
                .is_mark()
                .then(|| (it.cause, it.place.arch.clone(), it.place.image.clone()))
        };
        let mut findings = fold(self.findings, key, as_follower);
        let first = findings.first_mut()?;
        self.followers.into_iter().for_each(|it| first.also(it));
        Some(findings)
    }
}

/// Notes functions that both files have, in another order.
fn function_order(files: &[Elf<'_>; 2]) -> Option<Finding> {
    let functions = files.each_ref().map(|file| {
        let code = file.sections.iter().filter(|it| it.is_code());
        let mut names: Vec<_> = code.flat_map(|it| &it.symbols).map(|it| it.name).collect();
        let mut uses = HashMap::<_, usize>::new();
        for &name in &names {
            *uses.entry(name).or_default() += 1;
        }
        names.retain(|name| uses[name] == 1);
        names
    });
    let pairing = Pairing::new(functions.each_ref().map(Vec::as_slice))
        .by(|it| *it)
        .by(|it| marks::steady_name(it));
    let first = pairing.first_reordered()?;
    let finding = Finding::new(Cause::MemberOrder, "the same functions in another order");
    Some(finding.showing(first.map(|it| readable_name(&lossy(it)))))
}
