//! Reads the simple commands of a script, without running it.

use std::sync::LazyLock;

use regex::Regex;
use specnix_spec::Line;

/// A redirection, a word with its quotes, or an operator.
const TOKEN: &str = r#"(\d*[<>]+&?)|((?:[^\s;&|()<>'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+)|[;&|()]"#;
const KEYWORDS: [&str; 9] = [
    "if", "then", "elif", "else", "while", "until", "do", "{", "!",
];

/// A command's words without their quotes, or a lone `(` or `)`.
#[derive(Debug)]
pub(super) struct Command {
    pub(super) words: Vec<String>,
    /// The spec's line where it starts.
    pub(super) line: usize,
}

pub(super) fn commands(script: &[Line]) -> Vec<Command> {
    let mut commands = Vec::new();
    let mut lines = script.iter();
    while let Some(first) = lines.next() {
        let mut text = first.text.clone();
        while text.ends_with('\\') {
            text.pop();
            text.extend(lines.next().map(|next| next.text.as_str()));
        }
        let found = split(&text).into_iter().filter(|words| !words.is_empty());
        commands.extend(found.map(|words| Command {
            words,
            line: first.number,
        }));
    }
    commands
}

fn split(text: &str) -> Vec<Vec<String>> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| Regex::new(TOKEN).expect("it is valid"));
    let (mut commands, mut words) = (Vec::new(), Vec::new());
    let mut tokens = TOKENS.captures_iter(text);
    while let Some(found) = tokens.next() {
        let text = &found[0];
        if text.starts_with('#') {
            break;
        } else if found.get(1).is_some() {
            tokens.next();
        } else if found.get(2).is_none() {
            commands.push(std::mem::take(&mut words));
            if matches!(text, "(" | ")") {
                commands.push(vec![text.to_owned()]);
            }
        } else if !(words.is_empty() && (KEYWORDS.contains(&text) || text.contains('='))) {
            words.extend(shlex::split(text).unwrap_or_default());
        }
    }
    commands.push(words);
    commands
}
