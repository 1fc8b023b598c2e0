//! Puts a root step together: its environment, its files and its script.

use std::collections::BTreeMap;
use std::iter;

use specnix_gpu::ArchList;
use specnix_spec::{Line, Section, Spec};

use super::error::Error;
use super::options::Macros;
use super::prep::Prep;
use super::{command, modules, runtime, source_folder};
use crate::{Graph, NodeId, Recipe, Run};

/// The time of a build whose spec has no changelog. Zip files cannot hold an earlier year than 1980.
const DEFAULT_TIME: u64 = 946_684_800;

/// Where a result's libraries lie, seen from one of them and from a program. A result is used where
/// it lies, and not from `/usr`.
const RUNPATH: &str = "$ORIGIN:$ORIGIN/../lib";

pub(super) struct Step<'a> {
    spec: &'a Spec,
    macros: Macros<'a>,
    prep: Prep,
    sources: BTreeMap<String, NodeId>,
    /// Texts by their path in `/step`.
    files: BTreeMap<String, String>,
    script: Vec<String>,
    /// Variables beside those of every step.
    exported: BTreeMap<String, String>,
}

impl<'a> Step<'a> {
    pub(super) fn new(spec: &'a Spec, sources: BTreeMap<String, NodeId>) -> Result<Self, Error> {
        let mut step = Self {
            spec,
            macros: Macros::of(spec),
            prep: Prep::of(spec)?,
            sources,
            files: BTreeMap::new(),
            script: Vec::new(),
            exported: BTreeMap::new(),
        };
        step.source("step");
        step.add_file("runtime/section.sh", runtime::library("section"));
        step.add_file("runpath", format!("-rpath {RUNPATH}\n"));
        Ok(step)
    }

    pub(super) fn add_file(&mut self, path: &str, text: impl Into<String>) {
        self.files.insert(path.to_owned(), text.into());
    }

    pub(super) fn export(&mut self, name: &str, value: &str) {
        self.exported.insert(name.to_owned(), value.to_owned());
    }

    /// Makes the script read a library of the runtime.
    pub(super) fn source(&mut self, library: &str) {
        let path = format!("runtime/{library}.sh");
        self.call([".", &format!("/step/{path}")]);
        self.add_file(&path, runtime::library(library));
    }

