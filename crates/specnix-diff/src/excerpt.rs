//! The few bytes around a difference, for a reader.

use std::fmt::Write;

use super::names::lossy;

const EXCERPT: usize = 120;

/// The line around an offset, cut to a readable length.
pub(super) fn text_near(bytes: &[u8], at: usize) -> String {
    let line_start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |it| it + 1);
    let line_end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |it| at + it);
    let start = line_start.max(at.saturating_sub(EXCERPT / 2));
    let end = line_end.min(start + EXCERPT);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    let (before, after) = (cut(start > line_start), cut(end < line_end));
    format!("{before}{}{after}", lossy(&bytes[start..end]))
}

/// A row of a hex dump.
pub(super) fn hex_near(bytes: &[u8], at: usize) -> String {
    let start = (at - at % 8).saturating_sub(8);
    let row = &bytes[start..bytes.len().min(start + 24)];
    let mut text = format!("{start:#06x} ");
    for byte in row {
        write!(text, " {byte:02x}").expect("a string takes any text");
    }
    let shown = |&byte: &u8| match byte {
        b' '..=b'~' => char::from(byte),
        _ => '.',
    };
    format!("{text}  {}", row.iter().map(shown).collect::<String>())
}
