//! The options with which `build`, `run` and `shell` help to debug a spec.

use std::path::PathBuf;

use miette::{Result, miette};

use super::request::Request;
use crate::enter;

#[derive(clap::Args)]
pub(super) struct DebugArgs {
    /// Build from this working copy, as `specnix prep` writes one, in place of %prep
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Keep the folders of a build that fails, for `specnix shell --build`
    #[arg(long)]
    keep_failed: bool,
}

impl DebugArgs {
    pub(super) fn apply<'a>(&self, mut request: Request<'a>) -> Result<Request<'a>> {
        request.workshop.keep_failed(self.keep_failed);
        if let Some(folder) = &self.source {
            let [target] = &request.names[..] else {
                let cure = "name only the target whose source it is";
                return Err(miette!(help = cure, "`--source` serves one target"));
            };
            enter::use_working_copy(&request.workshop.store, &mut request.plan, target, folder)?;
        }
        Ok(request)
    }
}
