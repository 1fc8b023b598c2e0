//! The macro language: turns text with `%` in it into text without.

mod builtins;
mod call;
mod define;
mod expression;
mod getopt;
mod host_calls;
mod lua;
mod prep;
mod scan;
mod table;

use std::collections::BTreeSet;
use std::rc::Rc;

pub use getopt::{Arguments, BadOption};
pub use prep::prep_call;
pub(super) use scan::logical_line;
use table::{Macro, Table};

use super::file::Place;
use super::{ErrorKind, Host, Located, SpecFile, Switches, Warning, WarningKind, limits};

type Result<T = ()> = std::result::Result<T, ErrorKind>;

/// Stands on both sides of the text of a `%{quote:}`, until that text is an argument or output.
const QUOTE: char = '\x1f';

/// What one expansion is charged on top of its length, so that empty macros are not free.
const CALL_COST: usize = 64;

/// The macros of one evaluation, and all else that expanding can change.
pub(super) struct Expander<'host> {
    host: &'host mut dyn Host,
    table: Table,
    /// The lines being expanded.
    pub place: Option<Place>,
    /// The number and path of each `Source` so far, as declared.
    pub sources: Vec<(u32, String)>,
    /// The same for each `Patch`.
    pub patches: Vec<(u32, String)>,
    /// The names that the host was asked for.
    pub included: Vec<String>,
    /// The spec, and the files that it has read.
    pub files: Vec<SpecFile>,
    /// The names that were left as written since the caller last cleared this.
    pub undefined: Vec<Undefined>,
    /// The macros being expanded, outermost first. An error leaves them here to be reported.
    active: Vec<Rc<Macro>>,
    /// The arguments of each running parametric macro, for Lua.
    calls: Vec<Arguments>,
    depth: usize,
    bytes_left: usize,
    warnings: Vec<Warning>,
    lua: Option<lua::LuaState>,
}

/// A use of a macro that has no definition.
pub(super) struct Undefined {
    pub name: String,
    /// The outermost and the innermost macro in whose body it stood.
    within: Vec<Rc<Macro>>,
}

impl<'host> Expander<'host> {
    pub(super) fn new(host: &'host mut dyn Host) -> Self {
        let mut table = Table::default();
        builtins::install(&mut table);
        prep::install(&mut table);
        Self {
            host,
            table,
            place: None,
            sources: Vec::new(),
            patches: Vec::new(),
            included: Vec::new(),
            files: Vec::new(),
            undefined: Vec::new(),
            active: Vec::new(),
            calls: Vec::new(),
            depth: 0,
            bytes_left: limits::EXPANSION_BYTES,
            warnings: Vec::new(),
            lua: None,
        }
    }

    /// Expands every macro in a text.
    pub(super) fn expand(&mut self, text: &str) -> Result<String> {
        let mut out = self.expand_keeping_quotes(text)?;
        if out.contains(QUOTE) {
            out.retain(|c| c != QUOTE);
        }
        Ok(out)
    }

    fn expand_keeping_quotes(&mut self, text: &str) -> Result<String> {
        let mut out = String::with_capacity(text.len());
        self.expand_into(text, &mut out)?;
        Ok(out)
    }

    fn expand_into(&mut self, text: &str, out: &mut String) -> Result {
        self.charge(text.len())?;
        self.descend("macros")?;
        let result = self.expand_each(text, out);
        self.depth -= 1;
        result
    }

    fn expand_each(&mut self, mut text: &str, out: &mut String) -> Result {
        while let Some((plain, rest)) = text.split_once('%') {
            out.push_str(plain);
            text = self.expand_one(rest, out)?;
        }
        out.push_str(text);
        Ok(())
    }

    fn descend(&mut self, what: &'static str) -> Result {
        if self.depth >= limits::DEPTH {
            return Err(ErrorKind::TooDeep { what });
        }
        self.depth += 1;
        Ok(())
    }

    /// Counts text against the limit.
    pub(super) fn charge(&mut self, bytes: usize) -> Result {
        self.bytes_left = self.bytes_left.saturating_sub(bytes + CALL_COST);
        if self.bytes_left == 0 {
            return Err(ErrorKind::TooMuchText);
        }
        Ok(())
    }

    pub(super) fn take_switches(&mut self) -> Switches {
        Switches {
            read: std::mem::take(&mut self.table.switches),
            files: std::mem::take(&mut self.files),
        }
    }

    /// Forgets the macros that an error left, so that the next line can be read.
    pub(super) fn recover(&mut self) {
        self.active.clear();
        self.calls.clear();
        while self.table.level() > 0 {
            self.table.leave_scope();
        }
    }

    pub(super) fn used_overrides(&self) -> BTreeSet<String> {
        self.table.used_overrides()
    }

    /// Warns about the current line.
    pub(super) fn warn(&mut self, kind: WarningKind) {
        if self.warnings.len() < limits::WARNINGS {
            self.warnings.push(self.locate(kind));
        }
    }

    pub(super) fn warn_undefined(
        &mut self,
        Undefined { name, within }: Undefined,
        section: Option<crate::Section>,
    ) {
        // It stops a build, so other warnings must not crowd it out.
        let is_undefined = |it: &Warning| matches!(it.kind(), WarningKind::UndefinedMacro { .. });
        if self.warnings.len() >= limits::WARNINGS && self.warnings.iter().any(is_undefined) {
            return;
        }
        let used = within.first().map_or(name.as_str(), |outer| &outer.name);
        let place = self.place_of_use(Some(used));
        let warning = Located::new(WarningKind::UndefinedMacro { name, section }, place);
        self.warnings.push(with_definitions(warning, &within));
    }

    /// The warnings, less those repeated because the preamble was read twice.
    pub(super) fn into_warnings(mut self) -> Vec<Warning> {
        let mut seen = BTreeSet::new();
        self.warnings
            .retain(|warning| seen.insert(warning.to_string()));
        self.warnings
    }

    /// Places something at the current line, within the macros being expanded.
    pub(super) fn locate<Kind>(&self, kind: Kind) -> Located<Kind> {
        let place = self.place_of_use(self.active.first().map(|outer| &*outer.name));
        with_definitions(Located::new(kind, place), &self.outermost_and_innermost())
    }

    fn place_of_use(&self, name: Option<&str>) -> Option<Place> {
        let place = self.place.as_ref()?;
        let forms = [("%{", "}"), ("%{", ""), ("%", "")];
        let spellings = name.map(|name| forms.map(|(open, close)| format!("{open}{name}{close}")));
        let used = (spellings.iter().flatten()).find(|spelling| place.text().contains(*spelling));
        Some(place.narrowed(used.map(String::as_str)))
    }

    fn outermost_and_innermost(&self) -> Vec<Rc<Macro>> {
        let mut ends: Vec<_> = self.active.first().into_iter().cloned().collect();
        ends.extend(self.active.last().cloned());
        ends.dedup_by(|a, b| Rc::ptr_eq(a, b));
        ends
    }
}

fn with_definitions<Kind>(mut located: Located<Kind>, macros: &[Rc<Macro>]) -> Located<Kind> {
    for definition in macros {
        if let Some(place) = &definition.place {
            located.add_definition(&definition.name, place);
        }
    }
    located
}
