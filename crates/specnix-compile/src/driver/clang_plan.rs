//! The steps of one clang compile, read from what `clang -###` prints.
//!
//! The steps are the driver's own, so their result is the one-shot compile's by construction. For
//! HIP they are `-cc1` and `lld` for each arch, the bundler, and `-cc1` for the host. For plain C or
//! C++ there is only the last.

use regex::{Captures, Regex};
use specnix_gpu::Arch;

use super::plan::{TEMPORARY, value_of};
use super::{Plan, PlanError, Stage, Step};

/// How the lines begin in which the driver presents itself, besides the one with its version.
const BANNER: [&str; 8] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "Configuration file: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
    " (in-process)",
];
/// What a last step may write.
const OBJECT_KINDS: [&str; 5] = ["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc", "-cc1as"];
/// What marks lld's step for a GPU: since clang 16, and before.
const LINK_FOR_AMD: [&str; 2] = ["elf64_amdgpu", "-plugin-opt=-amdgpu-internalize-symbols"];
const RECORD_THE_COMMAND: [&str; 2] = ["-dwarf-debug-flags", "-record-command-line"];

/// A dry run with the random names of its temporary files, which lie in `folder`, made steady.
pub(super) fn with_steady_names(dry_run: &str, folder: &str) -> String {
    let name = format!(r#"{}/(?:[^"\\]|\\.)*\.(\w+)""#, regex::escape(folder));
    let mut seen: Vec<String> = Vec::new();
    let rename = |found: &Captures<'_>| {
        let number = seen.iter().position(|known| *known == found[0]);
        let number = number.unwrap_or_else(|| {
            seen.push(found[0].to_owned());
            seen.len() - 1
        });
        format!("{folder}/clang/{TEMPORARY}{number}.{}\"", &found[1])
    };
    let name = Regex::new(&name).expect("the folder is escaped");
    name.replace_all(dry_run, rename).into_owned()
}

impl Plan {
    /// Reads the standard error of `clang -###`, after [`with_steady_names`].
    ///
    /// The script of each step is one command.
    pub(super) fn parse_clang(dry_run: &str) -> Result<Self, PlanError> {
        let mut plan = Self::default();
        for line in dry_run.split_inclusive('\n') {
            if line.starts_with(" \"") {
                plan.add_clang_step(line.trim())?;
            } else if line.contains("warning: ") || line.contains("note: ") {
                plan.warnings.push_str(line);
            } else if !line.contains("clang version ")
                && !BANNER.iter().any(|start| line.starts_with(start))
            {
                return Err(PlanError::UnknownStep(line.to_owned()));
            }
        }
        if plan.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        Ok(plan)
    }

    fn add_clang_step(&mut self, line: &str) -> Result<(), PlanError> {
        let unknown = || PlanError::UnknownStep(line.to_owned());
        let mut words = shlex::split(line).ok_or_else(unknown)?;
        if !self.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        let stage = stage_of(&words).ok_or_else(unknown)?;
        if stage == Stage::Join {
            let object = value_of(&words, "-o").ok_or_else(unknown)?;
            object.clone_into(&mut self.object);
        } else if let Some(at) = words.iter().position(|word| word == "-dependency-file") {
            // Every step writes the depfile, and the host's is the one that stays.
            *words.get_mut(at + 1).ok_or_else(unknown)? = "/dev/null".into();
        }
        // The driver's command, where it is recorded, must be the one that was asked for.
        for at in 1..words.len() {
            if RECORD_THE_COMMAND.contains(&words[at - 1].as_str()) {
                let (before, after) = words[at].rsplit_once(" -###").ok_or_else(unknown)?;
                words[at] = format!("{before}{after}");
            }
        }
        if words[1] == "-cc1" {
            // Or it would write the object under a random name, and rename that.
            words.push("-fno-temp-file".into());
        }
        let script = shlex::try_join(words.iter().map(String::as_str)).map_err(|_| unknown())?;
        let mut step = Step::new(stage, script);
        for (flag, word) in words.iter().zip(&words[1..]) {
            self.add_name(&mut step, flag, word)?;
        }
        step.arch = match (stage, &step.inputs[..]) {
            (Stage::Device, []) => Some(arch_of(&words).ok_or_else(unknown)?.to_string()),
            (Stage::Assemble, [(_, device)]) => self.steps[*device].arch.clone(),
            (Stage::Device | Stage::Assemble, _) => return Err(unknown()),
            _ => None,
        };
        self.steps.push(step);
        Ok(())
    }
}

