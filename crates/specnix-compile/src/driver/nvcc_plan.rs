//! The steps of one nvcc compile, read from what `nvcc --dryrun` prints.
//!
//! Nothing is found by position: a step is known by its program and flags. `gcc -E` runs for the
//! host and for each arch, `cudafe++` takes the host's text, `cicc` and `ptxas` each arch's, and
//! `fatbinary` and `gcc -c` join them.

use super::plan::value_of;
use super::{Plan, PlanError, Stage, Step};
use crate::file_name;

const DEPFILE_LINE: &str = "-- Filter Dependencies -- > ";

impl Plan {
    /// Reads the standard error of `nvcc --dryrun`.
    pub(super) fn parse_nvcc(dry_run: &str) -> Result<Self, PlanError> {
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
                plan.add_nvcc_step(line)?;
            }
        }
        if plan.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        plan.add_included_files();
        Ok(plan)
    }

    fn add_nvcc_step(&mut self, line: &str) -> Result<(), PlanError> {
        let unknown = || PlanError::UnknownStep(line.to_owned());
        let words = shlex::split(line).ok_or_else(unknown)?;
        let program = words.first().ok_or_else(unknown)?;
        let has = |flag: &str| words.iter().any(|word| word == flag);
        if !self.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        let stage = match file_name(program) {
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
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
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
            let plan = Plan::parse_nvcc(recorded).unwrap();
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
        let plan = Plan::parse_nvcc(RECORDED[0]).unwrap();
        let changed = RECORDED[0].replace("cicc\" ", "cicc\" --new-flag 1 ");
        assert_ne!(changed, RECORDED[0]);
        for (old, new) in plan
            .steps
            .iter()
            .zip(Plan::parse_nvcc(&changed).unwrap().steps)
        {
            assert_eq!((&old.inputs, &old.outputs), (&new.inputs, &new.outputs));
        }
    }

    #[test]
    fn an_assembler_that_only_checks_has_no_output() {
        let ptx = Plan::parse_nvcc(RECORDED[0])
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
        let plan = Plan::parse_nvcc(&RECORDED[0].replace("#$ fatbinary", &check)).unwrap();
        let step = &plan.steps[plan.steps.len() - 2];
        assert_eq!((step.inputs.len(), step.outputs.len()), (1, 0));
    }

    #[test]
    fn an_unknown_step_or_a_second_object_is_refused() {
        let unknown = RECORDED[0].replace("#$ ptxas", "#$ tileas");
        assert!(matches!(
            Plan::parse_nvcc(&unknown),
            Err(PlanError::UnknownStep(_))
        ));
        let last = RECORDED[0].lines().last().unwrap();
        let twice = format!("{}{last}\n", RECORDED[0]);
        assert_eq!(Plan::parse_nvcc(&twice), Err(PlanError::NotOneObject));
    }
}
