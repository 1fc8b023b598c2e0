//! The command line's changes to a target's settings.

use std::path::Path;

use miette::Result;
use specnix_cmake::Generated;
use specnix_gpu::ArchList;
use specnix_manifest::Target;

/// What the command line changes in the targets that it names.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Adjustments {
    /// Conditionals to turn on.
    pub with: Vec<String>,
    /// Conditionals to turn off.
    pub without: Vec<String>,
    /// Macros to define, each with its body.
    pub define: Vec<(String, String)>,
    /// Macros to undefine.
    pub undefine: Vec<String>,
    /// Whether to skip `%check`.
    pub nocheck: bool,
    /// The architectures to build for.
    pub arches: Option<ArchList>,
}

impl Adjustments {
    pub(super) fn apply(&self, target: &mut Target) {
        target.with.retain(|it| !self.without.contains(it));
        target.without.retain(|it| !self.with.contains(it));
        target.with.extend(self.with.iter().cloned());
        target.without.extend(self.without.iter().cloned());
        for (name, body) in &self.define {
            // An override would hide a plain definition, and the command line has the last word.
            match target.overrides.get_mut(name) {
                Some(overridden) => overridden.clone_from(body),
                None => drop(target.define.insert(name.clone(), body.clone())),
            }
        }
        target.undefine.extend(self.undefine.iter().cloned());
        target.nocheck |= self.nocheck;
    }

    /// The spec of a `CMake` folder, for these architectures and options.
    pub fn generate(&self, folder: &Path) -> Result<Generated> {
        let define = self.define.iter().cloned().collect();
        Ok(Generated::of_folder(folder, self.arches.as_ref(), &define)?)
    }
}
