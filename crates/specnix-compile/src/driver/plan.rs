//! The steps of one compile. They are tied together by the temporary files that they name: the
//! first to name a file writes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How nvcc's temporary files begin, given the process id that the wrappers show it. clang's are
/// renamed to match.
pub(super) const TEMPORARY: &str = "tmpxft_7fffffff_";
/// cicc's flags for files that no later step reads.
const UNUSED_OUTPUTS: [&str; 2] = ["--gen_c_file_name", "--gen_device_file_name"];

/// The part that a step plays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The host compiler's `-E`, once for the host and once for each virtual arch.
    Preprocess,
    /// `cudafe++`, which takes the device code out of the host's text.
    Front,
    /// `cicc`, which compiles for one virtual arch, or clang for one of AMD's.
    Device,
    /// `ptxas`, which assembles for one real arch, or the link of an AMD code object.
    Assemble,
    /// clang's bundler or packager, which puts each arch's code into one file.
    Bundle,
    /// The host compiler, which for nvcc follows `fatbinary`.
    Join,
}

/// One step of a plan. Temporary files are given by their name within [`Plan::folder`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Step {
    /// Its part.
    pub stage: Stage,
    /// The arch that it compiles or assembles for, as `sm_90a`.
    pub arch: Option<String>,
    /// Its shell command.
    pub script: String,
    /// Every temporary file that the command names, in order.
    pub names: Vec<String>,
    /// The temporary files that it reads, each with the index of the step that writes it.
    pub inputs: Vec<(String, usize)>,
    /// The temporary files that it writes for later steps.
    pub outputs: Vec<String>,
}

/// One unit compiled for one arch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct DeviceCompile {
    /// The arch, as `sm_90a`.
    pub arch: String,
    /// The indexes of its [`Stage::Device`] and, unless it stops at PTX, its [`Stage::Assemble`].
    pub steps: Vec<usize>,
}

/// What the driver would do for one source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// The variables that it sets for every step.
    pub env: BTreeMap<String, String>,
    /// The caller's variables that its steps' shell expands.
    pub expanded: BTreeMap<String, String>,
    /// What the driver itself warns of.
    pub warnings: String,
    /// The folder of the temporary files. It is empty if there are none.
    pub folder: String,
    /// The steps, each after those that it reads from. The last is the only [`Stage::Join`].
    pub steps: Vec<Step>,
    /// The object file.
    pub object: String,
    /// Where the depfile goes.
    pub depfile: Option<String>,
}

/// A dry run that is not understood.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// A line is no known step.
    #[error("the compiler's plan has an unknown step: {0:.80}")]
    UnknownStep(String),
    /// There are several sources, or no object.
    #[error("the compiler's plan does not end in one object file")]
    NotOneObject,
    /// A temporary file is in another folder, or has a name that the shell needs escaped.
    #[error("the compiler's plan names a temporary file in an unknown way: {0}")]
    OddName(String),
}

impl Step {
    pub(super) fn new(stage: Stage, script: String) -> Self {
        Self {
            stage,
            arch: None,
            script,
            names: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        }
    }

    /// What messages call it, if it runs this program.
    pub(super) fn label(&self, program: &str) -> String {
        match &self.arch {
            Some(arch) => format!("{program} for {arch}"),
            None => program.to_owned(),
        }
    }
}

impl Plan {
    /// The (unit, arch) pairs that the plan compiles.
    pub(crate) fn device_compiles(&self) -> Vec<DeviceCompile> {
        let of_stage =
            |stage| (self.steps.iter().enumerate()).filter(move |(_, s)| s.stage == stage);
        let compile = |step: &Step, steps| DeviceCompile {
            arch: step.arch.clone().unwrap_or_default(),
            steps,
        };
        let mut compiles = Vec::new();
        for (device, step) in of_stage(Stage::Device) {
            let before = compiles.len();
            let readers = of_stage(Stage::Assemble)
                .filter(|(_, reader)| reader.inputs.iter().any(|(_, from)| *from == device));
            compiles.extend(readers.map(|(index, reader)| compile(reader, vec![device, index])));
            if compiles.len() == before {
                compiles.push(compile(step, vec![device]));
            }
        }
        compiles
    }

    /// Notes the temporary file that `word` names, if any. `flag` is the word before it.
    pub(super) fn add_name(
        &mut self,
        step: &mut Step,
        flag: &str,
        word: &str,
    ) -> Result<(), PlanError> {
        let Some((before, name)) = word.find(TEMPORARY).map(|at| word.split_at(at)) else {
            return Ok(());
        };
        let folder = before
            .find('/')
            .map(|at| before[at..].trim_end_matches('/'));
        if self.folder.is_empty() {
            folder.unwrap_or_default().clone_into(&mut self.folder);
        }
        let is_elsewhere = folder.is_some_and(|folder| folder != self.folder);
        if is_elsewhere || name.contains(['/', '"', '\\', '$', '`']) || !step.script.contains(name)
        {
            return Err(PlanError::OddName(word.to_owned()));
        }
        if !step.names.iter().any(|known| known == name) {
            step.names.push(name.to_owned());
        }
        // A name without its folder is only copied into the step's output, as an `#include`.
        if folder.is_none() {
            return Ok(());
        }
        let is_unused = step.stage == Stage::Device && UNUSED_OUTPUTS.contains(&flag);
        match self.writer_of(name) {
            Some(writer) => step.inputs.push((name.to_owned(), writer)),
            None if is_unused || step.stage == Stage::Join => {}
            None => step.outputs.push(name.to_owned()),
        }
        Ok(())
    }

    pub(super) fn writer_of(&self, name: &str) -> Option<usize> {
        let writes = |step: &Step| step.outputs.iter().any(|output| output == name);
        self.steps.iter().position(writes)
    }
}

/// The value of the last `flag value` or `flag=value`.
pub(super) fn value_of<'a>(words: &'a [String], flag: &str) -> Option<&'a str> {
    let pairs = words.iter().zip(&words[1..]);
    pairs.rev().find_map(|(before, word)| {
        let attached = || word.strip_prefix(flag)?.strip_prefix('=');
        (before == flag).then_some(word.as_str()).or_else(attached)
    })
}
