//! The parts of an ELF file that a comparison needs, of any class and byte order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;

use object::read::elf::{CompressionHeader, FileHeader, SectionHeader, Sym};
use object::{Endianness, elf};

use crate::limits::{Damage, LARGEST_LOAD, Scope};

/// Stands for bytes that follow all that the headers describe.
const TRAILER: &[u8] = b"(appended data)";

pub(super) struct Elf<'a> {
    pub kind: elf::FileType,
    pub machine: elf::Machine,
    pub sections: Vec<Section<'a>>,
}

#[derive(Default)]
pub(super) struct Section<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub size: u64,
    pub stored: &'a [u8],
    compression: Option<elf::CompressionType>,
    /// In order. None overlaps another.
    pub symbols: Vec<Symbol<'a>>,
}

/// A function or variable.
pub(super) struct Symbol<'a> {
    pub name: &'a [u8],
    /// Its bytes within its section.
    pub range: Range<usize>,
}

impl<'a> Elf<'a> {
    pub(super) fn parse(bytes: &'a [u8], scope: &Scope) -> Result<Self, Damage> {
        match object::FileKind::parse(bytes)? {
            object::FileKind::Elf32 => Self::of::<elf::FileHeader32<Endianness>>(bytes, scope),
            _ => Self::of::<elf::FileHeader64<Endianness>>(bytes, scope),
        }
    }

    fn of<H: FileHeader<Endian = Endianness>>(
        bytes: &'a [u8],
        scope: &Scope,
    ) -> Result<Self, Damage> {
        let header = H::parse(bytes)?;
        let endian = header.endian()?;
        let table = header.sections(endian, bytes)?;
        let end_of = |start: H::Word, size: usize| start.into().saturating_add(size as u64);
        let segments = header.program_headers(endian, bytes)?;
        let mut end = u64::max(
            end_of(header.e_shoff(endian), size_of_val(table.iter().as_slice())),
            end_of(header.e_phoff(endian), size_of_val(segments)),
        );
        let mut sections = Vec::new();
        for section in table.iter() {
            let data = section.data(endian, bytes)?;
            if !data.is_empty() {
                end = end.max(end_of(section.sh_offset(endian), data.len()));
            }
            let name = table.section_name(endian, section)?;
            // Any number of sections may share one name and one body.
            scope.spend(name.len() + data.len())?;
            let compression = section.compression(endian, bytes)?.map(|it| it.0);
            let header_size = compression.map_or(0, size_of_val);
            sections.push(Section {
                name,
                kind: section.sh_type(endian),
                flags: section.sh_flags(endian),
                address: section.sh_addr(endian).into(),
                size: section.sh_size(endian).into(),
                stored: data.get(header_size..).unwrap_or_default(),
                compression: compression.map(|it| it.ch_type(endian)),
                symbols: Vec::new(),
            });
        }
        add_symbols(&mut sections, header, bytes, scope)?;
        let trailer = usize::try_from(end).ok().and_then(|end| bytes.get(end..));
        sections.push(Section {
            name: TRAILER,
            stored: trailer.unwrap_or_default(),
            ..Section::default()
        });
        Ok(Self {
            kind: header.e_type(endian),
            machine: header.e_machine(endian),
            sections,
        })
    }
}

fn add_symbols<'a, H: FileHeader<Endian = Endianness>>(
    sections: &mut [Section<'a>],
    header: &H,
    bytes: &'a [u8],
    scope: &Scope,
) -> Result<(), Damage> {
    let endian = header.endian()?;
    let is_amd = header.e_machine(endian) == elf::EM_AMDGPU;
    let table = header.sections(endian, bytes)?;
    let mut symbols = table.symbols(endian, bytes, elf::SHT_SYMTAB)?;
    if symbols.is_empty() {
        symbols = table.symbols(endian, bytes, elf::SHT_DYNSYM)?;
    }
    for (index, symbol) in symbols.enumerate() {
        let home = symbols.symbol_section(endian, symbol, index)?;
        let Some(section) = home.and_then(|it| sections.get_mut(it.0)) else {
            continue;
        };
        let start = symbol.st_value(endian).into().wrapping_sub(section.address);
        let end = start.saturating_add(symbol.st_size(endian).into());
        let is_unsized_kernel = start == end && is_amd && symbol.st_type() == elf::STT_FUNC;
        if let (Ok(start), Ok(end)) = (usize::try_from(start), usize::try_from(end))
            && (start < end || is_unsized_kernel)
            && end as u64 <= section.size
            && section.compression.is_none()
        {
            let name = symbols.symbol_name(endian, symbol)?;
            scope.spend(name.len())?;
            let range = start..end;
            section.symbols.push(Symbol { name, range });
        }
    }
    for section in sections {
        let (symbols, stored) = (&mut section.symbols, section.stored);
        symbols.sort_unstable_by_key(|it| (it.range.start, Reverse(it.range.end), it.name));
        symbols.dedup_by(|later, first| later.range.start < first.range.end);
        let mut next = stored.len();
        for Symbol { range, .. } in symbols.iter_mut().rev() {
            if range.start == range.end {
                let code = stored.get(range.start..next).unwrap_or_default();
                range.end += without_padding(code).len();
            }
            next = range.start;
        }
    }
    Ok(())
}

/// A generator of AMD assembly states no sizes, so a kernel runs up to the padding before the next.
fn without_padding(mut code: &[u8]) -> &[u8] {
    const S_NOP: u32 = 0xbf80_0000;
    const S_CODE_END: u32 = 0xbf9f_0000;
    while let Some((rest, last)) = code.split_last_chunk()
        && matches!(u32::from_le_bytes(*last), 0 | S_NOP | S_CODE_END)
    {
        code = rest;
    }
    code
}

impl<'a> Section<'a> {
    pub(super) fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }

    /// Its bytes, unpacked.
    pub(super) fn contents(&self, scope: &Scope) -> Result<Cow<'a, [u8]>, Damage> {
        let mut decoder: Box<dyn Read> = match self.compression {
            None => return Ok(Cow::Borrowed(self.stored)),
            Some(elf::ELFCOMPRESS_ZLIB) => Box::new(flate2::bufread::ZlibDecoder::new(self.stored)),
            Some(elf::ELFCOMPRESS_ZSTD) => {
                Box::new(zstd::Decoder::with_buffer(self.stored).map_err(Damage::Stream)?)
            }
            Some(_) => return Err(Damage::Inconsistent("a section's compression is unknown")),
        };
        let mut unpacked = Vec::new();
        while unpacked.len() as u64 <= LARGEST_LOAD {
            let read = decoder.by_ref().take(1 << 20).read_to_end(&mut unpacked);
            match read.map_err(Damage::Stream)? {
                0 => return Ok(Cow::Owned(unpacked)),
                read => scope.spend(read)?,
            }
        }
        Err(Damage::TooLarge)
    }

    /// The last symbol that starts at or before an offset.
    pub(super) fn symbol_before(&self, offset: usize) -> Option<&Symbol<'a>> {
        let after = self.symbols.partition_point(|it| it.range.start <= offset);
        self.symbols[..after].last()
    }
}
