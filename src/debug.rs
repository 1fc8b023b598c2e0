//! The options with which `build`, `run`, `shell` and `why` help to debug a spec.

use std::path::PathBuf;

use miette::{Result, miette};

use super::request::Request;

#[derive(clap::Args)]
pub(crate) struct DebugArgs {
    #[command(flatten)]
    source: SourceArg,
    /// Keep the folders of a build that fails, for `specnix shell --build`
    #[arg(long)]
    keep_failed: bool,
}

#[derive(clap::Args)]
pub(crate) struct SourceArg {
    /// Take this working copy, as `specnix prep` writes one, in place of %prep
    #[arg(long, value_name = "DIR")]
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
            let cure = "name only the target whose source it is";
            return Err(miette!(help = cure, "`--source` serves one target"));
        };
        specnix_enter::use_working_copy(&request.engine.store, &mut request.plan, target, folder)
    }
}
