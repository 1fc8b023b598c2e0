//! The other files that a file names: a header's includes, and a program's libraries.

use std::path::Path;

use memchr::memmem;
use object::Endianness;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader};

/// A name that is looked for in a list of folders.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Need {
    /// `#include "…"`, which may also lie beside the file.
    Quoted(String),
    Angled(String),
    Library(String),
}

/// Every include of a text, whatever the conditions around it.
pub(super) fn includes(text: &[u8]) -> Vec<Need> {
    let include_at = |at: usize| {
        let before = text[..at].trim_ascii_end();
        (before.ends_with(b"#") || before.ends_with(b"__has_")).then_some(())?;
        let rest = &text[at + "include".len()..];
        let rest = rest
            .strip_prefix(b"_next")
            .unwrap_or(rest)
            .trim_ascii_start();
        let rest = rest.strip_prefix(b"(").unwrap_or(rest).trim_ascii_start();
        let (opening, rest) = rest.split_first()?;
        let name = str::from_utf8(&rest[..memchr::memchr3(b'"', b'>', b'\n', rest)?]).ok()?;
        match opening {
            b'"' => Some(Need::Quoted(name.into())),
            b'<' => Some(Need::Angled(name.into())),
            _ => None,
        }
    };
    let places = memmem::find_iter(text, "include");
    places.filter_map(include_at).collect()
}

/// Gives nothing for a file that is no ELF file.
pub(super) fn libraries(file: &Path) -> Option<Vec<Need>> {
    let file = &ReadCache::new(fs_err::File::open(file).ok()?);
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, file).ok()?;
    let (entries, strings) = sections.dynamic(endian, file).ok()??;
    let strings = sections.strings(endian, file, strings).ok()?;
    let needed = entries.iter().filter(|it| it.tag(endian) == DT_NEEDED);
    let names = needed.filter_map(|it| str::from_utf8(it.string(endian, strings).ok()?).ok());
    Some(names.map(|name| Need::Library(name.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_are_found_and_prose_is_not() {
        let text = b"#include <a.h>\n #  include_next\"b c.h\"\n#if __has_include (<d>)\n\
                     #include MACRO\n// include \"/etc/secret\"\n#include";
        let expected = [
            Need::Angled("a.h".into()),
            Need::Quoted("b c.h".into()),
            Need::Angled("d".into()),
        ];
        assert_eq!(includes(text), expected);
    }
}
