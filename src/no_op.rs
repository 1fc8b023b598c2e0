//! Remembers a `build` that had nothing to do, so that repeating it need not plan.
//!
//! Repeated in the same folder, it links and prints the same, until the program, the configuration,
//! a file that planning may read, or the result changes. Files count as changed by their inode, size
//! and change time.

use std::path::PathBuf;

use clap::parser::ValueSource;
use miette::{GraphicalTheme, Result};
use serde::{Deserialize, Serialize};
use specnix_attest::SignedStatement;
use specnix_base::best_effort::logged;
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_project::{Project, is_spec, state_of_inputs};
use specnix_store::Store;

use super::Context;
use super::arch_option::ArchArg;
use super::folder_target::names_folder;
use super::printer::Line;
use super::result_link::ResultLink;

/// The options that name no further input and ask for no further work. Any other makes a build plan.
const PLAIN: [&str; 10] = [
    "targets", "out_link", "jobs", "offline", "arch", "nocheck", "with", "without", "define",
    "undefine",
];

/// The record of one command line in one folder.
pub(crate) struct NoOp<'a> {
    context: &'a Context,
    store: Store,
    file: PathBuf,
    /// Taken before planning, so that an edit meanwhile outdates what is remembered.
    inputs: Digest,
}

#[derive(Serialize, Deserialize)]
struct RecordedBuild {
    inputs: Digest,
    links: Vec<ResultLink>,
    /// Another build of the same result replaces its statement.
    statements: Vec<(PathBuf, Digest)>,
    printed: Vec<Line>,
}

impl<'a> NoOp<'a> {
    /// `None` for a command that must plan. That includes one with a fault, which planning reports.
    pub(crate) fn of<A: clap::Args>(context: &'a Context, targets: &[String]) -> Option<Self> {
        let (_, given) = context.matches.subcommand()?;
        let command = A::augment_args(clap::Command::default());
        let mut options = command.get_arguments().map(|it| it.get_id().as_str());
        let is_given = |id| given.value_source(id) > Some(ValueSource::DefaultValue);
        if options.any(|id| is_given(id) && !PLAIN.contains(&id))
            || matches!(given.get_one("arch"), Some(ArchArg::Native))
            || targets.iter().any(specnix_project::is_source_package)
            || targets.iter().any(|it| is_spec(it) || names_folder(it))
        {
            return None;
        }
        let here = std::env::current_dir().ok()?;
        let inputs = state_of_inputs(Project::around(&here).ok()?.as_ref());
        let arguments: Vec<_> = std::env::args_os().collect();
        let theme = GraphicalTheme::default();
        let name = Digest::of(format!("{:?}", (arguments, here, theme)));
        let store = context.store().ok()?;
        let file = logged(store.cache_dir("no-ops-1"))?.join(name.to_string());
        context.printer.start_transcript();
        Some(Self {
            context,
            store,
            file,
            inputs,
        })
    }

    /// Links and prints as last time, if all is as it was then. Says whether it has.
    pub(crate) fn repeat(&self) -> Result<bool> {
        let Some(recorded) = self.recall() else {
            return Ok(false);
        };
        (recorded.links.iter()).try_for_each(|link| link.write(&self.store))?;
        for line in recorded.printed {
            match line {
                Line::Data(text) => self.context.printer.data(text)?,
                Line::Message(text) => self.context.printer.to_stderr(text),
            }
        }
        Ok(true)
    }

    fn recall(&self) -> Option<RecordedBuild> {
        let recorded: RecordedBuild =
            logged(serde_json::from_slice(&logged(fs_err::read(&self.file))?))?;
        let is_intact =
            |(file, hash): &(_, _)| fs_err::read(file).is_ok_and(|it| Digest::of(it) == *hash);
        let holds = recorded.inputs == self.inputs
            && recorded.links.iter().all(|it| it.is_whole_in(&self.store))
            && recorded.statements.iter().all(is_intact);
        tracing::debug!(holds, "looked at the last build that had nothing to do");
        holds.then_some(recorded)
    }

    /// Remembers the build that has just ended, unless it did some work or lacks a statement.
    pub(crate) fn remember(self, links: Vec<ResultLink>, statements: &[SignedStatement]) {
        let printed = self.context.printer.end_transcript();
        let Some(printed) = printed.filter(|_| statements.len() == links.len()) else {
            return;
        };
        let hashed = |it: &SignedStatement| (it.file.clone(), Digest::of(&it.line));
        let recorded = RecordedBuild {
            inputs: self.inputs,
            links,
            statements: statements.iter().map(hashed).collect(),
            printed,
        };
        // Without it the next build only takes longer.
        let json = serde_json::to_vec(&recorded).map_err(std::io::Error::from);
        if let Err(error) = json.and_then(|it| draft::write_unsynced(&self.file, it)) {
            tracing::debug!(%error, "the build is not remembered");
        }
    }
}
