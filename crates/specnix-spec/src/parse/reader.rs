//! Turns files into expanded lines: joins continued ones, decides conditionals, follows `%include`.

use super::Result;
use crate::diagnostic::brief;
use crate::file::Place;
use crate::macros::{Expander, logical_line};
use crate::{ErrorKind, Line, SpecFile, limits};

/// A line in a branch that is taken.
pub(super) struct ReadLine {
    pub line: Line,
    /// False if a macro swallowed the line end, so that a script's next line continues this one.
    pub ended: bool,
}

pub(super) struct Reader {
    /// The spec, then what is being included.
    files: Vec<OpenFile>,
    /// The expansion of one logical line, and how much of it has been handed out.
    buffer: String,
    taken: usize,
    /// The spec's line for the next one in the buffer, and the last that the buffer covers.
    number: usize,
    last_number: usize,
    conditionals: Vec<Conditional>,
    lines_left: usize,
    tolerant: bool,
}

struct OpenFile {
    file: SpecFile,
    offset: usize,
    line: usize,
}

/// An open `%if`.
struct Conditional {
    state: Branch,
    in_else: bool,
    place: Option<Place>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Branch {
    Taken,
    /// Not taken, though a later one may be.
    Waiting,
    /// Neither this one nor any later one is taken.
    Over,
}

const WITH_ARGUMENT: [&str; 9] = [
    "%if",
    "%ifarch",
    "%ifnarch",
    "%ifos",
    "%ifnos",
    "%elif",
    "%elifarch",
    "%elifos",
    "%include",
];

/// Splits a line into a directive and its argument, if it is one.
fn directive(line: &str) -> Option<(&'static str, &str)> {
    let line = line.trim_ascii_start();
    let after_percent = line.strip_prefix('%')?.bytes();
    let letters = after_percent.take_while(u8::is_ascii_alphabetic).count();
    let (word, rest) = line.split_at(1 + letters);
    let has_argument = rest.starts_with([' ', '\t']);
    let with_argument = WITH_ARGUMENT.into_iter().filter(|_| has_argument);
    let mut known = with_argument.chain(["%else", "%endif"]);
    Some((known.find(|name| *name == word)?, rest))
}

impl Reader {
    pub(super) fn new(file: &SpecFile, tolerant: bool) -> Result<Self> {
        let mut reader = Self {
            files: Vec::new(),
            buffer: String::new(),
            taken: 0,
            number: 0,
            last_number: 0,
            conditionals: Vec::new(),
            lines_left: limits::LINES,
            tolerant,
        };
        reader.include(file.clone())?;
        Ok(reader)
    }

    /// In a tolerant reading, gives `instead` for an error.
    pub(super) fn tolerate<T>(
        &self,
        outcome: Result<T>,
        instead: T,
        expander: &mut Expander,
    ) -> Result<T> {
        match outcome {
            Err(error) if self.tolerant && !matches!(error, ErrorKind::TooMuchText) => {
                tracing::debug!(%error, "passed over, in search of BuildRequires");
                expander.recover();
                Ok(instead)
            }
            outcome => outcome,
        }
    }

    /// Reads a file before the rest of the current one.
    fn include(&mut self, file: SpecFile) -> Result {
        file.check()?;
        if self.files.len() >= limits::DEPTH {
            let what = "included files";
            return Err(ErrorKind::TooDeep { what });
        }
        self.files.push(OpenFile {
            file,
            offset: 0,
            line: 1,
        });
        Ok(())
    }

    /// Hands out text that is in no file next, as if it stood at a line of the spec.
    pub(super) fn insert(&mut self, expanded: String, number: usize) {
        (self.buffer, self.taken) = (expanded, 0);
        (self.number, self.last_number) = (number, number);
    }

    pub(super) fn next(&mut self, expander: &mut Expander) -> Result<Option<ReadLine>> {
        loop {
            while self.taken == self.buffer.len() {
                if !self.fill(expander)? {
                    return self.finish(expander).map(|()| None);
                }
            }
            let left = self.lines_left.checked_sub(1);
            self.lines_left = left.ok_or(ErrorKind::TooMuchText)?;
            let mut read = self.take();
            if directive(&read.line.text).is_some() {
                while read.ended && read.line.text.ends_with('\\') {
                    let more = self.take();
                    read.line.text.pop();
                    read.line.text.push(' ');
                    read.line.text.push_str(&more.line.text);
                    read.ended = more.ended;
                }
            }
            match directive(&read.line.text) {
                Some((name, argument)) => {
                    let outcome = self.apply_directive(name, argument.trim_ascii(), expander);
                    self.tolerate(outcome, (), expander)?;
                }
                None if self.state() == Branch::Taken => return Ok(Some(read)),
                None => {}
            }
        }
    }

    fn state(&self) -> Branch {
        self.conditionals
            .last()
            .map_or(Branch::Taken, |open| open.state)
    }

