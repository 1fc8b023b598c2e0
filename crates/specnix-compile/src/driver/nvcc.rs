//! nvcc, which runs each of its steps through a shell.

use regex::Regex;

use super::command::passes_options_on;
use super::plan::TEMPORARY;
use super::{Driver, Plan, Stage, Step, Unit, shell};
use crate::launcher::{LIBRARY, tool_path};
use crate::protocol::STATE_VARIABLE;
use crate::{Action, Declined, Kind};

/// What the wrapper preloads below nvcc.
const STEADY_LIBRARY: &str = "/usr/lib/specnix/libsteady.so";
/// Holds the wrapper's name for the unit, from which that library makes the module id.
const UNIT_VARIABLE: &str = "SPECNIX_UNIT";

pub(super) struct Nvcc;

impl Driver for Nvcc {
    fn variables(&self) -> &'static [&'static str] {
        &[
            "CICC_",
            "CUDAFE_",
            "INCLUDES",
            "LIBNVVM_",
            "LIBRARIES",
            "NVCC_",
            "NVVMIR_",
            "NVVM_",
            "NV_NVVM_",
            "OCG_",
            "PTXAS_",
            "SYSTEM_INCLUDES",
            "compiler-bindir",
        ]
    }

    /// The thread count changes no byte, and breaks `--dryrun`.
    fn arguments(&self, args: &[String]) -> Vec<String> {
        let is_count = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let mut kept = Vec::new();
        let mut rest = args.iter().peekable();
        while let Some(arg) = rest.next() {
            let count = arg.strip_prefix("--threads").or(arg.strip_prefix("-t"));
            match count {
                Some("") if rest.next_if(|next| is_count(next)).is_some() => {}
                Some(count) if is_count(count.trim_start_matches('=')) => {}
                _ => {
                    kept.push(arg.clone());
                    kept.extend(rest.next_if(|_| passes_options_on(arg)).cloned());
                }
            }
        }
        kept
    }

    fn dry_run(&self, unit: &Unit<'_>) -> Action {
        let mut action = Action {
            kind: Kind::DryRun,
            label: "nvcc --dryrun".into(),
            ..unit.action()
        };
        (action.env.entry("NVCC_APPEND_FLAGS".into()).or_default()).push_str(" --dryrun");
        action
    }

    /// In a sandbox, the wrapper has seen to the process id, and the source's path is steady.
    fn steady(&self, action: &Action, printed: &str) -> String {
        if !action.is_on_host() {
            return printed.to_owned();
        }
        let pattern = |text| Regex::new(text).expect("the pattern is valid");
        let printed = pattern("tmpxft_[0-9a-f]{8}_").replace_all(printed, TEMPORARY);
        let source =
            pattern(r#"(_file_name ("(?:[^"\\]|\\.)*") --orig_src_path_name) "(?:[^"\\]|\\.)*""#);
        source.replace_all(&printed, "$1 $2").into_owned()
    }

    fn plan(&self, unit: &Unit<'_>, printed: &str) -> Result<Plan, Declined> {
        let mut plan = Plan::parse_nvcc(printed)?;
        let commands = printed.lines().filter_map(|line| line.strip_prefix("#$ "));
        for command in commands.filter(|it| plan.steps.iter().any(|step| step.script.contains(it)))
        {
            for name in shell::variables(command)? {
                if !plan.env.contains_key(name) {
                    let value = unit
                        .call
                        .env
                        .get(name)
                        .filter(|_| shell::is_inherited(name));
                    let unknown = || Declined::needs("has nvcc's shell expand", format!("${name}"));
                    (plan.expanded).insert(name.to_owned(), value.ok_or_else(unknown)?.clone());
                }
            }
        }
        Ok(plan)
    }

    fn action(&self, unit: &Unit<'_>, plan: &Plan, step: &Step, script: String) -> Action {
        let mut env = unit.env.clone();
        env.retain(|name, _| !name.starts_with("NVCC_"));
        env.extend(plan.env.clone());
        let expanded = plan.expanded.iter().filter(|(it, _)| script.contains(*it));
        env.extend(expanded.map(|(name, value)| (name.clone(), value.clone())));
        let whole = unit.action();
        let library = if whole.is_on_host() {
            tool_path(LIBRARY)
        } else {
            STEADY_LIBRARY.into()
        };
        env.insert("LD_PRELOAD".into(), library);
        env.insert(STATE_VARIABLE.into(), "nested".into());
        if !script.contains("--gen_module_id_file") {
            env.remove(UNIT_VARIABLE);
        }
        Action {
            kind: Kind::Step(step.stage),
            args: vec!["/bin/sh".into(), "-c".into(), script],
            env,
            object: (step.stage == Stage::Join).then(|| plan.object.clone()),
            label: step.label(match step.stage {
                Stage::Preprocess => "the preprocessor",
                Stage::Front => "cudafe++",
                Stage::Device => "cicc",
                Stage::Assemble => "ptxas",
                Stage::Bundle | Stage::Join => "the host compiler",
            }),
            ..whole
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_thread_count_is_dropped() {
        let words = |line| shlex::split(line).unwrap();
        let args = words("-t4 -t 2 --threads=0 --threads 8 -Xlinker -t -time x -c k.cu");
        assert_eq!(Nvcc.arguments(&args), words("-Xlinker -t -time x -c k.cu"));
    }
}
