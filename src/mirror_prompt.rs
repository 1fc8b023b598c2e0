//! Asks for a mirror of Debian, on a machine whose settings name none.

use std::io::{self, IsTerminal, Write};

use miette::{IntoDiagnostic, Result};
use specnix_fetch::{Addresses, Error, Fetcher};
use specnix_manifest::{Config, Mirrors};

use super::Printer;

const REPOSITORY: &str = "debian";
const QUESTION: &str = "specnix builds in roots of Debian's packages, and knows no mirror of Debian on \
    this machine.\nName your company's, or one from the list on Debian's web site: the URL of the folder \
    that holds\ndists/ and pool/. An empty answer goes on without one.";

/// Saves the answer in the user's configuration. Away from a terminal it asks nothing.
pub(crate) fn ask_if_unknown(printer: &Printer, of_project: &Mirrors) -> Result<()> {
    let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
    let Some(file) = Config::place().filter(|_| is_attended && std::env::var_os("CI").is_none())
    else {
        return Ok(());
    };
    let fetcher = Fetcher::new(Addresses::new(&Config::load()?.mirrors, of_project), true);
    if !matches!(fetcher.addresses(REPOSITORY), Err(Error::NoAddress { .. })) {
        return Ok(());
    }
    let mut message = QUESTION.to_owned();
    loop {
        let mut answer = String::new();
        write!(io::stderr(), "{message}\nURL: ").into_diagnostic()?;
        io::stdin().read_line(&mut answer).into_diagnostic()?;
        match answer.trim().parse() {
            _ if answer.trim().is_empty() => return Ok(()),
            Err(error) => message = format!("{error}"),
            Ok(url) => {
                Config::save_mirror(&file, REPOSITORY, &url)?;
                printer.status(format_args!("saved in {}", file.display()));
                return Ok(());
            }
        }
    }
}
