//! One command, as the cache takes it.

use std::collections::BTreeMap;

use specnix_sandbox::WORKING_FOLDER;

use super::action::absolute;
use super::driver::{Command, MOST_RESPONSE_FILES, Purpose};
use super::files::{Snapshot, Trace};
use super::protocol::{Call, STATE_VARIABLE};
use super::{Action, Compiler, Declined, Kind};

pub(super) const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";
/// The last second of the year 9999. Compilers refuse a later date.
const LATEST_DATE: u64 = 253_402_300_799;

#[derive(Debug)]
pub(super) struct Unit<'a> {
    pub(super) call: &'a Call,
    /// Its arguments, with those from response files and variables.
    pub(super) options: Vec<String>,
    pub(super) command: Command,
    /// The variables that its compiler reads. An action gets no others, so that job counts and
    /// make's state stay out of its key.
    pub(super) env: BTreeMap<String, String>,
    /// Why its response files could not be read.
    unread: Option<Declined>,
}

impl<'a> Unit<'a> {
    pub(super) fn read(call: &'a Call, snapshot: &Snapshot<'_>) -> Self {
        let mut env = call.env.clone();
        env.retain(|name, _| call.compiler.reads(name));
        env.insert(STATE_VARIABLE.into(), "whole".into());
        let (options, unread) = match all_options(call, snapshot) {
            Ok(options) => (options, None),
            Err(why) => (call.args.clone(), Some(why)),
        };
        Self {
            call,
            command: Command::read(call.compiler, &options, &call.cwd),
            options,
            env,
            unread,
        }
    }

    /// Refuses a compile that its options keep out of the cache.
    pub(super) fn check_options(&self) -> Result<(), Declined> {
        match (&self.unread, &self.command.purpose) {
            (Some(why), _) => Err(why.clone()),
            (None, Purpose::Uncacheable(why)) => Err(Declined::Command(why.clone())),
            (None, _) => Ok(()),
        }
    }

    /// Refuses a call whose environment no action could be given.
    pub(super) fn check_environment(&self, snapshot: &Snapshot<'_>) -> Result<(), Declined> {
        if self.call.cwd == WORKING_FOLDER && snapshot.host().is_none() {
            return Err(Declined::needs("runs in", WORKING_FOLDER));
        }
        let env = &self.call.env;
        let mut preloaded = ["LD_PRELOAD", "LD_AUDIT"]
            .iter()
            .filter_map(|it| env.get(*it));
        if let Some(library) = preloaded.find(|it| !it.is_empty()) {
            return Err(Declined::needs("preloads", library));
        }
        let is_date = |text: &&String| text.parse().is_ok_and(|date: u64| date <= LATEST_DATE);
        if env.get(DATE_VARIABLE).is_some_and(|it| !is_date(&it)) {
            return Err(Declined::needs("has no date in", DATE_VARIABLE));
        }
        // The client puts this character for bytes that are not UTF-8.
        let mut texts = (self.call.args.iter().chain(self.env.values())).chain([&self.call.cwd]);
        match texts.find(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            Some(text) => Err(Declined::needs("uses text that is not UTF-8,", text)),
            None => Ok(()),
        }
    }

    /// What messages call it.
    pub(super) fn name(&self) -> &str {
        let named = self
            .command
            .source
            .as_ref()
            .or(self.command.output.as_ref());
        named.map_or("", String::as_str)
    }

    /// The command as one action, from which its driver makes the others.
    pub(super) fn action(&self) -> Action {
        let Call { compiler, args, .. } = self.call;
        let args = (compiler.driver()).map_or_else(|| args.clone(), |it| it.arguments(args));
        Action {
            compiler: *compiler,
            kind: Kind::Command,
            args: [vec![self.call.wrapper.clone()], args].concat(),
            env: self.env.clone(),
            cwd: self.call.cwd.clone(),
            folder: String::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            object: self.command.output.clone(),
            date: self.call.env.get(DATE_VARIABLE).cloned(),
            label: "the whole command".into(),
            turn: 0,
        }
    }
}

/// The command line, with the options that come from response files and variables.
fn all_options(call: &Call, snapshot: &Snapshot<'_>) -> Result<Vec<String>, Declined> {
    let words = |text: &str, source: &str| {
        shlex::split(text).ok_or_else(|| Declined::needs("has unclosed quotes in", source))
    };
    let from = |variable| match call.env.get(variable) {
        Some(text) if call.compiler == Compiler::Nvcc => words(text, variable),
        _ => Ok(Vec::new()),
    };
    let (before, after) = (from("NVCC_PREPEND_FLAGS")?, from("NVCC_APPEND_FLAGS")?);
    let args = [before, call.args.clone(), after].concat();
    let mut trace = Trace::looking(snapshot);
    call.compiler.expand(&args, MOST_RESPONSE_FILES, |file| {
        words(&trace.read(&absolute(&call.cwd, file))?, file)
    })
}
