//! What is known of a project's variables. Scopes are not told apart.

use std::collections::BTreeMap;

use super::syntax::Argument;

/// Stands in a text for what only running `CMake` could tell.
pub(super) const UNKNOWN: &str = "\0";
/// A value that grows beyond this counts as unknown, so that no loop fills the memory.
const LONGEST_VALUE: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, String>);

impl Variables {
    /// `None` if it is surely not defined.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let comes_from_cmake = name.starts_with("CMAKE_")
            || ["_FOUND", "_VERSION", "_DIR", "_LIBRAR", UNKNOWN]
                .iter()
                .any(|it| name.contains(it));
        let own = self.0.get(name).map(String::as_str);
        own.or(comes_from_cmake.then_some(UNKNOWN))
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        let fits = value.len() <= LONGEST_VALUE;
        let value = if fits { value } else { UNKNOWN };
        self.0.insert(name.to_owned(), value.to_owned());
    }

    /// For a command that may not run. The value stays in sight, as it may name a library.
    pub(super) fn perhaps_set(&mut self, name: &str, value: &str) {
        if self.get(name) != Some(value) {
            self.set(name, &format!("{value}{UNKNOWN}"));
        }
    }

    /// The arguments that a command gets: with variables filled in, and lists split.
    pub(super) fn expand(&self, arguments: &[Argument]) -> Vec<Argument> {
        let mut expanded = Vec::new();
        for &Argument {
            ref text,
            is_quoted,
        } in arguments
        {
            let text = self.fill_in(text);
            let items = text.split(|c| c == ';' && !is_quoted);
            let items = items.filter(|it| is_quoted || !it.is_empty());
            let argument = |text| Argument { text, is_quoted };
            expanded.extend(items.map(str::to_owned).map(argument));
        }
        expanded
    }

    fn fill_in(&self, text: &str) -> String {
        let (mut filled, mut opened) = (String::new(), Vec::new());
        for character in text.chars() {
            match character {
                '{' => {
                    let mut marks = ["$", "$ENV", "$CACHE"].into_iter();
                    match marks.find(|it| filled.ends_with(it)) {
                        Some(mark) => {
                            filled.truncate(filled.len() - mark.len());
                            opened.push((filled.len(), mark));
                        }
                        None => filled.push('{'),
                    }
                }
                '}' => match opened.pop() {
                    Some((start, mark)) => {
                        let name = filled.split_off(start.min(filled.len()));
                        // A build has none of the user's environment.
                        filled.extend(self.get(&name).filter(|_| mark != "$ENV"));
                    }
                    None => filled.push('}'),
                },
                _ => filled.push(character),
            }
        }
        filled
    }
}

/// The text, unless a part of it is unknown.
pub(super) fn known(text: &str) -> Option<&str> {
    Some(text).filter(|it| !it.contains(UNKNOWN))
}
