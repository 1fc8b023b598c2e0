//! The macros that are part of the language.

use super::host_calls::shell_quoted;
use super::lua::Value;
use super::table::{Body, Function, Macro, Syntax, Table};
use super::{Expander, QUOTE, Result};
use crate::diagnostic::brief;
use crate::{ENVIRONMENT, ErrorKind, WarningKind};

const BUILTINS: &[(&[&str], Syntax, Function)] = &[
    (&["define", "global"], Syntax::Definition, define),
    (&["dnl"], Syntax::Line, constant),
    (&["lua"], Syntax::Unexpanded, lua),
    (
        &["dump", "trace", "getconfdir", "rpmversion"],
        Syntax::Nothing,
        constant,
    ),
    (&["getncpus", "verbose"], Syntax::Optional, constant),
    (&["getenv"], Syntax::Required, getenv),
    (
        &["basename", "dirname", "suffix", "url2path", "u2p"],
        Syntax::Required,
        path,
    ),
    (
        &["gsub", "len", "lower", "rep", "reverse", "sub", "upper"],
        Syntax::Required,
        string,
    ),
    (&["quote", "shescape", "shrink"], Syntax::Required, reword),
    (&["echo", "warn", "error"], Syntax::Required, message),
    (
        &["expand", "expr", "S", "P", "uncompress"],
        Syntax::Required,
        evaluate,
    ),
    (
        &["undefine", "macrobody", "load", "exists"],
        Syntax::Required,
        by_name,
    ),
];

pub(super) fn install(table: &mut Table) {
    for &(names, syntax, function) in BUILTINS {
        for name in names {
            table.push(Macro::global(name, Body::Builtin(syntax, function)));
        }
    }
    table.push(Macro::global("bcond", Body::Native(bcond)));
    for name in ["defined", "undefined", "with", "without"] {
        table.push(Macro::global(name, Body::Native(is_defined)));
    }
}

fn define(expander: &mut Expander, name: &str, words: &[String], _: &mut String) -> Result {
    expander.define_whole(&words.join(" "), name == "global")
}

fn lua(expander: &mut Expander, _: &str, words: &[String], out: &mut String) -> Result {
    out.push_str(&expander.run_lua(&words[0])?);
    Ok(())
}

/// What would describe the machine is fixed, so that a spec means the same everywhere.
#[allow(clippy::unnecessary_wraps, reason = "all built-ins have one type")]
fn constant(_: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    out.push_str(match name {
        "getconfdir" => "/usr/lib/rpm",
        "rpmversion" => "4.20.1",
        "getncpus" => "1",
        "verbose" if words.is_empty() => "0",
        _ => "",
    });
    Ok(())
}

#[allow(clippy::unnecessary_wraps, reason = "all built-ins have one type")]
fn getenv(_: &mut Expander, _: &str, words: &[String], out: &mut String) -> Result {
    let variable = ENVIRONMENT.iter().find(|(name, _)| *name == words[0]);
    out.push_str(variable.map_or("", |(_, value)| value));
    Ok(())
}

#[allow(clippy::unnecessary_wraps, reason = "all built-ins have one type")]
fn path(_: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let path = words[0].as_str();
    let trimmed = path.trim_end_matches('/');
    out.push_str(match name {
        "basename" | "dirname" if path.is_empty() => ".",
        "basename" | "dirname" if trimmed.is_empty() => "/",
        "basename" => trimmed.rsplit('/').next().unwrap_or(trimmed),
        "dirname" => match trimmed.rsplit_once('/') {
            Some((up, _)) if up.trim_end_matches('/').is_empty() => "/",
            Some((up, _)) => up.trim_end_matches('/'),
            None => ".",
        },
        "suffix" => path.rsplit_once('.').map_or("", |(_, suffix)| suffix),
        _ => match path.split_once("://") {
            Some(("file" | "ftp" | "hkp" | "http" | "https", rest)) => {
                rest.find('/').map_or("/", |slash| &rest[slash..])
            }
            _ if path.is_empty() => "/",
            _ => path,
        },
    });
    Ok(())
}

