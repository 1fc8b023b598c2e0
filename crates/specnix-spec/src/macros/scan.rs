//! Finds where a macro use, a definition or a continued line ends.
//!
//! All that matters here is ASCII, so every position returned is a character boundary.

pub(super) const BLANKS: [char; 2] = [' ', '\t'];

/// The length of the leading run of letters, digits and `_`.
pub(super) fn name_length(text: &str) -> usize {
    let in_name = |c: &u8| c.is_ascii_alphanumeric() || *c == b'_';
    text.bytes().take_while(in_name).count()
}

/// The length of the macro use that follows a `%`, unless its bracket is never closed.
pub(super) fn use_length(text: &str) -> Option<usize> {
    let (open, close) = match text.bytes().next() {
        Some(b'{') => (b'{', b'}'),
        Some(b'(') => (b'(', b')'),
        Some(b'[') => (b'[', b']'),
        _ => {
            let rest = text.trim_start_matches(['!', '?']);
            let rest = rest.strip_prefix('-').unwrap_or(rest);
            let rest = &rest[name_length(rest)..];
            let rest = rest
                .strip_prefix("**")
                .or(rest.strip_prefix(['*', '#']))
                .unwrap_or(rest);
            return Some(text.len() - rest.len());
        }
    };
    let mut depth = 0_usize;
    let mut bytes = text.bytes().enumerate();
    while let Some((i, byte)) = bytes.next() {
        if byte == b'\\' {
            bytes.next();
        } else if byte == open {
            depth += 1;
        } else if byte == close {
            depth -= 1;
            if depth == 0 {
                return Some(i + 1);
            }
        }
    }
    None
}

/// A line, with those that a backslash or an open `%{`, `%(` or `%[` joins to it.
pub(crate) struct LogicalLine {
    /// Its length, without the last line end.
    pub length: usize,
    /// Whether the text ended inside a bracket.
    pub unclosed: bool,
}

/// Measures the first logical line of a text.
pub(crate) fn logical_line(text: &str) -> LogicalLine {
    let bytes = text.as_bytes();
    // Plain brackets count only inside a macro bracket of their own kind.
    let mut open = [0_usize; 3];
    let kind = |bracket: u8| match bracket {
        b'{' | b'}' => 0,
        b'(' | b')' => 1,
        _ => 2,
    };
    let mut i = 0;
    while let Some(&byte) = bytes.get(i) {
        match byte {
            b'\n' if open == [0; 3] => break,
            b'\\' => i += 1,
            b'%' => match bytes.get(i + 1) {
                Some(b'%') => i += 1,
                Some(&bracket @ (b'{' | b'(' | b'[')) => {
                    open[kind(bracket)] += 1;
                    i += 1;
                }
                _ => {}
            },
            b'{' | b'(' | b'[' if open[kind(byte)] > 0 => open[kind(byte)] += 1,
            b'}' | b')' | b']' if open[kind(byte)] > 0 => open[kind(byte)] -= 1,
            _ => {}
        }
        i += 1;
    }
    LogicalLine {
        length: i.min(bytes.len()),
        unclosed: open != [0; 3],
    }
}
