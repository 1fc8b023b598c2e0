//! Audits and bundles, with the real binary, compilers and Nix.

mod bundles;
mod causes;
mod claims;
mod planted;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Project, Ran, nonce, small_spec};

/// A project whose one target, `small`, runs this script, and has never been built.
fn small(preamble: &str, script: &str) -> Project {
    let script = format!("echo {} >fresh\n{script}", nonce());
    Project::of_specs(&[("small", &small_spec("small", preamble, &script))])
}

/// The report of `audit --json`, which must have passed or not, as said.
#[track_caller]
fn report_of(ran: &Ran, passes: bool) -> Value {
    assert_eq!(
        ran.code,
        Some(i32::from(!passes)),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    assert_eq!(report["passed"], passes);
    report
}

#[track_caller]
fn audit(project: &Project, arguments: &[&str], passes: bool) -> Value {
    report_of(
        &project.run(&[&["audit", "--json"], arguments].concat()),
        passes,
    )
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The last step of a kind.
#[track_caller]
fn step<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let steps = items(&report["steps"]);
    steps.filter(|it| it["kind"] == kind).last().unwrap()
}

/// The causes that are given for the differences in the files whose name ends so.
fn causes<'a>(step: &'a Value, file: &str) -> BTreeSet<&'a str> {
    let findings = items(&step["differences"]["findings"]);
    let here = findings.filter(|it| it["file"].as_str().unwrap().ends_with(file));
    here.map(|it| it["cause"].as_str().unwrap()).collect()
}
