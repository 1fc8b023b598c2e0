//! The value of `--arch`, which may ask for this machine's GPU.

use std::str::FromStr;

use miette::Result;
use specnix_enter::native_arches;
use specnix_gpu::{ArchError, ArchList};
use specnix_manifest::Choice;
use specnix_project::Project;

use super::Printer;

#[derive(Clone)]
pub(crate) enum ArchArg {
    Native,
    List(ArchList),
}

impl FromStr for ArchArg {
    type Err = ArchError;

    fn from_str(text: &str) -> Result<Self, ArchError> {
        if text.trim().eq_ignore_ascii_case("native") {
            return Ok(Self::Native);
        }
        text.parse().map(Self::List)
    }
}

impl ArchArg {
    /// For a command that has yet to make its targets.
    pub(crate) fn resolve_without_targets(&self, printer: &Printer) -> Result<ArchList> {
        self.resolve(printer, || Ok((Project::loose()?, Vec::new())))
    }

    /// `chosen` gives the targets, whose own `arches` decide on a machine with GPUs of both vendors.
    pub(crate) fn resolve(
        &self,
        printer: &Printer,
        chosen: impl FnOnce() -> Result<(Project, Vec<Choice>)>,
    ) -> Result<ArchList> {
        if let Self::List(list) = self {
            return Ok(list.clone());
        }
        let mut arches = native_arches()?;
        if ArchList::new(arches.clone()).is_err() {
            let (project, choices) = chosen()?;
            let vendor = choices.iter().find_map(|choice| {
                let target = &project.manifest.targets[&choice.target];
                target.arches.vendor().or(target.variants.vendor())
            });
            if let Some(vendor) = vendor {
                arches.retain(|arch| arch.vendor() == vendor);
            }
        }
        let list = ArchList::new(arches)?;
        printer.status(format_args!("this machine's GPU is {list}"));
        Ok(list)
    }
}