/// These are Lua's string functions, in rpm too.
fn string(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let unquoted = |word: &String| Value::Text(word.replace(QUOTE, ""));
    let arguments = words.iter().map(unquoted).collect();
    let result = expander.call_lua_function(&format!("string.{name}"), arguments)?;
    out.push_str(&result.into_text());
    Ok(())
}

fn reword(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let quoted = |word: &String| format!("{QUOTE}{}{QUOTE}", word.replace(QUOTE, ""));
    let words: Vec<String> = match name {
        "quote" => words.iter().map(quoted).collect(),
        "shescape" => words.iter().map(|word| shell_quoted(word)).collect(),
        _ => {
            let parts: Vec<_> = words[0].split_ascii_whitespace().collect();
            vec![parts.join(" ")]
        }
    };
    let text = words.join(" ");
    // Escaping can quadruple a text, and can be nested.
    expander.charge(text.len())?;
    out.push_str(&text);
    Ok(())
}

fn message(expander: &mut Expander, name: &str, words: &[String], _: &mut String) -> Result {
    let message = words[0].trim().replace(QUOTE, "");
    if name == "error" {
        return Err(ErrorKind::Raised { message });
    }
    expander.warn(WarningKind::Raised { message });
    Ok(())
}

fn evaluate(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let text = &words[0];
    match name {
        "expr" => {
            out.push_str(&expander.expression(text)?);
            Ok(())
        }
        "S" => expander.expand_into(&format!("%SOURCE{text}"), out),
        "P" => expander.expand_into(&format!("%PATCH{text}"), out),
        "uncompress" if text.is_empty() => Ok(()),
        "uncompress" => expander.expand_into(&format!("%__rpmuncompress {text}"), out),
        _ => expander.expand_into(text, out),
    }
}

/// The built-ins that take the name of a macro or a file.
fn by_name(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let subject = words[0].trim();
    match name {
        "undefine" => expander.undefine(subject)?,
        "load" => {
            let file = expander.read(subject)?;
            expander.load(&file)?;
        }
        "exists" => out.push(if expander.exists(subject)? { '1' } else { '0' }),
        _ => match expander.table.get(subject).as_ref().map(|it| &it.body) {
            Some(Body::Text(text) | Body::Parametric { text, .. } | Body::Argument(text)) => {
                expander.charge(text.len())?;
                out.push_str(text);
            }
            Some(Body::Builtin(..) | Body::Native(_)) => out.push_str("<builtin>"),
            None => {
                let problem = format!("finds no macro `{}`", brief(subject));
                return Err(ErrorKind::bad_call(name, problem));
            }
        },
    }
    Ok(())
}

fn is_defined(expander: &mut Expander, name: &str, words: &[String], out: &mut String) -> Result {
    let (prefix, yes, no) = match name {
        "defined" => ("", 1, 0),
        "undefined" => ("", 0, 1),
        "with" => ("with_", 1, 0),
        _ => ("with_", 0, 1),
    };
    let subject = format!("{prefix}{}", words.first().map_or("", String::as_str));
    expander.expand_into(&format!("%{{?{subject}:{yes}}}%{{!?{subject}:{no}}}"), out)
}

/// `%bcond NAME DEFAULT` defines `with_NAME` if the switch is on.
fn bcond(expander: &mut Expander, name: &str, words: &[String], _: &mut String) -> Result {
    let [switch, default, ..] = words else {
        return Err(ErrorKind::bad_call(name, "needs a name and a default"));
    };
    let replaced = expander.expand(&format!("%{{?bcond_override_default_{switch}}}"))?;
    let default = match replaced.as_str() {
        "" => default,
        replaced => replaced,
    };
    let digits = default.strip_prefix('-').unwrap_or(default);
    if !digits.bytes().all(|c| c.is_ascii_digit()) {
        let problem = format!("needs a number as its default, not `{}`", brief(default));
        return Err(ErrorKind::bad_call(name, problem));
    }
    let on = if digits.bytes().any(|c| c != b'0') {
        expander.table.get(&format!("_without_{switch}")).is_none()
    } else {
        expander.table.get(&format!("_with_{switch}")).is_some()
    };
    if on {
        expander.define_whole(&format!("with_{switch} 1"), true)?;
    }
    Ok(())
}
