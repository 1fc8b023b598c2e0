//! The steps of one clang compile, read from what `clang -###` prints.
//!
//! The steps are the driver's own, so their result is the one-shot compile's by construction. For
//! HIP there is a `-cc1` for each arch and one for the host. Between them the old driver runs `lld`
//! and the bundler, and the new one a packager and the linker wrapper. With `-fgpu-rdc` nothing is
//! linked. For plain C or C++ there is only the host's step.

use regex::{Captures, Regex};
use specnix_gpu::Arch;

use super::linker_wrapper;
use super::plan::{TEMPORARY, value_of};
use super::{Plan, PlanError, Stage, Step};
use crate::file_name;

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
/// The names of the program that packs each arch's code for the new driver.
const PACKAGERS: [&str; 2] = ["llvm-offload-binary", "clang-offload-packager"];
const RECORD_THE_COMMAND: [&str; 2] = ["-dwarf-debug-flags", "-record-command-line"];

/// A dry run with the random names of its temporary files, which lie in `folder`, made steady.
pub(super) fn with_steady_names(dry_run: &str, folder: &str) -> String {
    let name = format!(
        r#"{}/(?:[^"\\]|\\.)*?\.(\w+)("|,triple=)"#,
        regex::escape(folder)
    );
    let mut seen: Vec<String> = Vec::new();
    let rename = |found: &Captures<'_>| {
        let path = &found[0][..found[0].len() - found[2].len()];
        let number = seen.iter().position(|known| known == path);
        let number = number.unwrap_or_else(|| {
            seen.push(path.to_owned());
            seen.len() - 1
        });
        format!(
            "{folder}/clang/{TEMPORARY}{number}.{}{}",
            &found[1], &found[2]
        )
    };
    let name = Regex::new(&name).expect("the folder is escaped");
    name.replace_all(dry_run, rename).into_owned()
}

impl Plan {
    /// Reads the standard error of `clang -###`, after [`with_steady_names`].
    ///
    /// The script of each step is one command.
    pub(super) fn parse_clang(dry_run: &str) -> Result<Self, PlanError> {
        let (mut plan, mut commands) = (Self::default(), Vec::new());
        for line in dry_run.split_inclusive('\n') {
            let unknown = || PlanError::UnknownStep(line.to_owned());
            if line.starts_with(" \"") {
                commands.push(steady_command(line).ok_or_else(unknown)?);
            } else if line.contains("warning: ") || line.contains("note: ") {
                plan.warnings.push_str(line);
            } else if !line.contains("clang version ")
                && !BANNER.iter().any(|start| line.starts_with(start))
            {
                return Err(unknown());
            }
        }
        let mut rest = &commands[..];
        while let [first, ..] = rest {
            let taken = plan.add_clang_steps(rest)?;
            rest = &rest[taken.ok_or_else(|| PlanError::UnknownStep(first.join(" ")))?..];
        }
        if plan.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        Ok(plan)
    }

    /// Adds the steps of the first commands, and says how many those are, if they are known.
    fn add_clang_steps(&mut self, commands: &[Vec<String>]) -> Result<Option<usize>, PlanError> {
        if !self.object.is_empty() {
            return Err(PlanError::NotOneObject);
        }
        match commands {
            [packager, wrapper, ..] if runs(wrapper, &["clang-linker-wrapper"]) => {
                let split = linker_wrapper::by_arch(packager, wrapper);
                let Some(split) = split.filter(|_| runs(packager, &PACKAGERS)) else {
                    return Ok(None);
                };
                for (stage, script, files) in split {
                    self.add_clang_step(stage, &through_shell(script, []), &files)?;
                }
                Ok(Some(2))
            }
            // With the old driver's `-fgpu-rdc`, the bundler adds the GPU's code to the host's object.
            [host, bundler] if runs(bundler, &["clang-offload-bundler"]) && host[1] == "-cc1" => {
                let Some((object, own)) = value_of(bundler, "-output").zip(value_of(host, "-o"))
                else {
                    return Ok(None);
                };
                // It renames its output into place, which only a temporary file may be.
                let (whole, mut moved) = (format!("{own}.all"), bundler.clone());
                moved.retain(|word| !word.starts_with("-output="));
                moved.push(format!("-output={whole}"));
                let (moved, from, to) = (join(&moved), join(&[whole]), join(&[object.into()]));
                let script = format!("\"$@\" && {moved} && exec /bin/cat {from} >{to}");
                let command = through_shell(script, host.iter().cloned());
                self.add_clang_step(Stage::Join, &command, &[&host[..], bundler].concat())?;
                object.clone_into(&mut self.object);
                Ok(Some(2))
            }
            [words, ..] => {
                let Some((stage, output)) = stage_of(words) else {
                    return Ok(None);
                };
                let mut words = words.clone();
                if stage == Stage::Join {
                    output.clone_into(&mut self.object);
                } else if let Some(at) = words.iter().position(|word| word == "-dependency-file") {
                    // Every step writes the depfile, and the host's is the one that stays.
                    words[at + 1] = "/dev/null".into();
                }
                self.add_clang_step(stage, &words, &words)?;
                Ok(Some(1))
            }
            [] => Ok(None),
        }
    }

