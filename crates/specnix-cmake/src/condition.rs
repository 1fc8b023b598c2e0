//! The condition of an `if`: true, false, or `None` if only running `CMake` could tell.

use std::cmp::Ordering;

use regex::Regex;

use super::syntax::Argument;
use super::variables::{Variables, known};

/// Deeper parentheses count as unknown.
const DEEPEST: usize = 32;

pub(super) fn evaluate(words: &[Argument], variables: &Variables) -> Option<bool> {
    let count = |word| words.iter().filter(|it| is(it, word)).count();
    if count("(") + count("NOT") > DEEPEST {
        return None;
    }
    let mut depth = 0;
    let joins = |word: &Argument| {
        depth += i32::from(is(word, "(")) - i32::from(is(word, ")"));
        depth == 0 && (is(word, "AND") || is(word, "OR"))
    };
    // Unlike C, CMake gives the two the same rank, and reads from the left.
    let (mut so_far, mut decisive) = (Some(true), false);
    let mut start = 0;
    let ends = words.iter().map(joins).enumerate().filter(|it| it.1);
    for end in ends.map(|it| it.0).chain([words.len()]) {
        let both = [so_far, operand(&words[start..end], variables)];
        so_far = if both.contains(&Some(decisive)) {
            Some(decisive)
        } else {
            both[0].and(both[1])
        };
        (start, decisive) = (end + 1, words.get(end).is_some_and(|it| is(it, "OR")));
    }
    so_far
}

fn is(word: &Argument, text: &str) -> bool {
    !word.is_quoted && word.text == text
}

fn operand(words: &[Argument], variables: &Variables) -> Option<bool> {
    let variable = |word: &Argument| variables.get(&word.text).filter(|_| !word.is_quoted);
    match words {
        [] => Some(false),
        [not, rest @ ..] if is(not, "NOT") => operand(rest, variables).map(|it| !it),
        [open, inner @ .., close] if is(open, "(") && is(close, ")") => evaluate(inner, variables),
        [word] => match (constant(known(&word.text)?), variable(word)) {
            (None, Some(value)) => Some(constant(known(value)?).unwrap_or(true)),
            (constant, _) => Some(constant.unwrap_or(false)),
        },
        [test, name] if is(test, "DEFINED") => match variables.get(&name.text) {
            Some(value) => known(value).map(|_| true),
            None => Some(false),
        },
        [left, test, right] => {
            let [left, right] = [left, right].map(|it| known(variable(it).unwrap_or(&it.text)));
            compare(left?, &test.text, right?)
        }
        _ => None,
    }
}

fn compare(left: &str, test: &str, right: &str) -> Option<bool> {
    let order = match test {
        "STREQUAL" => return Some(left == right),
        "MATCHES" => return Some(Regex::new(right).ok()?.is_match(left)),
        "IN_LIST" => return Some(right.split(';').any(|it| it == left)),
        _ => version(left)?.cmp(&version(right)?),
    };
    match test.trim_start_matches("VERSION_") {
        "LESS" => Some(order == Ordering::Less),
        "LESS_EQUAL" => Some(order != Ordering::Greater),
        "EQUAL" => Some(order == Ordering::Equal),
        "GREATER_EQUAL" => Some(order != Ordering::Less),
        "GREATER" => Some(order == Ordering::Greater),
        _ => None,
    }
}

/// The numbers of a version, or of the start of a range such as `3.18...3.26`.
pub(super) fn version(text: &str) -> Option<[u32; 3]> {
    let mut numbers = [0; 3];
    for (number, part) in numbers.iter_mut().zip(text.split("...").next()?.split('.')) {
        *number = part.parse().ok()?;
    }
    Some(numbers)
}

fn constant(text: &str) -> Option<bool> {
    match text.to_ascii_uppercase().as_str() {
        "ON" | "YES" | "TRUE" | "Y" => Some(true),
        "" | "OFF" | "NO" | "FALSE" | "N" | "IGNORE" => Some(false),
        other if other.ends_with("NOTFOUND") => Some(false),
        other => other.parse::<i64>().ok().map(|it| it != 0),
    }
}

#[cfg(test)]
mod tests {
    use super::super::syntax::parse;
    use super::*;

    #[test]
    fn an_unknown_operand_matters_only_where_it_could_decide() {
        let mut variables = Variables::default();
        variables.set("GPU", "CUDA");
        variables.set("TESTS", "off");
        for (condition, expected) in [
            ("GPU", Some(true)),
            ("${TESTS}", Some(false)),
            ("GPU STREQUAL \"HIP\" OR NOT TESTS", Some(true)),
            ("MPI_FOUND AND TESTS", Some(false)),
            ("MPI_FOUND OR TESTS", None),
            ("GPU OR TESTS AND TESTS", Some(false)),
            ("GPU OR (TESTS AND MPI_FOUND)", Some(true)),
            ("NOT DEFINED OTHER", Some(true)),
            ("3.10 VERSION_LESS 3.9", Some(false)),
            ("EXISTS /opt", None),
        ] {
            let words = &parse(&format!("if({condition})")).unwrap()[0].arguments;
            let found = evaluate(&variables.expand(words), &variables);
            assert_eq!(found, expected, "{condition}");
        }
    }
}