fn stage_of(words: &[String]) -> Option<Stage> {
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let is_temporary = |flag| value_of(words, flag).is_some_and(|it| it.contains(TEMPORARY));
    let [program, mode, ..] = words else {
        return None;
    };
    let program = program.rsplit('/').next()?;
    match mode.as_str() {
        // This copies the step's own arguments into the object, and so they may not be added to.
        _ if words.iter().any(|word| word.starts_with("-fembed-bitcode")) => None,
        "-cc1" if is_temporary("-o") => has("-fcuda-is-device").then_some(Stage::Device),
        "-cc1" | "-cc1as" if !is_temporary("-o") => {
            let is_steady = if has("-emit-pch") {
                has("-fno-pch-timestamp")
            } else {
                OBJECT_KINDS.into_iter().any(has)
            };
            is_steady.then_some(Stage::Join)
        }
        _ if LINK_FOR_AMD.into_iter().any(has) && is_temporary("-o") => Some(Stage::Assemble),
        _ if program.starts_with("clang-offload-bundler") && is_temporary("-output") => {
            Some(Stage::Bundle)
        }
        _ => None,
    }
}

fn arch_of(words: &[String]) -> Option<Arch> {
    let mut name = value_of(words, "-target-cpu")?.to_owned();
    for pair in words.windows(2).filter(|it| it[0] == "-target-feature") {
        if let Some((sign, feature @ ("sramecc" | "xnack"))) = pair[1].split_at_checked(1) {
            name.extend([":", feature, sign]);
        }
    }
    name.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is the dry run of `-MD -c k.hip` for `gfx1100` and `gfx90a:xnack+`.
    const RECORDED: [&str; 2] = [
        include_str!("../../../../tests/data/compile/dryrun-clang-17.txt"),
        include_str!("../../../../tests/data/compile/dryrun-clang-22.txt"),
    ];

    fn parse(dry_run: &str) -> Result<Plan, PlanError> {
        Plan::parse_clang(&with_steady_names(dry_run, "/tmp/unit"))
    }

    #[test]
    fn recorded_plans_give_one_device_compile_an_arch_and_one_writer_of_the_depfile() {
        for recorded in RECORDED {
            let plan = parse(recorded).unwrap();
            let compiles = plan.device_compiles().into_iter();
            let compiles: Vec<_> = compiles.map(|it| (it.arch, it.steps)).collect();
            let expected = [("gfx1100", [0, 1]), ("gfx90a:xnack+", [2, 3])];
            assert_eq!(compiles, expected.map(|(a, s)| (a.to_owned(), s.to_vec())));
            let inputs = plan.steps.iter().map(|step| step.inputs.len());
            assert_eq!(inputs.collect::<Vec<_>>(), [0, 1, 0, 1, 2, 1]);
            let writers = plan.steps.iter().filter(|it| it.script.contains(" k.d "));
            assert!(writers.map(|step| step.stage).eq([Stage::Join]));
            assert_eq!((&*plan.object, &*plan.warnings), ("k.o", ""));
            assert!(plan.steps[0].script.contains("/ocml.bc"));
        }
    }

    #[test]
    fn an_unknown_step_an_error_or_a_second_object_is_refused() {
        let last = RECORDED[0].lines().last().unwrap();
        for (text, is_unknown) in [
            (RECORDED[0].replace("offload-bundler", "packer"), true),
            (format!("clang: error: no input\n{}", RECORDED[0]), true),
            (format!("{}{last}\n", RECORDED[0]), false),
        ] {
            let error = parse(&text).unwrap_err();
            assert_eq!(matches!(error, PlanError::UnknownStep(_)), is_unknown);
        }
    }
}
