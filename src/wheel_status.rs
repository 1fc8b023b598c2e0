//! What has come of each cell of a matrix of wheels.

use std::path::PathBuf;

use miette::{Report, Result, miette};
use serde_json::{Map, Value, json};
use specnix_build::DeviceCompiles;

use super::Printer;
use super::printer::counted;

/// Each cell's target and state, in the order that they are built.
pub(crate) struct MatrixStatus(Vec<(String, CellState)>);

pub(crate) enum CellState {
    Waiting,
    Built(Vec<PathBuf>, DeviceCompiles),
    Impossible(String),
    Failed(String),
}

impl MatrixStatus {
    /// Shows the cells, each with what rules it out, if anything does.
    pub(crate) fn new(
        printer: &Printer,
        cells: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Self {
        let state = |why: Option<_>| why.map_or(CellState::Waiting, CellState::Impossible);
        let status = Self(
            cells
                .into_iter()
                .map(|(name, why)| (name, state(why)))
                .collect(),
        );
        printer.status(format_args!(
            "the matrix has {}:",
            counted(status.0.len(), "cell")
        ));
        for (name, state) in &status.0 {
            match state {
                CellState::Impossible(why) => {
                    printer.to_stderr(format_args!("  {name} is impossible: {why}"));
                }
                _ => printer.status(format_args!("  {name}")),
            }
        }
        status
    }

    pub(crate) fn waiting(&self) -> Vec<String> {
        let waiting = self
            .0
            .iter()
            .filter(|it| matches!(it.1, CellState::Waiting));
        waiting.map(|it| it.0.clone()).collect()
    }

    pub(crate) fn set(&mut self, name: &str, state: CellState) {
        let cell = self.0.iter_mut().find(|it| it.0 == name);
        cell.expect("only its own cells are built").1 = state;
    }

    /// Shows a cell's error now, since the others go on.
    pub(crate) fn fail(
        &mut self,
        printer: &Printer,
        name: &str,
        error: &Report,
        how: fn(String) -> CellState,
    ) {
        printer.to_stderr(format_args!("{name}:"));
        printer.diagnostic(error.as_ref());
        self.set(name, how(specnix_base::with_causes(error.as_ref())));
    }

    /// Prints a line for each cell, and the wheels' paths as data.
    pub(crate) fn show(&self, printer: &Printer) -> Result<()> {
        let width = self.0.iter().map(|it| it.0.len()).max().unwrap_or(0);
        for (name, state) in &self.0 {
            let outcome = match state {
                CellState::Built(_, compiles) if *compiles != DeviceCompiles::default() => {
                    let run = counted(compiles.run + compiles.whole, "device compile");
                    format!("built, with {run} run and {} reused", compiles.reused)
                }
                other => other.word().to_owned(),
            };
            printer.status(format_args!("{name:width$}  {outcome}"));
        }
        printer.lines(self.wheels().filter(|_| !printer.json))
    }

    /// The keys that `wheel` adds to those of `build`.
    pub(crate) fn to_json(&self) -> Map<String, Value> {
        let cell = |(name, state): &(String, CellState)| {
            let mut cell = json!({"target": name, "state": state.word()});
            match state {
                CellState::Waiting => {}
                CellState::Built(wheels, compiles) => {
                    cell["wheels"] = wheels.iter().map(|it| it.display().to_string()).collect();
                    cell["device_compiles"] = json!(compiles);
                }
                CellState::Impossible(why) | CellState::Failed(why) => cell["error"] = json!(why),
            }
            cell
        };
        Map::from_iter([
            ("cells".to_owned(), self.0.iter().map(cell).collect()),
            ("wheels".to_owned(), self.wheels().collect()),
        ])
    }

    /// Fails if any cell has.
    pub(crate) fn require_all(&self) -> Result<()> {
        let lost = self
            .0
            .iter()
            .filter(|it| matches!(it.1, CellState::Impossible(_) | CellState::Failed(_)));
        let lost: Vec<_> = lost.map(|it| it.0.as_str()).collect();
        if lost.is_empty() {
            return Ok(());
        }
        let all = counted(self.0.len(), "cell");
        let help = "the reasons are above. To patch or debug a build, `--init` writes its spec";
        Err(miette!(
            help = help,
            "{} of {all} cannot be built: {}",
            lost.len(),
            lost.join(", ")
        ))
    }

    fn wheels(&self) -> impl Iterator<Item = String> {
        let wheels = self.0.iter().flat_map(|(_, state)| match state {
            CellState::Built(wheels, _) => &wheels[..],
            _ => &[],
        });
        wheels.map(|it| it.display().to_string())
    }
}

impl CellState {
    fn word(&self) -> &'static str {
        match self {
            Self::Waiting => "planned",
            Self::Built(..) => "built",
            Self::Impossible(_) => "impossible",
            Self::Failed(_) => "failed",
        }
    }
}
