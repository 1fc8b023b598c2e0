//! What a spec says for the sake of its installed packages. No build depends on it.

use super::Requirement;

/// The parts of a spec that only an exported package holds.
#[derive(Debug, Clone, Default)]
pub struct Packaging {
    /// One for each of [`Spec::packages`](super::Spec::packages), in the same order.
    pub packages: Vec<Declared>,
    /// `%changelog`, the newest first.
    pub changelog: Vec<ChangelogEntry>,
}

/// All that is declared of one package.
#[derive(Debug, Clone, Default)]
pub struct Declared {
    /// Its preamble, in the order written.
    pub tags: Vec<TagLine>,
    /// Its `%description`.
    pub description: String,
    /// Its scriptlets and triggers.
    pub scriptlets: Vec<Scriptlet>,
}

/// A line of a preamble.
#[derive(Debug, Clone)]
pub struct TagLine {
    /// The tag, in its usual spelling.
    pub name: &'static str,
    /// What stands in brackets after it, as in `Requires(post)`, or a source's number.
    pub detail: String,
    /// What follows the colon.
    pub value: String,
}

/// A script that rpm runs when packages are installed or removed.
#[derive(Debug, Clone)]
pub struct Scriptlet {
    /// Its heading without the `%`, such as `post` or `triggerin`.
    pub section: &'static str,
    /// The line of that heading, counted from 1.
    pub line: usize,
    /// `-p`: the program that runs it.
    pub program: Option<String>,
    /// `-f`: a file of the build folder that holds more of it.
    pub file: Option<String>,
    /// `-e`: whether its macros are expanded again when it runs.
    pub expands_macros: bool,
    /// `-q`: whether it is then also read as a query format.
    pub expands_query: bool,
    /// `-P`: a file trigger's priority.
    pub priority: Option<String>,
    /// What sets a trigger off.
    pub watches: Vec<Requirement>,
    /// Its text.
    pub body: String,
}

/// One entry of `%changelog`.
#[derive(Debug, Clone)]
pub struct ChangelogEntry {
    /// Its date, in seconds since 1970.
    pub time: u64,
    /// What follows the date.
    pub author: String,
    /// The lines below.
    pub text: String,
}

impl Declared {
    /// The last value of a tag, leaving out translations.
    pub fn value(&self, name: &str) -> Option<&str> {
        let mut lines = self.tags.iter().rev();
        let found = lines.find(|it| it.name == name && matches!(&*it.detail, "" | "C"));
        found.map(|it| it.value.as_str())
    }

    /// The words of every line of a tag that holds a list.
    pub fn words<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let lines = self.tags.iter().filter(move |it| it.name == name);
        lines.flat_map(|it| list_words(&it.value))
    }
}

impl TagLine {
    /// The words in its brackets.
    pub fn qualifiers(&self) -> impl Iterator<Item = &str> {
        list_words(&self.detail)
    }
}

pub(super) fn list_words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '\t', ',']).filter(|word| !word.is_empty())
}