    fn take(&mut self) -> ReadLine {
        let rest = &self.buffer[self.taken..];
        let end = rest.find('\n');
        let text = &rest[..end.unwrap_or(rest.len())];
        self.taken += text.len() + usize::from(end.is_some());
        let number = self.number.min(self.last_number);
        self.number += 1;
        ReadLine {
            line: Line {
                text: text.into(),
                number,
            },
            ended: end.is_some(),
        }
    }

    /// Expands the next logical line into the buffer, if there is one.
    fn fill(&mut self, expander: &mut Expander) -> Result<bool> {
        let is_read = |open: &mut OpenFile| open.offset == open.file.text().len();
        while self.files.pop_if(is_read).is_some() {}
        let state = self.state();
        // What is included counts as standing at its `%include`.
        let in_spec = self.files.len() == 1;
        let Some(open) = self.files.last_mut() else {
            return Ok(false);
        };
        let rest = &open.file.text()[open.offset..];
        let line = logical_line(rest);
        let text = &rest[..rest.len().min(line.length + 1)];
        let joined = text[..line.length].matches('\n').count();
        expander.place = Some(Place {
            file: open.file.clone(),
            bytes: open.offset..open.offset + line.length,
            line: open.line,
        });
        if line.unclosed {
            return Err(ErrorKind::Unclosed { text: brief(text) });
        }
        if line.length == rest.len() && text.ends_with('\n') {
            return Err(ErrorKind::DanglingBackslash);
        }
        if in_spec {
            (self.number, self.last_number) = (open.line, open.line + joined);
        }
        let wanted = match directive(text) {
            Some((name, _)) if name.starts_with("%elif") => state == Branch::Waiting,
            _ => state == Branch::Taken,
        };
        expander.undefined.clear();
        let outcome = if wanted && text.contains('%') {
            expander.expand(text)
        } else {
            Ok(text.to_owned())
        };
        // A conditional that cannot be expanded must still meet its `%endif`.
        let bare = directive(text).map(|(name, _)| format!("{name} \n"));
        open.offset += text.len();
        open.line += joined + 1;
        self.buffer = self.tolerate(outcome, bare.unwrap_or_default(), expander)?;
        self.taken = 0;
        Ok(true)
    }

    fn finish(&mut self, expander: &mut Expander) -> Result {
        let Some(open) = self.conditionals.pop() else {
            return Ok(());
        };
        expander.place = open.place;
        Err(ErrorKind::Conditional {
            directive: "%if",
            problem: "has no `%endif`",
        })
    }

    fn apply_directive(
        &mut self,
        directive: &'static str,
        argument: &str,
        expander: &mut Expander,
    ) -> Result {
        let refuse = |problem| Err(ErrorKind::Conditional { directive, problem });
        let reading = self.state() == Branch::Taken;
        if directive == "%include" {
            return match argument.split_ascii_whitespace().count() {
                _ if !reading => Ok(()),
                1 => self.include(expander.read(argument)?),
                _ => Err(ErrorKind::BadInclude),
            };
        }
        if directive.starts_with("%if") {
            let state = if reading {
                self.tolerate(test(directive, argument, expander), Branch::Over, expander)?
            } else {
                Branch::Over
            };
            self.conditionals.push(Conditional {
                state,
                in_else: false,
                place: expander.place.clone(),
            });
            return Ok(());
        }
        let Some(open) = self.conditionals.last_mut() else {
            return refuse("has no `%if`");
        };
        let is_elif = directive.starts_with("%elif");
        if !is_elif && !argument.is_empty() && !argument.starts_with('#') {
            return refuse("must stand alone on its line");
        }
        match open.state {
            _ if directive == "%endif" => drop(self.conditionals.pop()),
            _ if open.in_else => return refuse("follows `%else`"),
            Branch::Waiting if is_elif => {
                // If it cannot be decided, no later branch may be taken.
                open.state = Branch::Over;
                open.state = test(directive, argument, expander)?;
            }
            Branch::Waiting => (open.state, open.in_else) = (Branch::Taken, true),
            Branch::Taken | Branch::Over => (open.state, open.in_else) = (Branch::Over, !is_elif),
        }
        Ok(())
    }
}

fn test(directive: &'static str, argument: &str, expander: &mut Expander) -> Result<Branch> {
    if argument.is_empty() {
        let problem = "has nothing to test";
        return Err(ErrorKind::Conditional { directive, problem });
    }
    let holds = if directive.ends_with("if") {
        expander.condition(argument)?
    } else {
        let subject = if directive.ends_with("os") {
            "%{_target_os}"
        } else {
            "%{_target_cpu}"
        };
        let subject = expander.expand(subject)?;
        let mut listed = argument.split_ascii_whitespace();
        listed.any(|word| word.eq_ignore_ascii_case(&subject)) != directive.starts_with("%ifn")
    };
    Ok(if holds {
        Branch::Taken
    } else {
        Branch::Waiting
    })
}
