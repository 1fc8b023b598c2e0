//! One step of a compile, and its key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use specnix_base::digest::Digest;
use specnix_sandbox::{HOST_TEMPORARY_FOLDER, WORKING_FOLDER};

use super::files::TEMPORARY_FOLDER;
use super::{Compiler, Stage};

/// Raise it when a result that is stored under a key could be wrong for that key.
pub(super) const KEY_VERSION: u32 = 2;
/// Takes the place of the arch list.
pub(super) const TRAP: &str = "specnix_7fffffff_trap";

static ARCH_LIST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(" -D__CUDA_ARCH_LIST__=[0-9,]+ ").expect("the pattern is valid"));

/// What an action does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The caller's whole command.
    Command,
    /// Has the driver print its plan.
    DryRun,
    /// One step of that plan.
    Step(Stage),
}

/// All that a step is given, besides the files that it looks for itself.
#[derive(Debug, Clone)]
pub struct Action {
    /// The driver that it comes from.
    pub compiler: Compiler,
    /// What it does.
    pub kind: Kind,
    /// The program and its arguments.
    pub args: Vec<String>,
    /// Its environment.
    pub env: BTreeMap<String, String>,
    /// Its working folder.
    pub cwd: String,
    /// Its folder within the temporary one.
    pub folder: String,
    /// The files that it finds there, each with a hash that stands for its bytes.
    pub inputs: Vec<(String, Digest)>,
    /// The files that it must leave there.
    pub outputs: Vec<String>,
    /// The object that it is known to write.
    pub object: Option<String>,
    /// Its `SOURCE_DATE_EPOCH`. Like a file, that counts only if the action asks for it.
    pub date: Option<String>,
    /// Names it in messages, and in the memory that is remembered.
    pub label: String,
    /// Its turn among the actions of its unit.
    pub turn: usize,
}

impl Action {
    /// What its results are kept under. The toolchain is no part of it: that is among its reads.
    pub fn key(&self) -> Digest {
        Digest::of_json(&json!({
            "args": self.args,
            "compiler": self.compiler,
            "cwd": self.cwd,
            "env": self.env,
            "folder": self.folder,
            "inputs": self.inputs,
            "kind": self.kind,
            "object": self.object,
            "outputs": self.outputs,
            "version": KEY_VERSION,
        }))
    }

    /// Whether no other action of the unit runs beside it or after it. Only then may it write to
    /// the snapshot, where it could otherwise change what another is recorded to have read.
    pub(super) fn is_last(&self) -> bool {
        matches!(self.kind, Kind::Command | Kind::Step(Stage::Join))
    }

    /// Whether it runs a preprocessor, which may ask for the date.
    pub(super) fn is_dated(&self) -> bool {
        match self.kind {
            Kind::Command | Kind::Step(Stage::Preprocess | Stage::Join) => true,
            Kind::Step(Stage::Device) => self.compiler == Compiler::Clang,
            Kind::DryRun | Kind::Step(_) => false,
        }
    }

    /// The same action with a value for `__CUDA_ARCH_LIST__` that makes the compiler fail if it is
    /// used. If it does not fail, it would have given the same for any list.
    pub(super) fn without_arch_list(&self) -> Option<Self> {
        let mut action = (self.kind == Kind::Step(Stage::Preprocess)).then(|| self.clone())?;
        let script = action.args.last_mut().filter(|it| ARCH_LIST.is_match(it))?;
        // The list stays defined, but expanding it calls a macro with too many arguments.
        let trap = format!(" '-D__CUDA_ARCH_LIST__={TRAP}(,)' '-D{TRAP}(x)=' ");
        *script = ARCH_LIST.replace(script, trap).into_owned();
        Some(action)
    }

    pub(super) fn lacks_arch_list(&self) -> bool {
        self.args.last().is_some_and(|script| script.contains(TRAP))
    }

    /// Whether it runs outside a sandbox. The key holds that, so no sandbox takes its results.
    pub fn is_on_host(&self) -> bool {
        self.cwd == WORKING_FOLDER
    }

    /// Its label without the arch.
    pub fn program(&self) -> &str {
        self.label.split(" for ").next().unwrap_or_default()
    }

    /// Where it keeps temporary files.
    pub(super) fn temporary_folder(&self) -> &'static str {
        if self.is_on_host() {
            HOST_TEMPORARY_FOLDER
        } else {
            TEMPORARY_FOLDER
        }
    }

    /// A path as the action's programs take it.
    pub(super) fn absolute(&self, path: &str) -> String {
        absolute(&self.cwd, path)
    }
}

pub(super) fn absolute(cwd: &str, path: &str) -> String {
    if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("{cwd}/{path}")
    }
}

impl Kind {
    /// Whether it compiles for a GPU, which is the dear part.
    pub(super) fn is_on_device(self) -> bool {
        matches!(self, Self::Step(Stage::Device | Stage::Assemble))
    }
}