    /// `files` are the words among which it names its temporary files.
    fn add_clang_step(
        &mut self,
        stage: Stage,
        command: &[String],
        files: &[String],
    ) -> Result<(), PlanError> {
        let mut step = Step::new(stage, join(command));
        for word in files {
            let file = word.split_once(",triple=").map_or(&**word, |it| it.0);
            self.add_name(&mut step, "", file)?;
        }
        let unknown = || PlanError::UnknownStep(command.join(" "));
        step.arch = match (stage, &step.inputs[..]) {
            (Stage::Device, []) => Some(arch_of(command).ok_or_else(unknown)?.to_string()),
            (Stage::Assemble, [(_, device)]) => self.steps[*device].arch.clone(),
            (Stage::Device | Stage::Assemble, _) => return Err(unknown()),
            _ => None,
        };
        self.steps.push(step);
        Ok(())
    }
}

/// The words of a line, with nothing that only the dry run has.
fn steady_command(line: &str) -> Option<Vec<String>> {
    let mut words = shlex::split(line)?;
    // The driver's command, where it is recorded, must be the one that was asked for.
    for at in 1..words.len() {
        if RECORD_THE_COMMAND.contains(&words[at - 1].as_str()) {
            let (before, after) = words[at].rsplit_once(" -###")?;
            words[at] = format!("{before}{after}");
        }
    }
    if words.get(1)? == "-cc1" {
        // Or it would write the object under a random name, and rename that.
        words.push("-fno-temp-file".into());
    }
    // This copies the step's own arguments into the object, and so they may not be added to.
    (!words.iter().any(|word| word.starts_with("-fembed-bitcode"))).then_some(words)
}

pub(super) fn join(words: &[String]) -> String {
    let words = words.iter().map(String::as_str);
    shlex::try_join(words).expect("no argument holds a NUL")
}

/// A script's own arguments come last, where the date's option can follow them.
fn through_shell(script: String, args: impl IntoIterator<Item = String>) -> Vec<String> {
    let shell = ["/bin/sh".into(), "-c".into(), script, "sh".into()];
    shell.into_iter().chain(args).collect()
}

fn runs(words: &[String], programs: &[&str]) -> bool {
    let program = file_name(&words[0]);
    programs.iter().any(|name| program.starts_with(name))
}

