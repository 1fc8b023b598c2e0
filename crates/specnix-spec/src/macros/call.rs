//! One use of a macro: `%name`, `%{?name:text}`, `%name arguments`, `%(…)` or `%[…]`.

use std::rc::Rc;

use super::scan::{self, BLANKS};
use super::table::{Body, Macro, Syntax};
use super::{Arguments, Expander, QUOTE, Result, Undefined};
use crate::diagnostic::brief;
use crate::{ErrorKind, limits};

/// A use of a named macro, taken apart.
struct Use<'a> {
    name: &'a str,
    /// Written with `?`.
    tested: bool,
    /// Written with `!`.
    negated: bool,
    tail: Tail<'a>,
}

/// What follows the name.
#[derive(Clone, Copy)]
enum Tail<'a> {
    /// `%{name}`
    Nothing,
    /// `%{name:text}`
    Colon(&'a str),
    /// `%{name some words}`
    Words(&'a str),
    /// `%name`, which may take the rest of its line.
    Open,
}

impl<'a> Use<'a> {
    fn parse(written: &'a str) -> Self {
        let braced = written
            .strip_prefix('{')
            .and_then(|inner| inner.strip_suffix('}'));
        let text = braced.unwrap_or(written);
        let rest = text.trim_start_matches(['!', '?']);
        let marks = &text[..text.len() - rest.len()];
        let (name, tail) = rest.split_at(rest.find([' ', ':', '}']).unwrap_or(rest.len()));
        Self {
            name,
            tested: marks.contains('?'),
            negated: marks.matches('!').count() % 2 == 1,
            tail: match tail.bytes().next() {
                _ if braced.is_none() => Tail::Open,
                Some(b':') => Tail::Colon(&tail[1..]),
                Some(b' ') => Tail::Words(tail),
                _ => Tail::Nothing,
            },
        }
    }
}

impl Expander<'_> {
    /// Expands what follows a `%`, and returns the text after it.
    pub(super) fn expand_one<'a>(&mut self, text: &'a str, out: &mut String) -> Result<&'a str> {
        if let Some(rest) = text.strip_prefix('%') {
            out.push('%');
            return Ok(rest);
        }
        let length = scan::use_length(text).ok_or_else(|| ErrorKind::Unclosed {
            text: format!("%{}", brief(text)),
        })?;
        self.charge(length)?;
        let (written, rest) = text.split_at(length);
        if written.starts_with('(') {
            let command = self.expand(&written[1..length - 1])?;
            out.push_str(&self.shell(&command)?);
            return Ok(rest);
        }
        if written.starts_with('[') {
            out.push_str(&self.expression_with_macros(&written[1..length - 1])?);
            return Ok(rest);
        }

        let used = Use::parse(written);
        let definition = self.table.get(used.name);
        if !used.name.is_empty() && (used.tested || used.name.starts_with('-')) {
            match (definition, used.tail) {
                (definition, _) if definition.is_some() == used.negated => {}
                (_, Tail::Colon(then)) if !then.is_empty() => self.expand_into(then, out)?,
                (Some(definition), _) => self.call(&definition, None, out)?,
                (None, _) => {}
            }
            return Ok(rest);
        }
        if let Some(definition) = definition {
            return self.call_as_written(&definition, used.tail, rest, out);
        }
        // rpm keeps the `%` and reads on, so macros inside the braces are still expanded.
        self.note_undefined(used.name);
        out.push('%');
        Ok(text.trim_start_matches(['!', '?']))
    }

    fn note_undefined(&mut self, name: &str) {
        if self.undefined.len() < limits::WARNINGS {
            self.undefined.push(Undefined {
                name: name.into(),
                within: self.outermost_and_innermost(),
            });
        }
    }

    /// Gathers the arguments, calls the macro, and returns what is left of `rest`.
    fn call_as_written<'a>(
        &mut self,
        definition: &Rc<Macro>,
        tail: Tail,
        mut rest: &'a str,
        out: &mut String,
    ) -> Result<&'a str> {
        let syntax = match definition.body {
            Body::Text(_) | Body::Argument(_) => {
                return self.call(definition, None, out).map(|()| rest);
            }
            Body::Builtin(syntax, _) => syntax,
            Body::Parametric { .. } | Body::Native(_) => Syntax::Optional,
        };
        let arguments = match (syntax, tail) {
            (Syntax::Definition, Tail::Open) => {
                return self.define_from(rest, &*definition.name == "global");
            }
            (Syntax::Line, Tail::Open) => {
                return Ok(rest.split_once('\n').map_or("", |(_, next)| next));
            }
            (Syntax::Line, _) => return Ok(rest),
            (Syntax::Unexpanded, Tail::Colon(text) | Tail::Words(text)) => vec![text.into()],
            (Syntax::Required, Tail::Colon(text)) => vec![self.expand_keeping_quotes(text)?],
            (_, Tail::Colon(text)) => vec![self.expand(text)?],
            (_, Tail::Words(text)) => self.expand_words(text)?,
            (_, Tail::Open) if syntax != Syntax::Nothing && rest.starts_with(BLANKS) => {
                let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
                // A backslash swallows the line end, yet the next line gives no arguments.
                let continued = line.ends_with('\\') && !after.is_empty();
                rest = &after[usize::from(continued)..];
                self.expand_words(line)?
            }
            (_, Tail::Open | Tail::Nothing) => Vec::new(),
        };
        self.call(definition, Some(&arguments), out)?;
        Ok(rest)
    }

    /// Expands a text and splits it at blanks, except within `%{quote:}`.
    pub(super) fn expand_words(&mut self, text: &str) -> Result<Vec<String>> {
        let text = self.expand_keeping_quotes(text)?;
        let mut quoted = false;
        let words = text.split(|c| {
            quoted ^= c == QUOTE;
            !quoted && BLANKS.contains(&c)
        });
        let words = words.filter(|word| !word.is_empty());
        words
            .map(|word| self.charge(0).map(|()| word.replace(QUOTE, "")))
            .collect()
    }

    /// Expands a macro. Without `arguments`, as in `%{?name}`, a parametric one sees its caller's.
    pub(super) fn call(
        &mut self,
        definition: &Rc<Macro>,
        arguments: Option<&[String]>,
        out: &mut String,
    ) -> Result {
        let name = &*definition.name;
        match (&definition.body, arguments) {
            (Body::Argument(value), _) => {
                self.charge(value.len())?;
                out.push_str(value);
                Ok(())
            }
            (Body::Builtin(Syntax::Nothing, _), Some([_, ..])) => {
                Err(ErrorKind::bad_call(name, "takes no argument"))
            }
            (
                Body::Builtin(Syntax::Required | Syntax::Unexpanded | Syntax::Definition, _),
                None | Some([]),
            ) => Err(ErrorKind::bad_call(name, "needs an argument")),
            (Body::Builtin(_, function) | Body::Native(function), _) => {
                function(self, name, arguments.unwrap_or_default(), out)
            }
            (Body::Parametric { options, text }, Some(words)) => {
                self.active.push(definition.clone());
                let parsed = Arguments::parse(options, words)
                    .map_err(|problem| ErrorKind::bad_call(name, problem))?;
                self.table.enter_scope();
                self.bind_arguments(name, words, &parsed);
                self.calls.push(parsed);
                let result = self.expand_into(text, out);
                self.calls.pop();
                self.table.leave_scope();
                result.map(|()| drop(self.active.pop()))
            }
            (Body::Text(text) | Body::Parametric { text, .. }, _) => {
                self.active.push(definition.clone());
                self.expand_into(text, out)
                    .map(|()| drop(self.active.pop()))
            }
        }
    }

    fn bind_arguments(&mut self, name: &str, words: &[String], parsed: &Arguments) {
        let level = self.table.level();
        let mut bind = |name: &str, value: String| {
            self.table.push(Macro {
                level,
                ..Macro::global(name, Body::Argument(value))
            });
        };
        bind("0", name.into());
        bind("**", words.join(" "));
        bind("*", parsed.operands.join(" "));
        bind("#", parsed.operands.len().to_string());
        for (i, operand) in parsed.operands.iter().enumerate() {
            bind(&(i + 1).to_string(), operand.clone());
        }
        for (letter, value) in &parsed.options {
            let flag = format!("-{letter}");
            if let Some(value) = value {
                bind(&flag, format!("{flag} {value}"));
                bind(&format!("{flag}*"), value.clone());
            } else {
                bind(&flag, flag.clone());
            }
        }
    }
}
