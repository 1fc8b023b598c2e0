//! The expressions of `%if`, `%[…]` and `%{expr:}`.

use std::cmp::Ordering;
use std::mem::discriminant;

use super::{Expander, Result, lua, scan};
use crate::diagnostic::brief;
use crate::{ErrorKind, compare_evr};

/// Binary operators from the loosest to the tightest. In rpm `&&` and `||` bind alike.
const PRECEDENCE: [&[&str]; 4] = [
    &["&&", "||"],
    &["==", "!=", "<=", ">=", "<", ">"],
    &["+", "-"],
    &["*", "/"],
];

const MIXED_TYPES: &str = "both sides must be numbers, strings or versions alike";

enum Value {
    /// As wide as rpm's, and wrapping like it.
    Number(i32),
    Text(String),
    Version(String),
}

impl Value {
    fn is_true(&self) -> bool {
        match self {
            Self::Number(number) => *number != 0,
            Self::Text(text) => !text.is_empty(),
            Self::Version(_) => false,
        }
    }

    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) | Self::Version(text) => text,
        }
    }
}

impl Expander<'_> {
    /// Decides an expanded `%if`.
    pub(crate) fn condition(&mut self, text: &str) -> Result<bool> {
        Ok(Parser::evaluate(self, text, false)?.is_true())
    }

    pub(super) fn expression(&mut self, text: &str) -> Result<String> {
        Ok(Parser::evaluate(self, text, false)?.into_text())
    }

    /// Evaluates `%[…]`, whose macros are expanded term by term, and only in the branches taken.
    pub(super) fn expression_with_macros(&mut self, text: &str) -> Result<String> {
        Ok(Parser::evaluate(self, text, true)?.into_text())
    }
}

struct Parser<'a, 'host> {
    expander: &'a mut Expander<'host>,
    whole: &'a str,
    rest: &'a str,
    expands: bool,
    /// Whether this is a branch not taken, which is checked but has no effects.
    skipping: bool,
}

impl<'a, 'host> Parser<'a, 'host> {
    fn evaluate(expander: &'a mut Expander<'host>, text: &'a str, expands: bool) -> Result<Value> {
        let mut parser = Self {
            expander,
            whole: text,
            rest: text,
            expands,
            skipping: false,
        };
        let value = parser.choice()?;
        if !parser.rest.trim_ascii().is_empty() {
            return Err(parser.error("something follows its end"));
        }
        Ok(value)
    }

    fn error(&self, problem: &'static str) -> ErrorKind {
        ErrorKind::Expression {
            text: brief(self.whole),
            problem,
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_ascii_start().strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, token: &str, problem: &'static str) -> Result {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.error(problem))
        }
    }

    /// Parses a part one level deeper, without effects if `skip`.
    fn part(
        &mut self,
        skip: bool,
        parse: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        self.expander.descend("expressions")?;
        let outer = self.skipping;
        self.skipping |= skip;
        let value = parse(self);
        self.skipping = outer;
        self.expander.depth -= 1;
        value
    }

    fn choice(&mut self) -> Result<Value> {
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let then = self.part(!test.is_true(), Self::choice)?;
        self.expect(":", "`?` has no `:`")?;
        let otherwise = self.part(test.is_true(), Self::choice)?;
        if discriminant(&then) != discriminant(&otherwise) {
            return Err(self.error(MIXED_TYPES));
        }
        Ok(if test.is_true() { then } else { otherwise })
    }

