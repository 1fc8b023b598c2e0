//! Reads what a sandboxed process prints.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

use regex::Regex;

/// A longer line of a log is passed on in pieces.
const LONGEST_LINE: u64 = 64 << 10;

/// Gives `take` each line of a log as it is, and as it may be shown.
pub fn for_each_line(
    log: impl Read,
    mut take: impl FnMut(&[u8], &str) -> io::Result<()>,
) -> io::Result<()> {
    let (mut log, mut line) = (BufReader::new(log), Vec::new());
    while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        take(&line, &printable(&line))?;
        line.clear();
    }
    Ok(())
}

/// A line without colours and other control codes, with which it could drive a terminal.
pub fn printable(line: &[u8]) -> String {
    static CONTROLS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0a-\x1f\x7f-\x9f]").expect("it is valid")
    });
    let line = String::from_utf8_lossy(line);
    CONTROLS.replace_all(line.trim_end(), "").into_owned()
}
