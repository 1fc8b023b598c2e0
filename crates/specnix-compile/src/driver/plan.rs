//! The steps of one compile, and how they are read from what `nvcc --dryrun` prints.
//!
//! Nothing is found by position. A step is known by its program and flags, and steps are tied
//! together by the temporary files that they name: the first to name a file writes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How nvcc's temporary files begin, given the process id that the wrappers show it. clang's are
/// renamed to match.
pub(super) const TEMPORARY: &str = "tmpxft_7fffffff_";
const DEPFILE_LINE: &str = "-- Filter Dependencies -- > ";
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
    /// Reads the standard error of `nvcc --dryrun`.
    pub(crate) fn parse(dry_run: &str) -> Result<Self, PlanError> {
        let mut plan = Self::default();
        for line in dry_run.split_inclusive('\n') {
            let Some(line) = line.strip_prefix("#$ ") else {
                // Later on, this would be the rest of an argument that holds a line break.
                if !plan.steps.is_empty() {
                    return Err(PlanError::UnknownStep(line.to_owned()));
                }
                plan.warnings.push_str(line);
                continue;
            };
            let line = line.trim_end_matches('\n');
            if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_variable(name))
            {
                plan.env.insert(name.to_owned(), value.to_owned());
            } else if let Some(file) = line.strip_prefix(DEPFILE_LINE) {
                plan.depfile = Some(file.to_owned());
            } else if !line.starts_with("rm ") {
                plan.add_step(line)?;
            }
        }
        if plan.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        plan.add_included_files();
        Ok(plan)
    }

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

    fn add_step(&mut self, line: &str) -> Result<(), PlanError> {
        let unknown = || PlanError::UnknownStep(line.to_owned());
        let words = shlex::split(line).ok_or_else(unknown)?;
        let program = words.first().ok_or_else(unknown)?;
        let has = |flag: &str| words.iter().any(|word| word == flag);
        if !self.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        let stage = match program.rsplit('/').next().unwrap_or_default() {
            "cudafe++" => Stage::Front,
            "cicc" => Stage::Device,
            "ptxas" => Stage::Assemble,
            "fatbinary" => Stage::Join,
            _ if has("-D__NVCC__") && has("-E") => Stage::Preprocess,
            _ if has("-c") => {
                value_of(&words, "-o")
                    .ok_or_else(unknown)?
                    .clone_into(&mut self.object);
                Stage::Join
            }
            _ => return Err(unknown()),
        };
        let arch = value_of(&words, "-arch").filter(|_| stage != Stage::Join);
        let mut step = match self.steps.pop_if(|last| last.stage == Stage::Join) {
            Some(_) if stage != Stage::Join => return Err(unknown()),
            Some(begun) => Step {
                script: format!("{} && {line}", begun.script),
                ..begun
            },
            None => Step {
                arch: arch.map(|arch| arch.replace("compute_", "sm_")),
                ..Step::new(stage, line.to_owned())
            },
        };
        for (flag, word) in words.iter().zip(&words[1..]) {
            self.add_name(&mut step, flag, word)?;
        }
        self.steps.push(step);
        Ok(())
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

    /// The host's text includes the stubs of one arch, which the join's command does not name.
    fn add_included_files(&mut self) {
        let fronts = self.steps.iter().filter(|step| step.stage == Stage::Front);
        let included: Vec<_> = (fronts.flat_map(|front| &front.names))
            .filter_map(|name| Some((name.clone(), self.writer_of(name)?)))
            .filter(|(_, writer)| self.steps[*writer].stage == Stage::Device)
            .collect();
        if let Some(join) = self.steps.last_mut() {
            join.inputs.extend(included);
            join.inputs.sort();
            join.inputs.dedup();
        }
    }

    fn writer_of(&self, name: &str) -> Option<usize> {
        let writes = |step: &Step| step.outputs.iter().any(|output| output == name);
        self.steps.iter().position(writes)
    }
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// The value of the last `flag value` or `flag=value`.
pub(super) fn value_of<'a>(words: &'a [String], flag: &str) -> Option<&'a str> {
    let pairs = words.iter().zip(&words[1..]);
    pairs.rev().find_map(|(before, word)| {
        let attached = || word.strip_prefix(flag)?.strip_prefix('=');
        (before == flag).then_some(word.as_str()).or_else(attached)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is the dry run of `-MD -c k.cu` for `sm_75`, PTX of `compute_80` alone, and `sm_86`.
    const RECORDED: [&str; 4] = [
        include_str!("../../../../tests/data/compile/dryrun-12.6.txt"),
        include_str!("../../../../tests/data/compile/dryrun-12.9.txt"),
        include_str!("../../../../tests/data/compile/dryrun-13.0.txt"),
        include_str!("../../../../tests/data/compile/dryrun-13.5.txt"),
    ];

    fn arches(plan: &Plan) -> Vec<(String, usize)> {
        let compiles = plan.device_compiles().into_iter();
        compiles.map(|c| (c.arch, c.steps.len())).collect()
    }

    #[test]
    fn recorded_plans_give_one_device_compile_an_arch_and_a_join_with_the_last_stub() {
        for recorded in RECORDED {
            let plan = Plan::parse(recorded).unwrap();
            let expected = [("sm_75", 2), ("sm_80", 1), ("sm_86", 2)];
            assert_eq!(arches(&plan), expected.map(|(a, n)| (a.to_owned(), n)));
            assert_eq!(
                (&*plan.object, plan.depfile.as_deref()),
                ("k.o", Some("k.d"))
            );
            let join = plan.steps.last().unwrap();
            let mut read: Vec<_> = (join.inputs.iter())
                .map(|(name, _)| name.split_once("_k.").unwrap().1)
                .collect();
            read.sort_unstable();
            let expected = [
                "compute_75.cubin",
                "compute_80.ptx",
                "compute_86.cubin",
                "compute_86.cudafe1.cpp",
                "compute_86.cudafe1.stub.c",
            ];
            assert_eq!(read, expected);
        }
    }

    #[test]
    fn a_new_flag_moves_nothing() {
        let plan = Plan::parse(RECORDED[0]).unwrap();
        let changed = RECORDED[0].replace("cicc\" ", "cicc\" --new-flag 1 ");
        assert_ne!(changed, RECORDED[0]);
        for (old, new) in plan.steps.iter().zip(Plan::parse(&changed).unwrap().steps) {
            assert_eq!((&old.inputs, &old.outputs), (&new.inputs, &new.outputs));
        }
    }

    #[test]
    fn an_assembler_that_only_checks_has_no_output() {
        let ptx = Plan::parse(RECORDED[0])
            .unwrap()
            .steps
            .pop()
            .unwrap()
            .inputs;
        let (ptx, _) = ptx
            .iter()
            .find(|(name, _)| name.contains("80.ptx"))
            .unwrap();
        let check = format!("#$ ptxas -arch=sm_80 \"/tmp/unit/{ptx}\"\n#$ fatbinary");
        let plan = Plan::parse(&RECORDED[0].replace("#$ fatbinary", &check)).unwrap();
        let step = &plan.steps[plan.steps.len() - 2];
        assert_eq!((step.inputs.len(), step.outputs.len()), (1, 0));
    }

    #[test]
    fn an_unknown_step_or_a_second_object_is_refused() {
        let unknown = RECORDED[0].replace("#$ ptxas", "#$ tileas");
        assert!(matches!(
            Plan::parse(&unknown),
            Err(PlanError::UnknownStep(_))
        ));
        let last = RECORDED[0].lines().last().unwrap();
        let twice = format!("{}{last}\n", RECORDED[0]);
        assert_eq!(Plan::parse(&twice), Err(PlanError::NotOneObject));
    }
}
