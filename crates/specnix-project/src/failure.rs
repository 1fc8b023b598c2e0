//! Shows the line of the spec at which a build failed, and the package that it lacks.

use std::sync::LazyLock;

use miette::{Diagnostic, NamedSource, Report, SourceSpan};
use regex::Regex;
use specnix_build::{Error, Failure};
use specnix_plan::Plan;

use super::{ProjectEngine, missing};

/// How `derivations/runtime` ends the log of a failed build.
static LAST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^specnix: (%[a-z_]+) failed at line (\d+)").expect("the pattern is valid")
});

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{failure}")]
struct FailedAtLine {
    failure: Box<Failure>,
    section: String,
    #[source_code]
    spec: NamedSource<String>,
    #[label("{section} failed here")]
    line: SourceSpan,
    #[help]
    fix: Option<String>,
}

pub(super) fn explain(engine: Option<&ProjectEngine<'_>>, plan: &Plan, error: Error) -> Report {
    let Error::Failed(mut failure) = error else {
        return error.into();
    };
    let named = |it| missing::advice(engine, plan, &failure.node, it);
    failure.fix = failure.missing.as_ref().and_then(named).or(failure.fix);
    match place(plan, &failure) {
        Some((section, spec, line)) => Report::from(FailedAtLine {
            fix: failure.help().map(|fix| fix.to_string()),
            failure,
            section,
            spec,
            line,
        }),
        None => Error::Failed(failure).into(),
    }
}

fn place(plan: &Plan, failure: &Failure) -> Option<(String, NamedSource<String>, SourceSpan)> {
    let source = &plan.builds.get(&failure.node)?.unit.source;
    let (_, [section, number]) = LAST_LINE.captures(&failure.last_line)?.extract();
    let (spec, line) = source.line(number.parse().ok()?)?;
    Some((section.to_owned(), spec, line))
}
