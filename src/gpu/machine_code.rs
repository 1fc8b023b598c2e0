//! Tells working machine code from a stub.
//!
//! A kernel whose body is compiled out for an architecture is still emitted: it ends at once, or
//! prints a message and traps. What sets it apart is that it never touches global memory.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use object::LittleEndian;
use object::elf::{FileHeader64, SHF_EXECINSTR};
use object::read::elf::{FileHeader, SectionHeader};
use serde::Deserialize;

use super::{Arch, FatbinError, Vendor, kernels};

/// The length of an AMD kernel that holds nothing but `s_endpgm`.
const BARE_END: usize = 4;

/// What an image's functions amount to. A later value outweighs an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MachineCode {
    /// It has no function, as when the unit holds only host code.
    Empty,
    /// No function in it touches global memory.
    Stub,
    /// Some function in it does.
    Real,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    families: Vec<Family>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Family {
    since: Arch,
    instruction_bytes: usize,
    hint_every: Option<usize>,
    shift: u32,
    patterns: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    mask: u64,
    opcodes: BTreeMap<String, u64>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../derivations/gpu/memory-opcodes.toml"))
        .expect("the built-in table is valid")
});

/// Reads the functions of a cubin or a code object.
pub(super) fn classify(elf: &[u8], arch: Arch) -> Result<MachineCode, FatbinError> {
    let mut families = TABLE.families.iter();
    let family = families.rfind(|it| it.since <= arch && it.since.vendor() == arch.vendor());
    let family = family.ok_or(FatbinError::UnknownInstructions(arch))?;
    let mut code = Vec::new();
    match arch.vendor() {
        Vendor::Nvidia => {
            let header = FileHeader64::<LittleEndian>::parse(elf)?;
            for section in header.section_headers(LittleEndian, elf)? {
                if section.sh_flags(LittleEndian).contains(SHF_EXECINSTR) {
                    code.push(section.data(LittleEndian, elf)?);
                }
            }
        }
        Vendor::Amd => {
            let functions = kernels::of_code_object(elf)?;
            let launched = functions.iter().filter(|(_, is_launched)| *is_launched);
            // Library functions may stay behind though no kernel calls them.
            match launched.map(|(kernel, _)| kernel.code.len()).max() {
                None => return Ok(MachineCode::Empty),
                Some(..=BARE_END) => return Ok(MachineCode::Stub),
                Some(_) => code.extend(functions.iter().map(|(function, _)| function.code)),
            }
        }
    }
    Ok(if code.is_empty() {
        MachineCode::Empty
    } else if code.iter().any(|code| family.touches_memory(code)) {
        MachineCode::Real
    } else {
        MachineCode::Stub
    })
}

impl Family {
    fn touches_memory(&self, code: &[u8]) -> bool {
        let is_hint = |index| self.hint_every.is_some_and(|every| index % every == 0);
        code.chunks_exact(self.instruction_bytes)
            .enumerate()
            .filter(|&(index, _)| !is_hint(index))
            .map(|(_, instruction)| instruction.iter().take(8).rev())
            .map(|bytes| bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte)) >> self.shift)
            .any(|bits| {
                self.patterns.iter().any(|Pattern { mask, opcodes }| {
                    opcodes.values().any(|&opcode| bits & mask == opcode)
                })
            })
    }
}
