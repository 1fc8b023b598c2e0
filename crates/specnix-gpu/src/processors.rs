//! What is known of each of AMD's GPUs, and the architecture that a GPU's ELF file is for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use object::LittleEndian;
use object::elf::{EM_AMDGPU, EM_CUDA, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use serde::Deserialize;

use super::{Arch, FatbinError, ImageKind};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Processor {
    number: u8,
    #[serde(default)]
    features: Vec<String>,
}

static PROCESSORS: LazyLock<BTreeMap<Arch, Processor>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/gpu/amd-processors.toml"))
        .expect("the built-in table is valid")
});

/// Each of AMD's processors, after the number that a code object's flags give it.
pub fn amd_processors() -> impl Iterator<Item = (u8, Arch)> {
    PROCESSORS.iter().map(|(arch, it)| (it.number, *arch))
}

/// Whether an architecture sets a feature that its processor is known to lack.
pub(super) fn sets_a_missing_feature(arch: Arch) -> bool {
    PROCESSORS.get(&arch.processor()).is_some_and(|processor| {
        (arch.features()).any(|(name, _)| !processor.features.iter().any(|it| it == name))
    })
}

/// Which kind of image an ELF file is, unless it is the host's.
pub(super) fn kind_of(elf: &[u8]) -> Option<ImageKind> {
    let header = FileHeader64::<LittleEndian>::parse(elf).ok()?;
    match header.e_machine(LittleEndian) {
        EM_CUDA => Some(ImageKind::Cubin),
        EM_AMDGPU => Some(ImageKind::CodeObject),
        _ => None,
    }
}

/// The architecture that a cubin or a code object states of itself.
///
/// A cubin does not state the suffix `f`, so one for `sm_100f` counts as `sm_100`.
pub(super) fn arch_of(elf: &[u8]) -> Result<Arch, FatbinError> {
    let header = FileHeader64::<LittleEndian>::parse(elf)?;
    let flags = header.e_flags(LittleEndian).0;
    let [low, next, ..] = flags.to_le_bytes();
    let version = header.e_ident().abi_version;
    let arch = match header.e_machine(LittleEndian) {
        EM_CUDA if version < 8 => Arch::sm(low.into(), (flags & 0x800 != 0).then_some('a')),
        EM_CUDA => Arch::sm(
            next.into(),
            (flags & 0x8 != 0 || is_noted_as_chip_specific(header, elf)?).then_some('a'),
        ),
        _ => (PROCESSORS.iter())
            .find(|(_, processor)| processor.number == low)
            .map(|(arch, _)| {
                // Each has two bits: absent, any, off or on. Before version 2 they meant otherwise.
                let setting = |bits: u8| (version >= 2 && bits & 2 != 0).then_some(bits & 1 != 0);
                arch.with_features(setting(next >> 2), setting(next))
            }),
    };
    arch.ok_or(FatbinError::UnknownProcessor(flags))
}

/// Since CUDA 13, a record of `.nv.compat` marks `sm_90a` and its kin, and no flag does.
fn is_noted_as_chip_specific(
    header: &FileHeader64<LittleEndian>,
    cubin: &[u8],
) -> Result<bool, FatbinError> {
    const CHIP_SPECIFIC: u8 = 9;
    /// In this format, the record's last two bytes are the size of a value that follows it.
    const SIZED: u8 = 4;

    let sections = header.sections(LittleEndian, cubin)?;
    let Some((_, section)) = sections.section_by_name(LittleEndian, b".nv.compat") else {
        return Ok(false);
    };
    let mut records = section.data(LittleEndian, cubin)?;
    while let Some((&[format, attribute, low, high], rest)) = records.split_first_chunk() {
        if attribute == CHIP_SPECIFIC {
            return Ok(low != 0);
        }
        let size = if format == SIZED {
            u16::from_le_bytes([low, high])
        } else {
            0
        };
        records = rest.get(size.into()..).unwrap_or_default();
    }
    Ok(false)
}