/// A command's part, and the file that it writes.
fn stage_of(words: &[String]) -> Option<(Stage, String)> {
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let output = value_of(words, "-o").or_else(|| value_of(words, "-output"))?;
    let is_temporary = output.contains(TEMPORARY);
    let stage = match words[1].as_str() {
        "-cc1" if is_temporary => has("-fcuda-is-device").then_some(Stage::Device),
        "-cc1" if has("-emit-pch") => has("-fno-pch-timestamp").then_some(Stage::Join),
        "-cc1" | "-cc1as" if !is_temporary => {
            OBJECT_KINDS.into_iter().any(has).then_some(Stage::Join)
        }
        _ if !is_temporary => None,
        _ if LINK_FOR_AMD.into_iter().any(has) => Some(Stage::Assemble),
        _ => (runs(words, &["clang-offload-bundler"]) || runs(words, &PACKAGERS))
            .then_some(Stage::Bundle),
    };
    Some((stage?, output.to_owned()))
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
    const RECORDED: [&str; 3] = [
        include_str!("../../../../tests/data/compile/dryrun-clang-17.txt"),
        include_str!("../../../../tests/data/compile/dryrun-clang-22.txt"),
        include_str!("../../../../tests/data/compile/dryrun-clang-23.txt"),
    ];
    /// The same with `-fgpu-rdc`, each with the inputs of its steps.
    const RELOCATABLE: [(&str, &[usize]); 3] = [
        (
            include_str!("../../../../tests/data/compile/dryrun-clang-17-rdc.txt"),
            &[0, 0, 2],
        ),
        (
            include_str!("../../../../tests/data/compile/dryrun-clang-22-rdc.txt"),
            &[0, 0, 2],
        ),
        (
            include_str!("../../../../tests/data/compile/dryrun-clang-23-rdc.txt"),
            &[0, 0, 2, 1],
        ),
    ];

    fn parse(dry_run: &str) -> Result<Plan, PlanError> {
        Plan::parse_clang(&with_steady_names(dry_run, "/tmp/unit"))
    }

    #[test]
    fn recorded_plans_give_one_device_compile_an_arch_and_one_writer_of_the_depfile() {
        for recorded in RECORDED {
            let plan = parse(recorded).unwrap();
            // The new driver compiles every arch before it links any.
            let (steps, counts) = if recorded.contains("linker-wrapper") {
                ([[0, 2], [1, 3]], [0, 0, 1, 1, 2, 1])
            } else {
                ([[0, 1], [2, 3]], [0, 1, 0, 1, 2, 1])
            };
            let compiles = plan.device_compiles().into_iter();
            let compiles: Vec<_> = compiles.map(|it| (it.arch, it.steps)).collect();
            let expected = [("gfx1100", steps[0]), ("gfx90a:xnack+", steps[1])];
            assert_eq!(compiles, expected.map(|(a, s)| (a.to_owned(), s.to_vec())));
            let inputs = plan.steps.iter().map(|step| step.inputs.len());
            assert_eq!(inputs.collect::<Vec<_>>(), counts);
            let writers = plan.steps.iter().filter(|it| it.script.contains(" k.d "));
            assert!(writers.map(|step| step.stage).eq([Stage::Join]));
            assert_eq!((&*plan.object, &*plan.warnings), ("k.o", ""));
            assert!(plan.steps[0].script.contains("/ocml.bc"));
        }
    }

    #[test]
    fn recorded_plans_of_relocatable_code_link_nothing() {
        for (recorded, counts) in RELOCATABLE {
            let plan = parse(recorded).unwrap();
            let compiles = plan.device_compiles().into_iter();
            let compiles: Vec<_> = compiles.map(|it| (it.arch, it.steps)).collect();
            let expected = [("gfx1100", 0), ("gfx90a:xnack+", 1)];
            assert_eq!(compiles, expected.map(|(a, s)| (a.to_owned(), vec![s])));
            let inputs = plan.steps.iter().map(|step| step.inputs.len());
            assert_eq!(
                (&*inputs.collect::<Vec<_>>(), &*plan.object),
                (counts, "k.o")
            );
        }
    }

    #[test]
    fn an_unknown_step_an_error_or_a_second_object_is_refused() {
        let last = RECORDED[0].lines().last().unwrap();
        for (text, is_unknown) in [
            (RECORDED[0].replace("offload-bundler", "packer"), true),
            (RECORDED[2].replace("--emit-fatbin-only", "--new"), true),
            (format!("clang: error: no input\n{}", RECORDED[0]), true),
            (format!("{}{last}\n", RECORDED[0]), false),
        ] {
            let error = parse(&text).unwrap_err();
            assert_eq!(matches!(error, PlanError::UnknownStep(_)), is_unknown);
        }
    }
}
