//! Picks the telling lines out of a log, by the table in `derivations/logs`.

use std::collections::VecDeque;
use std::io::{self, BufRead};

use regex::{Captures, Regex, RegexSet};
use serde::Deserialize;
use specnix_cmake::FileKind;
use specnix_sandbox::printable;

use super::{Missing, Resource};

const PATTERNS: &str = include_str!("../../../../derivations/logs/patterns.toml");
/// How many lines are shown from the end of a log, and how many errors from before those.
const LAST_LINES: usize = 12;
const EARLIER_ERRORS: usize = 6;
/// A cause counts only this near the end: configure scripts meet many errors and go on.
const RECENT_LINES: usize = 400;
/// How many indented lines are shown below the first error: its source line, or `CMake`'s reason.
const LINES_BELOW: usize = 5;
const WIDEST_LINE: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Patterns {
    errors: Vec<String>,
    killed: String,
    cause: Vec<Cause>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cause {
    pattern: String,
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "a test holds each pattern to its samples")
    )]
    samples: Vec<String>,
    exhausted: Option<Resource>,
    fix: Option<String>,
    /// What the pattern's group names.
    missing: Option<FileKind>,
}

impl Patterns {
    pub(super) fn built_in() -> Self {
        toml::from_str(PATTERNS).expect("the built-in patterns are tested")
    }

    /// The first cause of the table that any line shows.
    fn first_cause<'l>(&self, lines: &'l [String]) -> Option<(&Cause, Captures<'l>)> {
        self.cause.iter().find_map(|cause| {
            let pattern = regex(&cause.pattern);
            Some((cause, lines.iter().find_map(|line| pattern.captures(line))?))
        })
    }

    /// What that cause has run out of, and its fix with the groups filled in.
    pub(super) fn cause(&self, lines: &[String]) -> Option<(Option<Resource>, Option<String>)> {
        let (cause, found) = self.first_cause(lines)?;
        let fix = cause.fix.as_ref().map(|template| {
            let mut fix = String::new();
            found.expand(template, &mut fix);
            fix
        });
        Some((cause.exhausted, fix))
    }

    /// The file whose absence is that cause.
    pub(super) fn missing(&self, lines: &[String]) -> Option<Missing> {
        let (cause, found) = self.first_cause(lines)?;
        Some(Missing {
            kind: cause.missing?,
            name: found.iter().skip(1).flatten().next()?.as_str().to_owned(),
        })
    }

    /// Whether a line says that a process got SIGKILL.
    pub(super) fn show_a_kill(&self, lines: &[String]) -> bool {
        let killed = regex(&self.killed);
        lines.iter().any(|line| killed.is_match(line))
    }

    fn errors(&self) -> RegexSet {
        let causes = self.cause.iter().map(|cause| &cause.pattern);
        RegexSet::new(self.errors.iter().chain(causes)).expect("the built-in patterns are tested")
    }

    pub(super) fn telling(&self, lines: &[String]) -> Vec<String> {
        let errors = self.errors();
        let (earlier, last) = lines.split_at(lines.len().saturating_sub(LAST_LINES));
        let mut first = FirstErrors::default();
        for line in earlier {
            first.read(line, &errors);
        }
        let mut telling = first.lines;
        if !telling.is_empty() {
            telling.push("…".to_owned());
        }
        telling.extend(last.iter().map(|line| shorten(line)));
        telling
    }

    /// The end of a log, after the first errors of the command that was running then.
    pub(super) fn recent_lines(&self, log: impl BufRead) -> io::Result<Vec<String>> {
        let errors = self.errors();
        let (mut first, mut lines) = (FirstErrors::default(), VecDeque::new());
        // How many of the oldest lines come from earlier commands, which succeeded.
        let mut settled = 0;
        for line in log.split(b'\n') {
            let line = printable(&line?);
            // That is how the shell announces each command of a section.
            if line.starts_with("+ ") {
                (first, settled) = (FirstErrors::default(), lines.len() + 1);
            }
            if !line.is_empty() {
                lines.push_back(line);
            }
            if lines.len() > RECENT_LINES {
                let oldest = lines.pop_front().unwrap_or_default();
                match settled {
                    0 => first.read(&oldest, &errors),
                    _ => settled -= 1,
                }
            }
        }
        // What they got over does not count, unless the failed command has printed no error.
        if lines.range(settled..).any(|line| errors.is_match(line)) {
            lines.drain(..settled.saturating_sub(1));
        }
        Ok(first.lines.into_iter().chain(lines).collect())
    }
}

/// The first errors among some lines, and what explains the very first.
#[derive(Default)]
struct FirstErrors {
    lines: Vec<String>,
    count: usize,
    /// Whether the last line that was read is kept.
    is_open: bool,
}

impl FirstErrors {
    fn read(&mut self, line: &str, errors: &RegexSet) {
        let explains = self.is_open
            && self.count == 1
            && self.lines.len() <= LINES_BELOW
            && line.starts_with([' ', '\t']);
        let is_error = !explains && self.count < EARLIER_ERRORS && errors.is_match(line);
        self.count += usize::from(is_error);
        self.is_open = explains || is_error;
        if self.is_open {
            self.lines.push(shorten(line));
        }
    }
}

fn shorten(line: &str) -> String {
    match line.char_indices().nth(WIDEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are tested")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(log: &str) -> Vec<String> {
        let patterns = Patterns::built_in();
        patterns.telling(&patterns.recent_lines(log.as_bytes()).unwrap())
    }

    #[test]
    fn the_first_error_is_the_failed_commands_however_much_follows_it() {
        let probe = "+ ./configure\nconftest.c:1:1: error: harmless\n";
        let error = "a.cu(3): error: no member\n    x.y = 1;\n      ^\n";
        for noise in [20, 5000] {
            let notes = "a.h:1:1: note: required from here\n".repeat(noise);
            let lines = told(&format!("{probe}+ make\n{error}{notes}make: *** Error 2\n"));
            assert_eq!(lines[..4].join("\n"), format!("{error}…"));
        }
    }

    #[test]
    fn every_sample_is_put_down_to_its_own_cause() {
        let causes = Patterns::built_in().cause;
        let patterns = RegexSet::new(causes.iter().map(|cause| &cause.pattern)).unwrap();
        for (index, cause) in causes.iter().enumerate() {
            assert!(!cause.samples.is_empty(), "{}", cause.pattern);
            assert_ne!(cause.fix.is_some(), cause.exhausted.is_some());
            for sample in &cause.samples {
                assert_eq!(
                    patterns.matches(sample).iter().next(),
                    Some(index),
                    "{sample}"
                );
            }
        }
    }

    #[test]
    fn an_error_is_found_above_the_noise_of_a_parallel_build() {
        let noise = "[ 50%] Building CXX object error.cc.o\n".repeat(50);
        let log = format!(
            "{noise}a.c:3:1: \x1b[01;31merror:\x1b[m boom\x07\r\n{noise}\nmake: *** [all] Error 2\n"
        );
        let lines = told(&log);
        assert_eq!(lines[..2], ["a.c:3:1: error: boom", "…"]);
        assert_eq!(lines.len(), 2 + LAST_LINES);
        assert_eq!(lines.last().unwrap(), "make: *** [all] Error 2");
    }
}
