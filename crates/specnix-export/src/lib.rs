//! Packages a target's bytes as RPMs, an OCI image or an archive, and its sources as source RPMs.
//!
//! An export is made from an ordinary build, and no clock, user or path of this machine
//! enters one, so two exports of one build are the same file. Nothing is signed.

mod archive;
mod elf;
mod error;
mod image;
mod package;
mod settings;
pub mod tarball;

use std::path::{Path, PathBuf};

pub use error::Error;
use miette::Result;
use serde::Serialize;
use specnix_plan::{NodeId, Plan, PlannedTarget, Recipe, Run, SpecBuild};
use specnix_project::ProjectEngine;

/// One target of a plan, and the folder to write it to.
pub struct Export<'a> {
    /// Builds what the store lacks.
    pub engine: &'a ProjectEngine<'a>,
    /// The plan.
    pub plan: &'a Plan,
    /// The target's name in it.
    pub name: &'a str,
    /// It is made if need be. Only earlier exports with the same settings are replaced in it.
    pub folder: &'a Path,
}

/// What an export wrote.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Exported {
    /// The files.
    pub files: Vec<PathBuf>,
    /// What those who pass them on should know.
    pub notes: Vec<String>,
    /// For RPMs, a line that says which distributions can install them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<String>,
}

impl Export<'_> {
    fn target(&self) -> &PlannedTarget {
        &self.plan.targets[self.name]
    }

    /// Builds nodes, hashes them again, and returns where each is on this machine.
    fn build(&self, goals: &[NodeId]) -> Result<Vec<PathBuf>> {
        let outputs = self.engine.build(self.plan, goals)?.outputs;
        let (store, paths) = (&self.engine.store, goals.iter().map(|id| &outputs[id].path));
        store.check(paths.clone())?;
        Ok(paths.map(|path| store.real_path(path)).collect())
    }

    fn script(&self, step: &NodeId) -> &Run {
        match &self.plan.graph[step].recipe {
            Recipe::Run(run) => run,
            _ => unreachable!("a build is a script"),
        }
    }

    /// The time that a spec's build was given, in seconds since 1970. It ends in 2106, as rpm's does.
    fn time_of(&self, build: &NodeId) -> u32 {
        let time = &self.script(build).env["SOURCE_DATE_EPOCH"];
        time.parse().unwrap_or(u32::MAX)
    }

    /// An unnamed file on the disk that the export goes to.
    fn spool(&self) -> std::io::Result<std::fs::File> {
        fs_err::create_dir_all(self.folder)?;
        tempfile::tempfile_in(self.folder)
    }
}

/// How a build differs from what its spec alone would give.
fn departures(build: &SpecBuild) -> Vec<String> {
    let replaced = build.replacements.iter().map(ToString::to_string);
    let reduced = build.reduced.iter();
    let reduced = reduced.map(|it| format!("This is a reduced build: {it}"));
    let caveat = build.unit.source.target.caveat.clone();
    replaced.chain(reduced).chain(caveat).collect()
}
