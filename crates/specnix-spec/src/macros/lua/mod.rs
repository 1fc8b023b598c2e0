//! `%{lua:…}`: runs a spec's Lua, and answers what it asks of the macros.
//!
//! The library that a spec sees is `derivations/macros/rpm.lua`.

mod interpreter;

use std::time::{Duration, Instant};

pub(super) use interpreter::Value;
use interpreter::{Interpreter, Reply, Request};

use super::table::Body;
use super::{Expander, Result};
use crate::{ErrorKind, compare_evr, limits};

/// What a switch of threads is charged as, in bytes of text, so that a loop of them ends soon.
const EXCHANGE_COST: usize = 1024;

/// One spec's Lua, whose globals last from macro to macro.
pub(super) struct LuaState {
    interpreter: Interpreter,
    time_left: Duration,
}

impl LuaState {
    fn exchange(&mut self, request: Request) -> Result<Reply> {
        if self.time_left.is_zero() {
            return Err(ErrorKind::LuaTooSlow);
        }
        let (start, time) = (Instant::now(), self.time_left.min(limits::LUA_TIME));
        let reply = self.interpreter.exchange(request, time);
        self.time_left = match reply {
            Some(_) => self.time_left.saturating_sub(start.elapsed()),
            // After a time-out the thread is lost, so nothing more may be asked of it.
            None => Duration::ZERO,
        };
        reply.ok_or(ErrorKind::LuaTooSlow)
    }
}

impl Expander<'_> {
    /// Runs a chunk with the running macro's `opt` and `arg`, and gives what it prints and returns.
    pub(super) fn run_lua(&mut self, code: &str) -> Result<String> {
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        if let Some(call) = self.calls.last() {
            for (letter, value) in &call.options {
                options.push(Value::Text(letter.to_string()));
                options.push(Value::Text(value.clone().unwrap_or_default()));
            }
            operands.extend(call.operands.iter().cloned().map(Value::Text));
        }
        let arguments = vec![
            Value::Text(code.into()),
            Value::List(options),
            Value::List(operands),
        ];
        Ok(self.enter_lua("run", arguments)?.into_text())
    }

    /// Calls a function by its dotted name.
    pub(super) fn call_lua_function(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        let arguments = vec![Value::Text(name.into()), Value::List(arguments)];
        self.enter_lua("call", arguments)
    }

    /// Checks the syntax of a scriptlet.
    pub(crate) fn check_lua(&mut self, code: String) -> Result {
        self.enter_lua("check", vec![Value::Text(code)]).map(drop)
    }

    fn enter_lua(&mut self, entry: &'static str, arguments: Vec<Value>) -> Result<Value> {
        let active = self.active.len();
        let mut request = Request::Enter(entry, arguments);
        let mut refusal: Option<ErrorKind> = None;
        loop {
            self.charge(EXCHANGE_COST)?;
            let state = self.lua.get_or_insert_with(|| LuaState {
                interpreter: Interpreter::start(),
                time_left: limits::LUA_TOTAL_TIME,
            });
            request = match state.exchange(request)? {
                Reply::Done(Ok(value)) => {
                    self.active.truncate(active);
                    self.charge(value.size())?;
                    return Ok(value);
                }
                // If Lua only passed our error on, the original says more.
                Reply::Done(Err(message)) => {
                    let original = refusal.filter(|error| message.contains(&error.to_string()));
                    return Err(original.unwrap_or(ErrorKind::Lua { message }));
                }
                Reply::Ask(question) => {
                    self.active.truncate(active);
                    self.charge(question.iter().map(Value::size).sum())?;
                    let answer = self.answer(&question);
                    self.charge(answer.as_ref().map_or(0, Value::size))?;
                    Request::Answer(answer.map_err(|error| refusal.insert(error).to_string()))
                }
            };
        }
    }

    fn answer(&mut self, question: &[Value]) -> Result<Value> {
        let [Value::Text(verb), Value::Text(text), rest @ ..] = question else {
            let message = "a function of `rpm` or `macros` was not given a string".into();
            return Err(ErrorKind::Lua { message });
        };
        Ok(match (verb.as_str(), rest) {
            ("expand", _) => Value::Text(self.expand(text)?),
            ("define", _) => self.define_from(text, false).map(|_| Value::Nil)?,
            ("set", [Value::Text(body)]) => {
                self.set(text, body);
                Value::Nil
            }
            ("undefine", _) => {
                self.unset(text);
                Value::Nil
            }
            ("kind", _) => match self.table.get(text).as_ref().map(|found| &found.body) {
                None => Value::Nil,
                Some(Body::Text(_) | Body::Argument(_)) => Value::Text("plain".into()),
                Some(_) => Value::Text("parametric".into()),
            },
            ("call", [arguments]) => Value::Text(self.call_from_lua(text, arguments)?),
            ("shell", _) => Value::Text(self.shell(text)?),
            ("run", _) => match self.run(text)? {
                output if output.success => Value::Text(output.stdout),
                _ => Value::Nil,
            },
            ("compare", [Value::Text(other)]) => Value::Number(compare_evr(text, other) as i64),
            ("files", _) => self.files_for_lua(text),
            _ => Value::Nil,
        })
    }

    /// A string of arguments is expanded and split; those in a table are taken as they are.
    fn call_from_lua(&mut self, name: &str, arguments: &Value) -> Result<String> {
        let words = match arguments {
            Value::List(items) => items.iter().cloned().map(Value::into_text).collect(),
            other => self.expand_words(&other.clone().into_text())?,
        };
        let mut out = String::new();
        if let Some(definition) = self.table.get(name) {
            // Lua can call `lua`, which nests without expanding anything.
            self.descend("macros")?;
            let result = self.call(&definition, Some(&words), &mut out);
            self.depth -= 1;
            result?;
        }
        Ok(out)
    }

    fn files_for_lua(&self, table: &str) -> Value {
        let files = if table.starts_with("source") {
            &self.sources
        } else {
            &self.patches
        };
        let item = |(number, path): &(u32, String)| {
            if table.ends_with("_nums") {
                Value::Number((*number).into())
            } else {
                Value::Text(path.clone())
            }
        };
        Value::List(files.iter().map(item).collect())
    }
}
