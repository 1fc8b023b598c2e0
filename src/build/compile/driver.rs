//! What sets nvcc and clang apart when a compile is split: how each tells its plan, and what its
//! steps are given.

use super::Declined;
use super::job::{DATE_VARIABLE, Job};
use super::protocol::STATE_VARIABLE;
use super::unit::Unit;
use crate::gpu::compile::{Command, Compiler, DATE_OPTION, Plan, Stage, Step, without_threads};

/// What the wrappers preload below nvcc.
const STEADY_LIBRARY: &str = "/usr/lib/specnix/libsteady.so";
pub(super) const CLANG_DRY_RUN: &str = "clang -###";

impl Unit<'_> {
    pub(super) fn is_clang(&self) -> bool {
        self.call.compiler == Compiler::Clang
    }

    /// The wrapper, and those of its arguments that can change the result.
    pub(super) fn driver_command(&self) -> Vec<String> {
        // Without `-o`, the wrapper names nvcc's temporary folder after all the arguments.
        let has_output = self.call.args.iter().any(|arg| arg == "-o");
        let args = if has_output && !self.is_clang() {
            without_threads(&self.call.args)
        } else {
            self.call.args.clone()
        };
        [vec![self.call.wrapper.clone()], args].concat()
    }

    /// The job that has the driver print its plan.
    pub(super) fn dry_run(&self, command: &Command) -> Job {
        let mut job = Job {
            args: self.driver_command(),
            env: self.env.clone(),
            object: command.output.clone(),
            ..Job::default()
        };
        job.env.remove(DATE_VARIABLE);
        if self.is_clang() {
            job.label = CLANG_DRY_RUN.into();
            job.args.push("-###".into());
        } else {
            job.label = "nvcc --dryrun".into();
            (job.env.entry("NVCC_APPEND_FLAGS".into()).or_default()).push_str(" --dryrun");
        }
        job
    }

    pub(super) fn read_plan(&self, dry_run: &[u8]) -> Result<Plan, Declined> {
        let parse = if self.is_clang() {
            Plan::parse_clang
        } else {
            Plan::parse
        };
        Ok(parse(&String::from_utf8_lossy(dry_run))?)
    }

    /// The job of a step whose script, with the names that it will use, is `script`. It has no
    /// files yet.
    pub(super) fn job_of(&self, plan: &Plan, step: &Step, script: String) -> Result<Job, Declined> {
        let mut job = Job {
            label: self.label(step),
            env: self.env.clone(),
            ..Job::default()
        };
        if self.is_clang() {
            job.args = shlex::split(&script).expect("the plan quoted these words");
            job.is_dated = job.args[1] == "-cc1";
            if job.is_dated {
                let date = (self.env.get(DATE_VARIABLE)).ok_or_else(|| {
                    Declined::needs("may use the clock, for want of", DATE_VARIABLE)
                })?;
                job.args.extend([DATE_OPTION.into(), date.clone()]);
            }
        } else {
            job.args = vec!["/bin/sh".into(), "-c".into(), script];
            job.preprocesses = step.stage == Stage::Preprocess;
            job.is_dated = job.preprocesses || step.stage == Stage::Join;
            job.env.retain(|name, _| !name.starts_with("NVCC_"));
            job.env.insert("LD_PRELOAD".into(), STEADY_LIBRARY.into());
        }
        if !job.is_dated {
            job.env.remove(DATE_VARIABLE);
        }
        job.env.extend(plan.env.clone());
        job.env.insert(STATE_VARIABLE.into(), "nested".into());
        Ok(job)
    }

    /// What messages call a step.
    pub(super) fn label(&self, step: &Step) -> String {
        let program = match (step.stage, self.is_clang()) {
            (Stage::Preprocess, _) => "the preprocessor",
            (Stage::Front, _) => "cudafe++",
            (Stage::Device, false) => "cicc",
            (Stage::Assemble, false) => "ptxas",
            (Stage::Join, false) => "the host compiler",
            (Stage::Device | Stage::Join, true) => "clang",
            (Stage::Assemble, true) => "lld",
            (Stage::Bundle, _) => "clang-offload-bundler",
        };
        match &step.arch {
            Some(arch) => format!("{program} for {arch}"),
            None => program.to_owned(),
        }
    }

    /// A line with the hash and the path of each of the root's device libraries that a plan links.
    ///
    /// The root's key covers them already. This lets a later miss name the one that changed.
    pub(super) fn hash_device_libraries(&self, plan: &Plan) -> Result<String, Declined> {
        let mut libraries = plan.device_libraries();
        libraries.retain(|path| path.starts_with("/usr/"));
        if libraries.is_empty() {
            return Ok(String::new());
        }
        let job = Job {
            label: "sha256sum".into(),
            args: [vec!["/usr/bin/sha256sum".into()], libraries].concat(),
            ..Job::default()
        };
        let (_, done) = self.find_or_run(job, &|_| Ok(()))?;
        Ok(String::from_utf8_lossy(&done.reply.stdout).into_owned())
    }
}
