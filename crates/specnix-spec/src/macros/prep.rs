//! `%setup`, `%patch` and their automatic forms.
//!
//! rpm turns these into shell. Here each is checked and stays as one line, for the planner to turn
//! into a build step. What rpm defines along the way is defined too.

use super::table::{Body, Macro, Table};
use super::{Arguments, BadOption, Expander, Result};
use crate::diagnostic::brief;
use crate::{ErrorKind, WarningKind};

/// The name and arguments in a line of an evaluated `%prep`, if it is one of these macros.
pub fn prep_call(line: &str) -> Option<(&str, std::result::Result<Arguments, BadOption>)> {
    let call = line.trim().strip_prefix('%')?;
    let (name, rest) = call.split_once(char::is_whitespace).unwrap_or((call, ""));
    let letters = match name {
        "setup" => "a:b:cCDn:qT",
        "autosetup" => "a:b:cCDn:Np:S:Tv",
        "patch" => "b:d:EF:o:p:P:Rz:Z",
        "autopatch" => "m:M:p:qv",
        _ => return None,
    };
    Some((name, Arguments::parse_line(letters, rest)))
}

pub(super) fn install(table: &mut Table) {
    table.push(Macro::global("autosetup", Body::Native(setup)));
    table.push(Macro::global("autopatch", Body::Native(autopatch)));
}

impl Expander<'_> {
    /// `%setup` and `%patch` are macros only within `%prep`.
    pub(crate) fn enter_prep(&mut self) {
        self.table.push(Macro::global("setup", Body::Native(setup)));
        self.table.push(Macro::global("patch", Body::Native(patch)));
    }

    pub(crate) fn leave_prep(&mut self) {
        self.table.pop("setup");
        self.table.pop("patch");
    }

    fn declares(&mut self, tag: &str, number: u32) -> Result<bool> {
        let files = if tag == "Source" {
            &self.sources
        } else {
            &self.patches
        };
        let found = files.iter().any(|(known, _)| *known == number);
        self.charge(files.len()).map(|()| found)
    }

    /// rpm only logs a missing file, and fails when the build needs it.
    fn expect_file(&mut self, tag: &'static str, number: u32) -> Result {
        if !self.declares(tag, number)? {
            self.warn(WarningKind::NoSuchFile { tag, number });
        }
        Ok(())
    }
}

/// Writes the call out again, and parses its options.
fn keep(name: &str, words: &[String], out: &mut String) -> Result<Arguments> {
    // rpm's shell has several lines, so it runs even after a `#`.
    let last_line = out.rsplit('\n').next().unwrap_or_default();
    if !last_line.trim().is_empty() {
        out.push('\n');
    }
    let line = format!("%{name} {}", words.join(" "));
    out.push_str(line.trim_end());
    let (_, arguments) = prep_call(&line).expect("only these macros are kept");
    arguments.map_err(|problem| ErrorKind::bad_call(name, problem))
}

fn number(name: &str, word: &str) -> Result<u32> {
    word.parse()
        .map_err(|_| ErrorKind::bad_call(name, format!("needs a number, not `{}`", brief(word))))
}

fn setup(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let arguments = keep(name, words, out)?;
    let first = (!arguments.has('T')).then_some("0");
    let more = arguments.values('a').chain(arguments.values('b'));
    for word in more.chain(first) {
        expander.expect_file("Source", number(name, word)?)?;
    }
    let folder = match arguments.last('n') {
        Some(folder) => folder.into(),
        None => expander.expand("%{NAME}-%{VERSION}")?,
    };
    expander.set("buildsubdir", &folder);
    if let Some(tool) = arguments.last('S') {
        expander.set("__scm", tool);
    }
    Ok(())
}

fn patch(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let arguments = keep(name, words, out)?;
    if !arguments.has('P') && arguments.operands.is_empty() {
        let problem = "needs a patch number, as in `%patch -P 0`";
        return Err(ErrorKind::bad_call(name, problem));
    }
    for word in arguments.values('p').chain(arguments.values('F')) {
        number(name, word)?;
    }
    let operands = arguments.operands.iter().map(String::as_str);
    for word in arguments.values('P').chain(operands) {
        expander.expect_file("Patch", number(name, word)?)?;
    }
    Ok(())
}

fn autopatch(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    for word in keep(name, words, out)?.operands {
        if !expander.declares("Patch", number(name, &word)?)? {
            return Err(ErrorKind::bad_call(name, format!("finds no Patch{word}")));
        }
    }
    Ok(())
}