    fn binary(&mut self, level: usize) -> Result<Value> {
        let Some(operators) = PRECEDENCE.get(level) else {
            return self.term();
        };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let decided = operator == if left.is_true() { "||" } else { "&&" };
            let right = self.part(decided, |this| this.binary(level + 1))?;
            if discriminant(&left) != discriminant(&right) {
                return Err(self.error(MIXED_TYPES));
            }
            left = match level {
                0 if decided => left,
                0 => right,
                1 => Value::Number(compare(&left, operator, &right).into()),
                _ => self.calculate(left, operator, right)?,
            };
        }
        Ok(left)
    }

    fn calculate(&self, left: Value, operator: &str, right: Value) -> Result<Value> {
        match (left, operator, right) {
            (Value::Text(left), "+", Value::Text(right)) => Ok(Value::Text(left + &right)),
            (Value::Number(left), _, Value::Number(right)) => Ok(Value::Number(match operator {
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "*" => left.wrapping_mul(right),
                _ if right != 0 => left.wrapping_div(right),
                _ if self.skipping => 0,
                _ => return Err(self.error("it divides by zero")),
            })),
            _ => Err(self.error("arithmetic needs numbers")),
        }
    }

    fn term(&mut self) -> Result<Value> {
        if self.eat("(") {
            let value = self.part(false, Self::choice)?;
            self.expect(")", "a bracket is not closed")?;
            Ok(value)
        } else if self.eat("!") {
            let value = self.part(false, Self::term)?;
            Ok(Value::Number((!value.is_true()).into()))
        } else if self.eat("-") {
            let value = self.part(false, Self::term)?;
            self.calculate(Value::Number(0), "-", value)
        } else if self.eat("\"") {
            self.string().map(Value::Text)
        } else if self.eat("v\"") {
            match self.string()? {
                text if text.is_empty() && !self.skipping => Err(self.error("a version is empty")),
                text => Ok(Value::Version(text)),
            }
        } else if self.eat("lua:") {
            self.lua_call()
        } else {
            self.number()
        }
    }

    /// Takes the bytes that `belongs` accepts, and any macros among them, expanded.
    fn token(&mut self, belongs: fn(&u8) -> bool) -> Result<String> {
        let mut length = 0;
        while let Some(byte) = self.rest.as_bytes().get(length) {
            if *byte == b'%' && self.expands {
                let after = &self.rest[length + 1..];
                let used = if after.starts_with('%') {
                    Some(1)
                } else {
                    scan::use_length(after)
                };
                length += used.ok_or_else(|| self.error("a macro is not closed"))?;
            } else if !belongs(byte) {
                break;
            }
            length += 1;
        }
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest;
        match (self.skipping, self.expands) {
            (true, _) => Ok(String::new()),
            (_, true) => self.expander.expand(token),
            _ => Ok(token.into()),
        }
    }

    fn string(&mut self) -> Result<String> {
        let text = self.token(|byte| *byte != b'"')?;
        self.expect("\"", "a quote is not closed")?;
        Ok(text)
    }

    fn number(&mut self) -> Result<Value> {
        self.rest = self.rest.trim_ascii_start();
        match self.rest.bytes().next() {
            Some(b'0'..=b'9') => {}
            Some(b'%') if self.expands => {}
            Some(b'%') => return Err(self.error("it holds an undefined macro")),
            Some(c) if c.is_ascii_alphabetic() => return Err(self.error("a word needs quotes")),
            _ => return Err(self.error("a value is missing")),
        }
        let text = self.token(u8::is_ascii_digit)?;
        let digits = text.strip_prefix('-').unwrap_or(&text);
        if !digits.bytes().all(|c| c.is_ascii_digit()) {
            return Err(self.error("a macro outside quotes must give a number"));
        }
        let too_long = if digits.is_empty() { 0 } else { i64::MAX };
        Ok(Value::Number(wrap(text.parse().unwrap_or(too_long))))
    }

    fn lua_call(&mut self) -> Result<Value> {
        let call = self.rest.split_once('(');
        let (name, rest) = call.ok_or_else(|| self.error("a Lua call needs brackets"))?;
        self.rest = rest;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",", "a bracket is not closed")?;
            }
            arguments.push(match self.part(false, Self::choice)? {
                Value::Number(number) => lua::Value::Number(number.into()),
                other => lua::Value::Text(other.into_text()),
            });
        }
        if self.skipping {
            return Ok(Value::Text(String::new()));
        }
        Ok(match self.expander.call_lua_function(name, arguments)? {
            lua::Value::Number(number) => Value::Number(wrap(number)),
            lua::Value::Boolean(truth) => Value::Number(truth.into()),
            other => Value::Text(other.into_text()),
        })
    }
}

#[allow(clippy::cast_possible_truncation, reason = "rpm's numbers are C ints")]
fn wrap(number: i64) -> i32 {
    number as i32
}

fn compare(left: &Value, operator: &str, right: &Value) -> bool {
    let ordering = match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.cmp(right),
        (Value::Text(left), Value::Text(right)) => left.cmp(right),
        (Value::Version(left), Value::Version(right)) => compare_evr(left, right),
        _ => Ordering::Equal,
    };
    match operator {
        "==" => ordering.is_eq(),
        "!=" => ordering.is_ne(),
        "<=" => ordering.is_le(),
        ">=" => ordering.is_ge(),
        "<" => ordering.is_lt(),
        _ => ordering.is_gt(),
    }
}
