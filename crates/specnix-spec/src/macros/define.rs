//! `%define`, `%global`, `%undefine` and macro files.

use super::scan::{self, BLANKS};
use super::table::{Body, Macro};
use super::{Expander, Result};
use crate::diagnostic::brief;
use crate::file::Place;
use crate::{ErrorKind, SpecFile, WarningKind};

/// The start of a definition: `name` or `name(options)`.
struct Head<'a> {
    name: &'a str,
    options: Option<&'a str>,
}

/// Splits a definition into its head and what follows the blanks after that.
fn split_head(text: &str) -> Result<(Head<'_>, &str)> {
    let text = text.trim_start_matches(BLANKS);
    let (name, mut rest) = text.split_at(scan::name_length(text));
    let mut options = None;
    if let Some(inner) = rest.strip_prefix('(') {
        let unclosed = || ErrorKind::Unclosed { text: brief(text) };
        let (letters, after) = inner.split_once(')').ok_or_else(unclosed)?;
        (options, rest) = (Some(letters), after);
    }
    Ok((Head { name, options }, rest.trim_start_matches(BLANKS)))
}

/// Splits off a body: text in braces, or a logical line with one level of backslashes removed.
fn split_body(text: &str) -> Result<(String, &str)> {
    let unclosed = || ErrorKind::Unclosed { text: brief(text) };
    if text.starts_with('{') {
        let length = scan::use_length(text).ok_or_else(unclosed)?;
        return Ok((text[1..length - 1].into(), &text[length..]));
    }
    let line = scan::logical_line(text);
    if line.unclosed {
        return Err(unclosed());
    }
    let (mut written, rest) = text.split_at(line.length);
    let mut body = String::with_capacity(written.len());
    while let Some((plain, escaped)) = written.split_once('\\') {
        let mut chars = escaped.chars();
        body.push_str(plain);
        body.push(chars.next().unwrap_or('\\'));
        written = chars.as_str();
    }
    body.push_str(written);
    body.truncate(body.trim_end_matches([' ', '\t', '\n', '\r']).len());
    Ok((body, rest))
}

impl Expander<'_> {
    /// Defines a global macro whose name is known to be good.
    pub(crate) fn set(&mut self, name: &str, body: &str) {
        self.table
            .push(Macro::global(name, Body::Text(body.into())));
    }

    /// Removes the latest definition of a name that is known to be good.
    pub(crate) fn unset(&mut self, name: &str) {
        self.table.pop(name);
    }

    pub(crate) fn add_override(&mut self, name: &str, body: &str) {
        self.table
            .add_override(Macro::global(name, Body::Text(body.into())));
    }

    pub(crate) fn is_parametric(&mut self, name: &str) -> bool {
        let definition = self.table.get(name);
        definition.is_some_and(|found| matches!(found.body, Body::Parametric { .. }))
    }

    pub(crate) fn undefine(&mut self, name: &str) -> Result {
        self.check_name(name)?;
        self.table.pop(name);
        Ok(())
    }

    /// Reads the definition at the start of `text`, and returns what follows its line ends.
    pub(super) fn define_from<'a>(&mut self, text: &'a str, global: bool) -> Result<&'a str> {
        let (head, rest) = split_head(text)?;
        let (body, rest) = split_body(rest)?;
        self.define(&head, body, global)?;
        Ok(rest.trim_start_matches(['\n', '\r']))
    }

    /// Takes all of `text` as `NAME BODY`, with backslashes and line ends as they are.
    pub(crate) fn define_whole(&mut self, text: &str, global: bool) -> Result {
        let (head, body) = split_head(text)?;
        self.define(&head, body.into(), global)
    }

    /// Defines the macros of a file. As in rpm, a line that does not start with `%` is ignored.
    pub(crate) fn load(&mut self, file: &SpecFile) -> Result {
        file.check()?;
        let outer = self.place.take();
        let text = file.text();
        let (mut start, mut line) = (0, 1);
        while start < text.len() {
            let end = start + scan::logical_line(&text[start..]).length;
            let written = &text[start..end];
            if let Some(definition) = written.trim_start_matches(BLANKS).strip_prefix('%') {
                self.charge(written.len())?;
                self.place = Some(Place {
                    file: file.clone(),
                    bytes: start..end,
                    line,
                });
                self.define_from(definition, false)?;
            }
            line += 1 + written.matches('\n').count();
            start = end + 1;
        }
        self.place = outer;
        Ok(())
    }

    fn define(&mut self, head: &Head, mut text: String, global: bool) -> Result {
        let name = head.name;
        self.check_name(name)?;
        if text.is_empty() {
            return Err(ErrorKind::EmptyMacro { name: name.into() });
        }
        if global {
            let earlier = self.warnings.len();
            text = self.expand_keeping_quotes(&text)?;
            if text.trim().is_empty() {
                self.blame_failed_commands(earlier, name);
            }
        }
        self.table.push(Macro {
            name: name.into(),
            body: match head.options {
                Some(options) => Body::Parametric {
                    options: options.into(),
                    text,
                },
                None => Body::Text(text),
            },
            level: if global { 0 } else { self.table.level() },
            place: self.place.clone(),
        });
        Ok(())
    }

    /// Tells the warnings from `first` on that they left a macro empty.
    fn blame_failed_commands(&mut self, first: usize, name: &str) {
        for warning in &mut self.warnings[first..] {
            if let WarningKind::ShellFailed { emptied, .. } = warning.kind_mut() {
                emptied.get_or_insert_with(|| name.into());
            }
        }
    }

    fn check_name(&self, name: &str) -> Result {
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if !starts_well || name == "_" || self.table.is_builtin(name) {
            return Err(ErrorKind::BadMacroName { name: brief(name) });
        }
        Ok(())
    }
}
