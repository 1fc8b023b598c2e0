//! clang, for HIP and for plain C and C++.

use super::clang_plan::with_steady_names;
use super::{Driver, Plan, Stage, Step, Unit};
use crate::protocol::STATE_VARIABLE;
use crate::unit::DATE_VARIABLE;
use crate::{Action, Declined, Kind};

/// The option by which the driver hands `SOURCE_DATE_EPOCH` to `-cc1`, since clang 16.
pub(crate) const DATE_OPTION: &str = "-source-date-epoch";

pub(super) struct Clang;

impl Driver for Clang {
    fn variables(&self) -> &'static [&'static str] {
        &[
            "CCC_",
            "CC_",
            "CLANG_",
            "COMPRESSED_BUNDLE_",
            "HIP_DEVICE_LIB_PATH",
            "HIP_PATH",
            "LLD_",
            "LLVM_",
            "OFFLOAD_BUNDLER_",
            "RC_DEBUG_",
            "ROCM_PATH",
            "SDKROOT",
        ]
    }

    fn dry_run(&self, unit: &Unit<'_>) -> Action {
        let mut action = Action {
            kind: Kind::DryRun,
            label: "clang -###".into(),
            ..unit.action()
        };
        action.args.push("-###".into());
        // Any date shows which steps take one.
        action.env.insert(DATE_VARIABLE.into(), "1".into());
        action
    }

    fn plan(&self, _: &Unit<'_>, printed: &str) -> Result<Plan, Declined> {
        Ok(Plan::parse_clang(printed)?)
    }

    fn action(&self, unit: &Unit<'_>, plan: &Plan, step: &Step, script: String) -> Action {
        let mut action = Action {
            kind: Kind::Step(step.stage),
            args: shlex::split(&script).expect("the plan quoted these words"),
            object: (step.stage == Stage::Join).then(|| plan.object.clone()),
            label: step.label(match step.stage {
                Stage::Assemble => "the linker",
                Stage::Bundle => "the bundler",
                _ => "clang",
            }),
            ..unit.action()
        };
        action.env.insert(STATE_VARIABLE.into(), "nested".into());
        match action.args.iter().position(|arg| arg == DATE_OPTION) {
            Some(at) => drop(action.args.drain(at..action.args.len().min(at + 2))),
            None => action.date = None,
        }
        action
    }

    fn steady(&self, action: &Action, printed: &str) -> String {
        with_steady_names(printed, action.temporary_folder())
    }
}
