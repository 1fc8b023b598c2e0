//! Decides what reaches the terminal: data on standard output, the rest on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use humansize::{DECIMAL, format_size};
use indicatif::{MultiProgress, ProgressDrawTarget};
use miette::{Diagnostic, GraphicalReportHandler, IntoDiagnostic};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use specnix_manifest::public_urls;

/// Prints for one run of the program. Lines do not tangle with progress bars, and no URL in
/// them shows a password.
#[derive(Clone)]
pub(crate) struct Printer {
    /// Whether data is wanted as JSON.
    pub(crate) json: bool,
    /// Whether every step and its log are wanted.
    pub(crate) verbose: bool,
    quiet: bool,
    /// Where bars are drawn. It is hidden unless a terminal shows the default amount of output.
    pub(crate) bars: MultiProgress,
    transcript: Arc<Mutex<Option<Vec<Line>>>>,
}

/// A line for standard output, or for standard error.
#[derive(Serialize, Deserialize)]
pub(crate) enum Line {
    Data(String),
    Message(String),
}

impl Printer {
    /// A printer for the global options.
    pub(crate) fn new(json: bool, verbose: bool, quiet: bool) -> Self {
        let target = if verbose || quiet {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr()
        };
        Self {
            json,
            verbose,
            quiet,
            bars: MultiProgress::with_draw_target(target),
            transcript: Arc::default(),
        }
    }

    /// Prints a line of data. A reader that has gone, as `head` does, is no error.
    pub(crate) fn data(&self, line: impl Display) -> miette::Result<()> {
        self.print(Line::Data(public_urls(&line.to_string())))
    }

    /// Prints each item as a line of data.
    pub(crate) fn lines(&self, lines: impl IntoIterator<Item: Display>) -> miette::Result<()> {
        lines.into_iter().try_for_each(|line| self.data(line))
    }

    /// Prints a value as one line of JSON.
    pub(crate) fn data_json(&self, value: &impl Serialize) -> miette::Result<()> {
        self.data(serde_json::to_string(value).into_diagnostic()?)
    }

    /// Prints the keys of two objects as one line of JSON.
    pub(crate) fn data_json_with(
        &self,
        mut more: Map<String, Value>,
        object: Value,
    ) -> miette::Result<()> {
        if let Value::Object(keys) = object {
            more.extend(keys);
        }
        self.data_json(&more)
    }

    /// Says what is going on, unless asked to be quiet.
    pub(crate) fn status(&self, line: impl Display) {
        if !self.quiet {
            self.to_stderr(line);
        }
    }

    /// Says a detail, if asked to be verbose.
    pub(crate) fn detail(&self, line: impl Display) {
        if self.verbose {
            self.to_stderr(line);
        }
    }

    /// Warns in one line.
    pub(crate) fn warning(&self, line: impl Display) {
        self.to_stderr(format_args!("warning: {line}"));
    }

    /// Draws an error or a warning, with its source lines and its fix.
    pub(crate) fn diagnostic(&self, diagnostic: &dyn Diagnostic) {
        let mut text = String::new();
        // Unwrapped lines keep hashes, paths and commands whole for copying and for grep.
        GraphicalReportHandler::new()
            .with_wrap_lines(false)
            .render_report(&mut text, diagnostic)
            .expect("writing to a string cannot fail");
        self.to_stderr(text.trim_end());
    }

    /// Keeps every line from now on.
    pub(crate) fn start_transcript(&self) {
        *self.transcript() = Some(Vec::new());
    }

    /// The lines that were kept, unless the transcript has been ended before.
    pub(crate) fn end_transcript(&self) -> Option<Vec<Line>> {
        self.transcript().take()
    }

    fn print(&self, line: Line) -> miette::Result<()> {
        let written = self.bars.suspend(|| match &line {
            Line::Data(text) => writeln!(io::stdout(), "{text}"),
            Line::Message(text) => writeln!(io::stderr(), "{text}"),
        });
        if let Some(lines) = &mut *self.transcript() {
            lines.push(line);
        }
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.into_diagnostic(),
        }
    }

    pub(crate) fn to_stderr(&self, line: impl Display) {
        // There is nowhere left to report that standard error is closed.
        self.print(Line::Message(public_urls(&line.to_string())))
            .ok();
    }

    fn transcript(&self) -> MutexGuard<'_, Option<Vec<Line>>> {
        self.transcript
            .lock()
            .expect("keeping a line does not panic")
    }
}

/// Such as `1 path` or `2 paths`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `1.5 GB`.
pub(crate) fn size(bytes: u64) -> String {
    format_size(bytes, DECIMAL)
}
