//! A Lua state on a thread of its own.
//!
//! No hook can interrupt a finaliser or a runaway pattern match, so the only sure time limit is
//! to stop waiting. The two threads never run at once: each waits while the other works.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use mlua::{HookTriggers, Lua, LuaOptions, StdLib, Variadic, VmState};

use crate::{FIXED_TIME, limits};

const LIBRARY: &str = include_str!("../../../../../derivations/macros/rpm.lua");

/// The registry key of the table that the library returns.
const ENTRIES: &str = "entries";

/// Enough for Lua and macros calling each other to the full depth, without optimisation.
const STACK_BYTES: usize = 16 << 20;

/// What passes between Lua and the macros.
#[derive(Clone)]
pub(in crate::macros) enum Value {
    Nil,
    Boolean(bool),
    Number(i64),
    Text(String),
    List(Vec<Value>),
}

pub(super) enum Request {
    /// Call one of the library's entries.
    Enter(&'static str, Vec<Value>),
    /// The answer to the latest [`Reply::Ask`].
    Answer(Result<Value, String>),
}

pub(super) enum Reply {
    Ask(Vec<Value>),
    /// The result of the latest [`Request::Enter`].
    Done(Result<Value, String>),
}

pub(super) struct Interpreter {
    requests: Sender<Request>,
    replies: Receiver<Reply>,
    abandoned: Arc<AtomicBool>,
}

/// The thread's ends of the channels.
struct ThreadChannels {
    requests: Receiver<Request>,
    replies: Sender<Reply>,
}

impl Interpreter {
    pub(super) fn start() -> Self {
        let (requests, their_requests) = channel();
        let (their_replies, replies) = channel();
        let abandoned = Arc::new(AtomicBool::new(false));
        let flag = abandoned.clone();
        let run = move || {
            let channels = Rc::new(ThreadChannels {
                requests: their_requests,
                replies: their_replies,
            });
            if let Err(error) = new_state(&channels, flag).and_then(|lua| channels.serve(&lua)) {
                channels
                    .replies
                    .send(Reply::Done(Err(describe(&error))))
                    .ok();
            }
        };
        // If no thread can be had, the channels close and `exchange` says so.
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        if let Err(error) = thread.spawn(run) {
            tracing::debug!(%error, "Lua's thread did not start");
        }
        Self {
            requests,
            replies,
            abandoned,
        }
    }

    /// Gives nothing if the time runs out.
    pub(super) fn exchange(&self, request: Request, time: Duration) -> Option<Reply> {
        self.requests.send(request).ok();
        match self.replies.recv_timeout(time) {
            Ok(reply) => Some(reply),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Reply::Done(Err("its thread is not running".into())))
            }
        }
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

fn new_state(channels: &Rc<ThreadChannels>, abandoned: Arc<AtomicBool>) -> mlua::Result<Lua> {
    let libraries = StdLib::COROUTINE
        | StdLib::MATH
        | StdLib::OS
        | StdLib::STRING
        | StdLib::TABLE
        | StdLib::UTF8;
    let lua = Lua::new_with(libraries, LuaOptions::new())?;
    lua.set_memory_limit(limits::LUA_BYTES)?;
    let go_on = move || {
        if abandoned.load(Ordering::Relaxed) {
            return Err(mlua::Error::runtime("abandoned"));
        }
        Ok(())
    };
    let in_hook = go_on.clone();
    let often = HookTriggers::new().every_nth_instruction(100_000);
    lua.set_global_hook(often, move |_, _| in_hook().map(|()| VmState::Continue))?;
    let go_on = lua.create_function(move |_, ()| go_on())?;

    let channels = channels.clone();
    let ask = lua.create_function(move |lua, question: Variadic<Value>| {
        channels.replies.send(Reply::Ask(question.to_vec())).ok();
        channels.serve(lua)
    })?;
    let library = lua.load(LIBRARY).set_name("=rpm.lua");
    let entries: mlua::Table = library.call((ask, go_on, FIXED_TIME))?;
    lua.set_named_registry_value(ENTRIES, entries)?;
    Ok(lua)
}

impl ThreadChannels {
    /// Runs entries until an answer comes. The macros may need more Lua to find that answer.
    fn serve(&self, lua: &Lua) -> mlua::Result<Value> {
        loop {
            match self.requests.recv().map_err(mlua::Error::runtime)? {
                Request::Answer(answer) => return answer.map_err(mlua::Error::runtime),
                Request::Enter(name, arguments) => {
                    let entries: mlua::Table = lua.named_registry_value(ENTRIES)?;
                    let entry: mlua::Function = entries.get(name)?;
                    let result = entry.call(Variadic::from_iter(arguments));
                    let result = result.map_err(|error| describe(&error));
                    self.replies.send(Reply::Done(result)).ok();
                }
            }
        }
    }
}

/// The message without the stack trace, which would show the library and not the spec.
fn describe(error: &mlua::Error) -> String {
    match error {
        mlua::Error::CallbackError { cause, .. } => describe(cause),
        mlua::Error::MemoryError(_) => {
            format!("it needs more than {} MiB", limits::LUA_BYTES >> 20)
        }
        mlua::Error::RuntimeError(message) => {
            let split = message.split_once("\nstack traceback:");
            split.map_or(message.as_str(), |(said, _)| said).into()
        }
        other => other.to_string(),
    }
}

impl Value {
    pub(in crate::macros) fn into_text(self) -> String {
        match self {
            Self::Nil | Self::List(_) => String::new(),
            Self::Boolean(truth) => truth.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }

    /// Roughly the bytes that it takes.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Text(text) => size_of::<Self>() + text.len(),
            Self::List(items) => items.iter().map(Self::size).sum(),
            _ => size_of::<Self>(),
        }
    }

    fn scalar(value: &mlua::Value) -> mlua::Result<Self> {
        Ok(match value {
            mlua::Value::Nil => Self::Nil,
            mlua::Value::Boolean(truth) => Self::Boolean(*truth),
            mlua::Value::Integer(number) => Self::Number(*number),
            mlua::Value::String(text) => Self::Text(text.to_string_lossy()),
            other => Self::Text(other.to_string()?),
        })
    }
}

impl mlua::FromLua for Value {
    fn from_lua(value: mlua::Value, _: &Lua) -> mlua::Result<Self> {
        let mlua::Value::Table(table) = &value else {
            return Self::scalar(&value);
        };
        // A table can hold one long string many times over at no cost to Lua.
        let mut bytes = 0;
        let items = table.sequence_values().map(|item| {
            let item = Self::scalar(&item?)?;
            bytes += item.size();
            if bytes > limits::LUA_BYTES {
                return Err(mlua::Error::MemoryError(String::new()));
            }
            Ok(item)
        });
        items.collect::<mlua::Result<_>>().map(Self::List)
    }
}

impl mlua::IntoLua for Value {
    fn into_lua(self, lua: &Lua) -> mlua::Result<mlua::Value> {
        match self {
            Self::Nil => Ok(mlua::Nil),
            Self::Boolean(truth) => truth.into_lua(lua),
            Self::Number(number) => number.into_lua(lua),
            Self::Text(text) => text.into_lua(lua),
            Self::List(items) => items.into_lua(lua),
        }
    }
}