    pub(super) fn call<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) {
        self.script.push(command(words));
    }

    /// The folder that the sections after `%prep` start in.
    pub(super) fn source_folder(&self) -> String {
        let top = self.macros.get("_builddir");
        match &self.prep.subfolder {
            Some(folder) if folder.starts_with('/') => folder.clone(),
            Some(folder) => format!("{top}/{folder}"),
            None => top.to_owned(),
        }
    }

    /// Makes what `%prep` has left ready for the later sections.
    pub(super) fn finish_sources(&mut self) {
        let subfolder = self.prep.subfolder.as_deref();
        let top = self.macros.get("_builddir");
        if let Some(name) = subfolder.and_then(|it| source_folder::to_rename(self.spec, top, it)) {
            self.script.push(command(["rename_source_folder", name]));
        }
        if !self.sources.is_empty() {
            self.call(["withhold_lfs_pointers"]);
        }
    }

    /// Runs a section in a shell of its own, if the spec has it.
    pub(super) fn run(&mut self, section: Section) {
        let Some(lines) = self.spec.scripts.get(&section) else {
            return;
        };
        let (folder, lines) = match section {
            Section::Prep => (self.macros.get("_builddir").to_owned(), &self.prep.lines),
            _ => (self.source_folder(), lines),
        };
        let mut head = vec![command(["cd", "-P", &folder])];
        if section != Section::Prep && self.macros.is_set("_auto_set_build_flags") {
            head.push(self.macros.get("set_build_flags").to_owned());
        }
        if modules::are_used_in(lines) && self.macros.is_set(modules::TABLE_MACRO) {
            let table = self.macros.get(modules::TABLE_MACRO);
            self.files.insert("modules".to_owned(), table.to_owned());
            let library = runtime::library("modules").to_owned();
            self.files.insert("runtime/modules.sh".to_owned(), library);
            head.push(". /step/runtime/modules.sh".to_owned());
        }
        if lines.iter().any(installs_without_layout) {
            let settings = "[install]\ninstall_layout = deb\n".to_owned();
            self.files.insert("distutils.cfg".to_owned(), settings);
            head.push("export DIST_EXTRA_CONFIG=/step/distutils.cfg".to_owned());
        }
        head.push(". /step/runtime/section.sh; set -x".to_owned());
        let head = head.join("\n");

        let numbers = iter::repeat_n(0, head.lines().count()).chain(command_starts(lines));
        let numbers: Vec<_> = numbers.map(|number| number.to_string()).collect();
        let mut text = head + "\n";
        text.extend(lines.iter().flat_map(|line| [&line.text, "\n"]));

        for (name, script) in runtime::COMMANDS {
            if text.contains(name) {
                self.add_file(&format!("bin/{name}"), script);
            }
        }
        let name = section.name();
        self.add_file(&format!("sections/{name}"), text);
        let numbers = numbers.iter().map(String::as_str);
        self.call(["run_section", name].into_iter().chain(numbers));
    }

    /// Makes modules stand for these architectures, each of which must have been loaded by now.
    pub(super) fn narrow_modules_to(&mut self, arches: &ArchList) {
        if self.files.contains_key("modules") && !arches.is_empty() {
            let lines = arches.iter().map(|arch| arch.to_string() + "\n");
            self.add_file("asked-arches", lines.collect::<String>());
            self.source("modules");
            self.call(["refuse_unloaded_arches"]);
        }
    }

    /// Names each patch that no script applies or mentions.
    pub(super) fn warnings(&self) -> Vec<String> {
        let files = self.files.iter();
        let sections = files.filter(|(path, _)| path.starts_with("sections/"));
        let mut warnings = Vec::new();
        for (number, patch) in &self.spec.patches {
            let (line, name) = (patch.line, patch.file_name());
            if !sections.clone().any(|(_, text)| text.contains(name)) {
                warnings.push(format!(
                    "line {line}: Patch{number}, {name}, is never applied"
                ));
            }
        }
        warnings
    }

    pub(super) fn add_to(self, graph: &mut Graph, purpose: &str, root: NodeId) -> NodeId {
        let env = self.environment();
        let mut inputs = self.sources;
        for (path, text) in self.files {
            let node = graph.add_text(&path.replace('/', "-"), text);
            inputs.insert(path, node);
        }
        let script = self.script.join("\n") + "\n";
        let run = Run {
            root: Some(root),
            inputs,
            env,
            script,
        };
        let name = format!("{}-{}-{purpose}", self.spec.name, self.spec.version);
        graph.add(&name, Recipe::Run(run))
    }

    fn environment(&self) -> BTreeMap<String, String> {
        let (spec, macros) = (self.spec, self.macros);
        let time = spec.changelog_time.unwrap_or(DEFAULT_TIME).to_string();
        let mut variables = vec![
            ("CONFIG_SITE", "NONE"),
            // Without it, Debian's Python installs to /usr/local.
            ("DEB_PYTHON_INSTALL_LAYOUT", "deb"),
            ("HOME", "/build/home"),
            ("LANG", "C.UTF-8"),
            // Debian's loader and pkg-config do not search /usr/lib64.
            ("LD_LIBRARY_PATH", "/usr/lib64"),
            ("PATH", "/step/bin:/usr/bin:/usr/sbin"),
            (
                "PKG_CONFIG_PATH",
                "/usr/lib64/pkgconfig:/usr/share/pkgconfig",
            ),
            ("PYTHONHASHSEED", "0"),
            ("RPM_ARCH", macros.get("_target_cpu")),
            ("RPM_BUILD_DIR", macros.get("_builddir")),
            ("RPM_BUILD_ROOT", macros.get("buildroot")),
            ("RPM_DOC_DIR", macros.get("_docdir")),
            ("RPM_LD_FLAGS", macros.get("build_ldflags")),
            ("RPM_OPT_FLAGS", macros.get("optflags")),
            ("RPM_OS", "linux"),
            ("RPM_PACKAGE_NAME", &spec.name),
            ("RPM_PACKAGE_RELEASE", &spec.release),
            ("RPM_PACKAGE_VERSION", &spec.version),
            ("RPM_SOURCE_DIR", macros.get("_sourcedir")),
            ("SOURCE_DATE_EPOCH", &time),
            ("TZ", "UTC"),
        ];
        if macros.is_set("_origin_runpath") {
            // For the links that ignore LDFLAGS.
            variables.push(("LD_RUN_PATH", RUNPATH));
        }
        variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .chain(self.exported.clone())
            .collect()
    }
}

/// Whether a line runs a bare `setup.py install`, which in Debian's Python fills `/usr/local`.
fn installs_without_layout(line: &Line) -> bool {
    line.text.contains("setup.py install") && !line.text.contains("--install-layout")
}

/// For each line, the spec's line on which its command starts.
fn command_starts(lines: &[Line]) -> impl Iterator<Item = usize> {
    lines
        .iter()
        .scan(None, |continued: &mut Option<usize>, line| {
            let start = continued.unwrap_or(line.number);
            *continued = line.text.ends_with('\\').then_some(start);
            Some(start)
        })
}
