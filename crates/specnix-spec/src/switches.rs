//! The names that `--with` and `--without` can set in a spec.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::SpecFile;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    let declaration = r"%\{?bcond(?:_with|_without)?[ \t:]+|[%?]\{?_with(?:out)?_";
    Regex::new(&format!("(?:{declaration})([A-Za-z0-9_]+)")).expect("the pattern is valid")
});

/// The switches that evaluation read, and the files in which others may be declared.
#[derive(Debug, Clone, Default)]
pub struct Switches {
    pub(super) read: BTreeSet<String>,
    pub(super) files: Vec<SpecFile>,
}

/// A `--with` or `--without` that can change nothing.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{spec} has no conditional `{name}` to build with or without")]
#[diagnostic(help("{fix}"))]
pub struct UnknownSwitch {
    spec: String,
    name: String,
    fix: String,
}

impl Switches {
    /// Adds another spec's.
    pub fn extend(&mut self, other: &Self) {
        self.read.extend(other.read.iter().cloned());
        self.files.extend(other.files.iter().cloned());
    }

    /// Refuses a name that is none of them. `spec` is what the message calls their spec.
    pub fn check<'a>(
        &self,
        spec: &str,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), UnknownSwitch> {
        let mut unread = names.into_iter().filter(|it| !self.read.contains(*it));
        let Some(name) = unread.find(|it| !self.all().contains(it.as_str())) else {
            return Ok(());
        };
        let advice = "take it out of the command, or of the target's `with` or `without`";
        let fix = match self.all() {
            all if all.is_empty() => format!("there is no %bcond at all, so {advice}"),
            all => format!(
                "{advice}, or {}",
                specnix_base::suggest::choose_from(name, all)
            ),
        };
        Err(UnknownSwitch {
            spec: spec.to_owned(),
            name: name.clone(),
            fix,
        })
    }

    /// One in a branch that is not taken counts too, since other settings may take that branch.
    fn all(&self) -> BTreeSet<&str> {
        let lines = self.files.iter().flat_map(|file| file.text().lines());
        let code = lines.filter(|line| !line.trim_start().starts_with('#'));
        let declared = code.flat_map(|line| DECLARATION.captures_iter(line));
        let declared = declared.map(|it| it.extract::<1>().1[0]);
        declared
            .chain(self.read.iter().map(String::as_str))
            .collect()
    }
}
