//! What is known of each of AMD's GPUs, and the architecture that a GPU's ELF file is for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use object::LittleEndian;
use object::elf::{EM_AMDGPU, EM_CUDA, FileHeader64};
use object::read::elf::FileHeader;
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
    toml::from_str(include_str!("../../derivations/gpu/amd-processors.toml"))
        .expect("the built-in table is valid")
});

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

/// The architecture that a cubin's or a code object's own header states.
pub(super) fn arch_of(elf: &[u8]) -> Result<Arch, FatbinError> {
    let header = FileHeader64::<LittleEndian>::parse(elf)?;
    let flags = header.e_flags(LittleEndian).0;
    let [low, next, ..] = flags.to_le_bytes();
    let version = header.e_ident().abi_version;
    let arch = match header.e_machine(LittleEndian) {
        EM_CUDA if version < 8 => Arch::sm(low.into(), (flags & 0x800 != 0).then_some('a')),
        EM_CUDA => Arch::sm(next.into(), (flags & 0x8 != 0).then_some('a')),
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
