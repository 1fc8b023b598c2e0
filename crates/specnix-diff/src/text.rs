//! A report as text for a terminal.

use std::fmt;

use super::groups::Group;
use super::{Finding, Report};

/// Template arguments can fill a screen. JSON and the page have names whole.
const LONGEST_LINE: usize = 300;
const MOST_FOLLOWERS: usize = 8;

/// Text from a file, made safe for a terminal.
pub struct TerminalText<'a>(pub &'a str);

impl fmt::Display for TerminalText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.chars();
        for character in characters.by_ref().take(LONGEST_LINE) {
            if character.is_control() {
                write!(f, "{}", character.escape_default())?;
            } else {
                write!(f, "{character}")?;
            }
        }
        characters.next().map_or(Ok(()), |_| f.write_str("…"))
    }
}

impl fmt::Display for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = if self.title.is_empty() {
            ""
        } else {
            writeln!(f, "{}", TerminalText(&self.title))?;
            "  "
        };
        for entry in &self.entries {
            let Finding { cause, a, b, .. } = entry.first();
            write!(f, "{indent}{}", cause.summary())?;
            if let Some(part) = entry.part() {
                write!(f, ": {}", TerminalText(&part))?;
            }
            writeln!(f)?;
            if let Some((word, name)) = entry.first().place.name() {
                writeln!(f, "{indent}  {word} {}", TerminalText(name))?;
            }
            writeln!(f, "{indent}  {}", TerminalText(&entry.detail()))?;
            if let (Some(a), Some(b)) = (a, b) {
                writeln!(f, "{indent}  A: {}", TerminalText(a))?;
                writeln!(f, "{indent}  B: {}", TerminalText(b))?;
            }
        }
        if !self.follows.is_empty() {
            let shown = self.follows.iter().take(MOST_FOLLOWERS);
            let shown: Vec<_> = shown.map(|it| TerminalText(it).to_string()).collect();
            let is_cut = self.follows.len() > MOST_FOLLOWERS;
            let more = if is_cut { " and more" } else { "" };
            writeln!(f, "{indent}with that: {}{more}", shown.join(", "))?;
        }
        Ok(())
    }
}

/// Lines that each end in a newline. An identical pair has none.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.groups().iter().try_for_each(|group| group.fmt(f))?;
        if self.omitted > 0 {
            writeln!(f, "and {} more, of the same causes", self.omitted)?;
        }
        let mut gap = "\n";
        for cause in self.causes() {
            if let Some(fix) = cause.fix() {
                writeln!(f, "{gap}fix ({}): {fix}", cause.summary())?;
                gap = "";
            }
        }
        Ok(())
    }
}
