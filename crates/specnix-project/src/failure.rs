//! Shows the line of the spec at which a build failed.

use std::sync::LazyLock;

use miette::{Diagnostic, NamedSource, Report, SourceSpan};
use regex::Regex;
use specnix_build::{Error, Failure};
use specnix_plan::Plan;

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
    cure: Option<String>,
}

pub(super) fn point_at_spec(plan: &Plan, error: Error) -> Report {
    let Error::Failed(failure) = error else {
        return error.into();
    };
    match place(plan, &failure) {
        Some((section, spec, line)) => Report::from(FailedAtLine {
            cure: failure.help().map(|cure| cure.to_string()),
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
