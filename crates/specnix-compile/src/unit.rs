//! One command, as the cache takes it.

use std::collections::BTreeMap;

use specnix_sandbox::WORKING_FOLDER;

use super::action::absolute;
use super::driver::{Command, Driver};
use super::files::{Snapshot, Trace};
use super::protocol::{Call, STATE_VARIABLE};
use super::{Action, Compiler, Declined, Kind};

pub(super) const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";
/// The last second of the year 9999. Compilers refuse a later date.
const LATEST_DATE: u64 = 253_402_300_799;
/// gcc gives up at the same count, which ends a response file that names itself.
pub(super) const MOST_RESPONSE_FILES: usize = 2000;

#[derive(Debug)]
pub(super) struct Unit<'a> {
    pub(super) call: &'a Call,
    pub(super) driver: &'static dyn Driver,
    /// Its arguments, with those from response files and variables.
    pub(super) options: Vec<String>,
    pub(super) command: Command,
    /// The variables that its compiler reads. An action gets no others, so that job counts and
    /// make's state stay out of its key.
    pub(super) env: BTreeMap<String, String>,
    /// Why its response files could not be read.
    pub(super) unread: Option<Declined>,
}

impl<'a> Unit<'a> {
    pub(super) fn read(call: &'a Call, snapshot: &Snapshot<'_>) -> Self {
        let driver = call.compiler.driver();
        let mut env = call.env.clone();
        env.retain(|name, _| driver.reads(name));
        env.insert(STATE_VARIABLE.into(), "whole".into());
        let (options, unread) = match all_options(call, snapshot) {
            Ok(options) => (options, None),
            Err(why) => (call.args.clone(), Some(why)),
        };
        Self {
            call,
            driver,
            command: Command::read(call.compiler, &options, &call.cwd),
            options,
            env,
            unread,
        }
    }

    /// Refuses a call whose environment no action could be given.
    pub(super) fn check(&self, snapshot: &Snapshot<'_>) -> Result<(), Declined> {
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
        Action {
            compiler: self.call.compiler,
            kind: Kind::Command,
            args: [
                vec![self.call.wrapper.clone()],
                self.driver.arguments(&self.call.args),
            ]
            .concat(),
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
    let mut allowance = 0..MOST_RESPONSE_FILES;
    call.compiler.expand(&args, &mut |file| {
        (allowance.next()).ok_or_else(|| Declined::needs("never stops reading", file))?;
        words(&trace.read(&absolute(&call.cwd, file))?, file)
    })
}
