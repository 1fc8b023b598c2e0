//! The functions in a cubin, a PTX text or an AMD code object.

use std::sync::LazyLock;

use object::LittleEndian;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use regex::bytes::Regex;

use super::container::take_part;
use super::{FatbinError, ImageKind};

/// A kernel, or a device function that was not inlined.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel<'a> {
    /// Its mangled name.
    pub name: String,
    /// Its machine code, or its PTX text.
    pub code: &'a [u8],
}

/// The functions in an image's unpacked contents, in the order of their addresses.
pub fn kernels(kind: ImageKind, contents: &[u8]) -> Result<Vec<Kernel<'_>>, FatbinError> {
    match kind {
        ImageKind::Cubin => of_cubin(contents),
        ImageKind::Ptx => Ok(of_ptx(contents)),
        ImageKind::CodeObject => of_code_object(contents),
        ImageKind::Other => Ok(Vec::new()),
    }
}

impl<'a> Kernel<'a> {
    fn new(name: &[u8], code: &'a [u8]) -> Self {
        let name = String::from_utf8_lossy(name).into_owned();
        Self { name, code }
    }
}

/// Each function has a section of its own.
fn of_cubin(cubin: &[u8]) -> Result<Vec<Kernel<'_>>, FatbinError> {
    let sections = FileHeader64::<LittleEndian>::parse(cubin)?.sections(LittleEndian, cubin)?;
    let (mut kernels, mut allowance) = (Vec::new(), cubin.len());
    for section in sections.iter() {
        let name = sections.section_name(LittleEndian, section)?;
        if let Some(name) = name.strip_prefix(b".text.") {
            let code = take_part(section.data(LittleEndian, cubin)?, &mut allowance)?;
            kernels.push(Kernel::new(take_part(name, &mut allowance)?, code));
        }
    }
    Ok(kernels)
}

/// A definition runs up to the next function, since a fat binary's PTX has lost its indentation.
fn of_ptx(text: &[u8]) -> Vec<Kernel<'_>> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m-u)^(?:\.\w+ +)?\.(?:entry|func) +(?:\([^()]*\) *)?([\w$]+)")
            .expect("the pattern is valid")
    });
    let headings: Vec<_> = HEADING.captures_iter(text).collect();
    let starts = headings.iter().map(|it| it.get_match().start());
    let ends = starts.clone().skip(1).chain([text.len()]);
    let mut kernels = Vec::new();
    for (heading, (start, end)) in headings.iter().zip(starts.zip(ends)) {
        let rest = &text[start..end];
        // A declaration ends before any body begins.
        let has_body = rest.iter().find(|byte| b"{;".contains(byte)) == Some(&b'{');
        if let Some(last) = memchr::memmem::rfind(rest, b"\n}").filter(|_| has_body) {
            kernels.push(Kernel::new(&heading[1], &rest[..last + 2]));
        }
    }
    kernels
}

fn of_code_object(elf: &[u8]) -> Result<Vec<Kernel<'_>>, FatbinError> {
    let sections = FileHeader64::<LittleEndian>::parse(elf)?.sections(LittleEndian, elf)?;
    let mut symbols = sections.symbols(LittleEndian, elf, SHT_SYMTAB)?;
    if symbols.is_empty() {
        symbols = sections.symbols(LittleEndian, elf, SHT_DYNSYM)?;
    }
    let mut places = Vec::new();
    // A linker lets names share their ends, so together they may be longer than their table.
    let mut allowance = elf.len().saturating_mul(4);
    for (index, symbol) in symbols.enumerate() {
        let name = take_part(symbols.symbol_name(LittleEndian, symbol)?, &mut allowance)?;
        let section = symbols.symbol_section(LittleEndian, symbol, index)?;
        if let Some(section) = section.filter(|_| symbol.st_type() == STT_FUNC) {
            let (address, size) = (symbol.st_value(LittleEndian), symbol.st_size(LittleEndian));
            places.push(((section.0, address), name, size));
        }
    }
    places.sort_unstable();

    let mut functions = Vec::new();
    for &(place @ (index, address), name, size) in &places {
        let section = sections.section(object::SectionIndex(index))?;
        let offset = |address: u64| {
            usize::try_from(address.checked_sub(section.sh_addr(LittleEndian))?).ok()
        };
        let data = section.data(LittleEndian, elf)?;
        // Assembly written by hand seldom states a size, and then runs up to the next function.
        let next = places.get(places.partition_point(|other| other.0 <= place));
        let end = match next {
            _ if size > 0 => address.checked_add(size).and_then(offset),
            Some(&((same, next), ..)) if same == index => offset(next),
            _ => Some(data.len()),
        };
        let code = (offset(address).zip(end)).and_then(|(start, end)| data.get(start..end));
        let code = code.ok_or(FatbinError::Damaged("a function lies outside its section"))?;
        functions.push(Kernel::new(name, take_part(code, &mut allowance)?));
    }
    Ok(functions)
}
