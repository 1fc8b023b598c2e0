//! What a program or shared library asks of the loader, and what it offers.

use std::io::Read;
use std::path::Path;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable};
use object::{LittleEndian, ReadCache, ReadRef};

use super::Error;

/// The start of a 64-bit, little-endian ELF file.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";

#[derive(Debug, Default)]
pub(super) struct Linkage {
    pub(super) soname: Option<String>,
    /// Whether it is a shared object and not a program.
    pub(super) is_library: bool,
    /// The symbol versions that it defines.
    pub(super) versions: Vec<String>,
    pub(super) needed: Vec<String>,
    /// Libraries, each with a symbol version that it must define.
    pub(super) needed_versions: Vec<(String, String)>,
    pub(super) search_paths: Vec<SearchPath>,
}

/// A `RUNPATH` or an `RPATH`, and where the file holds it.
#[derive(Debug)]
pub(super) struct SearchPath {
    pub(super) text: String,
    text_at: u64,
    entry_at: u64,
    /// The bytes of the dynamic section after its entry.
    later_entries: Vec<u8>,
}

impl SearchPath {
    /// The bytes, and their place in the file, that make it this shorter text. An empty one goes.
    pub(super) fn shortened_to(&self, text: &str) -> (u64, Vec<u8>) {
        if text.is_empty() {
            (self.entry_at, self.later_entries.clone())
        } else {
            // The old end stays, since a symbol's name may share it.
            (self.text_at, [text.as_bytes(), &[0]].concat())
        }
    }
}

impl Linkage {
    /// `None` for a file that is not x86-64 code. GPU code objects are ELF files too.
    pub(super) fn of(path: &Path) -> Result<Option<Self>, Error> {
        let mut file = fs_err::File::open(path)?;
        let mut start = Vec::new();
        (&mut file)
            .take(MAGIC.len() as u64)
            .read_to_end(&mut start)?;
        if start != MAGIC {
            return Ok(None);
        }
        Self::read(&ReadCache::new(file.into_file())).map_err(|source| Error::Elf {
            path: path.to_owned(),
            source,
        })
    }

    fn read<'a>(data: impl ReadRef<'a>) -> object::Result<Option<Self>> {
        let (header, endian) = (FileHeader64::<LittleEndian>::parse(data)?, LittleEndian);
        if header.e_machine(endian) != elf::EM_X86_64 {
            return Ok(None);
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let sections = header.sections(endian, data)?;
        let mut linkage = Self {
            is_library: header.e_type(endian) == elf::ET_DYN,
            ..Self::default()
        };
        let table = sections.dynamic_table(endian, data)?;
        for entry in &table {
            match entry.tag {
                elf::DT_SONAME => linkage.soname = Some(text(table.string(entry)?)),
                elf::DT_NEEDED => linkage.needed.push(text(table.string(entry)?)),
                // Only this tells a position-independent program from a library.
                elf::DT_DEBUG => linkage.is_library = false,
                _ => {}
            }
        }
        linkage.search_paths = search_paths(&sections, data)?;
        if let Some((definitions, link)) = sections.gnu_verdef(endian, data)? {
            let strings = sections.strings(endian, data, link)?;
            for definition in definitions {
                let (definition, mut names) = definition?;
                let names_the_file = definition.vd_flags.get(endian).contains(elf::VER_FLG_BASE);
                if let Some(name) = names.next()?.filter(|_| !names_the_file) {
                    linkage.versions.push(text(name.name(endian, strings)?));
                }
            }
        }
        if let Some((needs, link)) = sections.gnu_verneed(endian, data)? {
            let strings = sections.strings(endian, data, link)?;
            for need in needs {
                let (need, versions) = need?;
                let library = text(need.file(endian, strings)?);
                for version in versions {
                    let version = text(version?.name(endian, strings)?);
                    linkage.needed_versions.push((library.clone(), version));
                }
            }
        }
        Ok(Some(linkage))
    }
}

fn search_paths<'a, R: ReadRef<'a>>(
    sections: &SectionTable<'a, FileHeader64<LittleEndian>, R>,
    data: R,
) -> object::Result<Vec<SearchPath>> {
    let endian = LittleEndian;
    let section = sections
        .iter()
        .find(|it| it.sh_type(endian) == elf::SHT_DYNAMIC);
    let (Some(section), Some((entries, link))) = (section, sections.dynamic(endian, data)?) else {
        return Ok(Vec::new());
    };
    let strings = sections.strings(endian, data, link)?;
    let strings_at = sections.section(link)?.sh_offset(endian);
    let mut found = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if [elf::DT_RUNPATH, elf::DT_RPATH].contains(&entry.d_tag(endian)) {
            found.push(SearchPath {
                text: String::from_utf8_lossy(entry.string(endian, strings)?).into_owned(),
                text_at: strings_at + entry.d_val(endian),
                entry_at: section.sh_offset(endian) + (index * size_of_val(entry)) as u64,
                later_entries: object::bytes_of_slice(&entries[index + 1..]).to_vec(),
            });
        }
    }
    Ok(found)
}
