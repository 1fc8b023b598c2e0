//! The options with which `build`, `run`, `shell` and `why` help to debug a spec.

use std::path::PathBuf;

use miette::{Result, miette};

use super::request::Request;

#[derive(clap::Args)]
pub(crate) struct DebugArgs {
    #[command(flatten)]
    source: SourceArg,
    /// Keep a failed build's folders, for `shell --build`
    #[arg(long, help_heading = "Debug options")]
    keep_failed: bool,
}

#[derive(clap::Args)]
pub(crate) struct SourceArg {
    /// Use this working copy from `specnix prep`
    #[arg(long, value_name = "DIR", help_heading = "Debug options")]
    source: Option<PathBuf>,
}

impl DebugArgs {
    pub(crate) fn apply(&self, request: &mut Request) -> Result<()> {
        request.engine.keep_failed(self.keep_failed);
        self.source.apply(request)
    }
}

impl SourceArg {
    pub(crate) fn apply(&self, request: &mut Request) -> Result<()> {
        let Some(folder) = &self.source else {
            return Ok(());
        };
        let [target] = &request.names[..] else {
            let help = "name only the target whose source it is";
            return Err(miette!(help = help, "`--source` serves one target"));
        };
        specnix_enter::use_working_copy(&request.engine.store, &mut request.plan, target, folder)
    }
}
