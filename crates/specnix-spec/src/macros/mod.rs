//! The macro language: turns text with `%` in it into text without.

mod builtins;
mod call;
mod define;
mod expression;
mod getopt;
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

use super::diagnostic::brief;
use super::file::Place;
use super::{
    ErrorKind, Host, Located, ShellOutput, SourceFile, SpecFile, Switches, Warning, WarningKind,
    limits,
};

type Result<T = ()> = std::result::Result<T, ErrorKind>;

/// Stands on both sides of the text of a `%{quote:}`, until that text is an argument or output.
const QUOTE: char = '\x1f';

/// The folders that do not exist yet. The host knows what will be in them.
const OWN_FOLDERS: [&str; 2] = ["%{_sourcedir}/", "%{_specdir}/"];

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

    fn run(&mut self, command: &str) -> Result<ShellOutput> {
        let mut files = Vec::new();
        for folder in OWN_FOLDERS {
            let folder = self.expand(folder)?;
            for rest in command.split(&folder).skip(1) {
                let mut words =
                    rest.split(|c: char| c.is_whitespace() || "'\"`;|&<>()".contains(c));
                let name = words.next().unwrap_or_default().to_owned();
                self.include(&name);
                let path = format!("{folder}{name}");
                files.push(SourceFile { name, path });
            }
        }
        let output = self.host.shell(command, &files).map_err(ErrorKind::Host)?;
        self.charge(output.stdout.len())?;
        Ok(output)
    }

    /// Runs a command, and gives its output without the final line ends.
    fn shell(&mut self, command: &str) -> Result<String> {
        let output = self.run(command)?;
        // A pipeline whose first command is missing still exits with 0.
        if !output.success || !output.stderr.is_empty() {
            let reason = match output.stderr.trim() {
                "" => format!("`{}` gave a non-zero status", brief(command)),
                stderr => brief(stderr),
            };
            self.warn(WarningKind::ShellFailed {
                reason,
                emptied: None,
            });
        }
        Ok(output.stdout.trim_end_matches(['\n', '\r']).into())
    }

    /// Reads a file that the spec names: one of its own, or else one of the root.
    pub(super) fn read(&mut self, path: &str) -> Result<SpecFile> {
        let name = self.own_name(path)?;
        let bytes = match self.host.read(name) {
            Ok(bytes) => bytes,
            Err(error) if name.starts_with('/') => {
                let output = self.run(&format!("cat {}", shell_quoted(name)))?;
                let text = output.success.then_some(output.stdout);
                text.ok_or(ErrorKind::Host(error))?.into_bytes()
            }
            Err(error) => return Err(ErrorKind::Host(error)),
        };
        self.charge(bytes.len())?;
        self.include(name);
        let file = SpecFile::new(name, bytes);
        self.files.push(file.clone());
        Ok(file)
    }

    fn exists(&mut self, path: &str) -> Result<bool> {
        let name = self.own_name(path)?;
        if name.starts_with('/') {
            let output = self.run(&format!("test -e {}", shell_quoted(name)))?;
            return Ok(output.success);
        }
        self.include(name);
        let found = self.host.read(name);
        let found = found.inspect_err(|error| tracing::debug!(%error, "{name} counts as absent"));
        self.charge(found.as_ref().map_or(0, Vec::len))?;
        Ok(found.is_ok())
    }

    fn include(&mut self, name: &str) {
        if !self.included.iter().any(|known| known == name) {
            self.included.push(name.into());
        }
    }

    /// A path less the one of [`OWN_FOLDERS`] that it starts with.
    fn own_name<'a>(&mut self, path: &'a str) -> Result<&'a str> {
        for folder in OWN_FOLDERS {
            if let Some(name) = path.strip_prefix(&self.expand(folder)?) {
                return Ok(name);
            }
        }
        Ok(path)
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

fn shell_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn with_definitions<Kind>(mut located: Located<Kind>, macros: &[Rc<Macro>]) -> Located<Kind> {
    for definition in macros {
        if let Some(place) = &definition.place {
            located.add_definition(&definition.name, place);
        }
    }
    located
}
