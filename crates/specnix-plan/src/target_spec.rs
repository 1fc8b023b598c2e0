//! A target's evaluated spec, and what follows from it alone: its base, vendor and architectures.

use std::path::PathBuf;

use miette::{NamedSource, SourceSpan};
use specnix_gpu::{ArchList, Vendor};
use specnix_manifest::{Credentials, Target};
use specnix_resolve::{Asked, DEFAULT_BASE, is_toolkit_requirement};
use specnix_spec::{Dependency, Section, Spec, Warning};

use super::recipe;

/// The start of the list macros that the profile defines, for every spec whether it uses them or not.
const PROFILE_LISTS: &str = "rocm_gpu_list_";

/// A target's spec, evaluated with the target's settings.
#[derive(Debug)]
pub struct TargetSpec {
    /// The target's name.
    pub name: String,
    /// Its settings. `arches` holds what was asked for.
    pub target: Target,
    /// The spec's file.
    pub path: PathBuf,
    /// What messages call that file.
    pub shown_path: String,
    /// What it evaluates to.
    pub spec: Spec,
    /// What was taken out of its URLs and of the settings.
    pub credentials: Credentials,
    /// What evaluating it gave cause to warn of.
    pub warnings: Vec<Warning>,
}

impl TargetSpec {
    /// The repository that its root comes from.
    pub fn base(&self) -> &str {
        self.target.base.as_deref().unwrap_or(DEFAULT_BASE)
    }

    /// Whether architectures were asked for, and a macro, a module or the wrapper carries them on.
    pub fn takes_arches(&self) -> bool {
        specnix_gpu::list_macro_names().any(|name| self.spec.used_overrides.contains(name))
            || super::cmake::takes_arches(self)
            || (self.target.force_arches && !self.target.arches.is_empty())
            || (self.target.arches.vendor() == Some(Vendor::Amd)
                && recipe::uses_modules(&self.spec))
    }

    /// Whose compiler the spec asks for.
    pub fn gpu_vendor(&self) -> Option<Vendor> {
        let mut asked = self.spec.build_requires.iter().map(|it| it.text.as_str());
        let nvidia = asked
            .clone()
            .any(is_toolkit_requirement)
            .then_some(Vendor::Nvidia);
        nvidia.or_else(|| asked.any(is_rocm_requirement).then_some(Vendor::Amd))
    }

    /// Whether all that it makes is modules for the base's own Python.
    pub fn is_python_module(&self) -> bool {
        let mut install = self
            .spec
            .scripts
            .get(&Section::Install)
            .into_iter()
            .flatten();
        let installs = ["specnix-python install", "--install-layout=deb"];
        let mut asked = self.spec.build_requires.iter();
        install.any(|line| installs.iter().any(|it| line.text.contains(it)))
            && (self.spec.name.starts_with("python") || self.spec.packages[0].arch == "noarch")
            && !asked.any(|it| it.text.starts_with("cpython("))
            && self.gpu_vendor().is_none()
            && self.target.glibc.is_none()
    }

    /// Whether the spec has a `%generate_buildrequires`.
    pub fn generates_requirements(&self) -> bool {
        self.spec
            .scripts
            .contains_key(&Section::GenerateBuildRequires)
    }

    /// Tells apart builds of one target for different architectures.
    pub fn label(&self) -> String {
        if self.takes_arches() {
            format!("{} for {}", self.name, self.target.arches)
        } else {
            self.name.clone()
        }
    }

    /// The text whose final expansion gives the spec's own value of a list macro.
    pub fn own_list_expansion(macro_name: &str) -> String {
        format!("%{{?{macro_name}}}")
    }

    /// The architectures that it is built for: those asked for, or else the spec's own.
    pub fn arches(&self) -> Result<ArchList, specnix_gpu::ArchError> {
        if self.takes_arches() {
            return Ok(self.target.arches.clone());
        }
        match self.own_list() {
            Some((_, list)) => ArchList::from_macro_value(list),
            None => Ok(ArchList::default()),
        }
    }

    /// Whether its list is the spec's own, and names no machine code.
    pub(super) fn lists_only_ptx(&self) -> bool {
        !self.takes_arches() && self.own_list().is_some_and(|it| it.0.ends_with("_ptx"))
    }

    /// The name and the value of the list macro that the spec itself sets or uses.
    fn own_list(&self) -> Option<(&'static str, &str)> {
        let is_in_a_script = |list: &str| {
            let mut lines = self.spec.scripts.values().flatten();
            lines.any(|line| line.text.contains(list))
        };
        specnix_gpu::list_macro_names().find_map(|name| {
            let list = self.spec.expansions.get(&Self::own_list_expansion(name))?;
            let is_used = !name.starts_with(PROFILE_LISTS) || is_in_a_script(list);
            (is_used && !list.is_empty()).then_some((name, list.as_str()))
        })
    }

    /// The spec's text, for a message, if its file can still be read.
    pub(super) fn text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(&fs_err::read(&self.path).ok()?).into_owned())
    }

    /// That text, and the place in it of a line, counted from 1.
    pub fn line(&self, number: usize) -> Option<(NamedSource<String>, SourceSpan)> {
        let text = self.text()?;
        let mut lines = text.split_inclusive('\n');
        let before = lines.by_ref().take(number.checked_sub(1)?);
        let start: usize = before.map(str::len).sum();
        let line = (start, lines.next()?.trim_end().len()).into();
        Some((NamedSource::new(&self.shown_path, text), line))
    }

    /// A dependency of this spec, with the place that messages name.
    pub fn asked(&self, dependency: &Dependency) -> Asked {
        Asked {
            text: dependency.text.clone(),
            place: format!("{}:{}", self.shown_path, dependency.line),
        }
    }
}

/// Whether a requirement names a part of ROCm.
pub fn is_rocm_requirement(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| ["hip", "hipcc", "rocm"].contains(&word))
}
