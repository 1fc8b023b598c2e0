//! Finds the sections that hold GPU code in objects, archives, shared libraries and programs.

use object::elf::{ELFMAG, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, archive};

use super::container::take_part;
use super::{FatbinError, bundle};

/// Whole programs' code is in the first; the second holds `-rdc` code that is not linked yet.
const CUDA_SECTIONS: [&[u8]; 2] = [b".nv_fatbin", b"__nv_relfatbin"];
const HIP_SECTION: &[u8] = b".hip_fatbin";

/// The bytes of a section, by what they hold.
pub(super) enum Section<'a> {
    /// CUDA fat binaries.
    Fatbins(&'a [u8]),
    /// HIP offload bundles.
    Bundles(&'a [u8]),
    /// One entry of a bundle, after its name. `-fgpu-rdc` gives each a section.
    Entry(&'a [u8], &'a [u8]),
}

/// Whether an ELF section of this name holds CUDA fat binaries or HIP offload bundles.
pub fn is_code_section(name: &[u8]) -> bool {
    CUDA_SECTIONS.contains(&name) || name == HIP_SECTION
}

/// The sections with GPU code of an ELF file or an archive, in stored order.
pub(super) fn sections(file: &[u8]) -> Result<Vec<Section<'_>>, FatbinError> {
    let mut sections = Vec::new();
    if file.starts_with(&archive::THIN_MAGIC) {
        return Err(FatbinError::ThinArchive);
    } else if file.starts_with(&archive::MAGIC) {
        for member in ArchiveFile::parse(file)?.members() {
            // An archive may hold any file; only its objects are linked.
            let member = member?.data(file)?;
            if member.starts_with(&ELFMAG) {
                read_elf(member, &mut sections)?;
            }
        }
    } else if file.starts_with(&ELFMAG) {
        read_elf(file, &mut sections)?;
    } else {
        return Err(FatbinError::NotBinary);
    }
    Ok(sections)
}

fn read_elf<'a>(elf: &'a [u8], found: &mut Vec<Section<'a>>) -> Result<(), FatbinError> {
    let sections = FileHeader64::<LittleEndian>::parse(elf)?.sections(LittleEndian, elf)?;
    let mut allowance = elf.len();
    for section in sections.iter() {
        let name = sections.section_name(LittleEndian, section)?;
        let mut data = || take_part(section.data(LittleEndian, elf)?, &mut allowance);
        if CUDA_SECTIONS.contains(&name) {
            found.push(Section::Fatbins(data()?));
        } else if name == HIP_SECTION {
            found.push(Section::Bundles(data()?));
        } else if let Some(entry) = name.strip_prefix(bundle::MAGIC) {
            found.push(Section::Entry(entry, data()?));
        }
    }
    Ok(())
}
