//! gcc, whose command is its only step.

use super::{Driver, Plan, Stage, Step, Unit};
use crate::{Action, Declined, Kind};

#[derive(Debug)]
pub(super) struct Gcc;

impl Driver for Gcc {
    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn dry_run(&self, _: &Unit<'_>) -> Option<Action> {
        None
    }

    fn plan(&self, _: &Unit<'_>, _: &str) -> Result<Plan, Declined> {
        Ok(Plan {
            steps: vec![Step::new(Stage::Join, String::new())],
            ..Plan::default()
        })
    }

    fn action(&self, unit: &Unit<'_>, _: &Plan, step: &Step, _: String) -> Action {
        Action {
            kind: Kind::Step(step.stage),
            label: "gcc".into(),
            ..unit.action()
        }
    }
}
