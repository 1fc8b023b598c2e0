//! Rebuilds a target, holds the bytes to what is claimed of them, and says why they differ.
//!
//! The `scope` is the steps to run again. A `rebuild_store` runs them under `variations`, or Nix
//! does, and `judge` compares each with its `claims`. A `search` finds the variation to blame, and
//! a `sample` stands in for a rebuild that would take too long. A [`bundle`] carries all that this
//! needs to a machine with no network. Explaining two files is left to `specnix-diff`.

pub mod bundle;
mod claims;
mod error;
mod judge;
mod page;
mod rebuild_store;
mod report;
mod sample;
mod scope;
mod search;
mod text;
mod variations;
mod verdicts;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

pub use claims::Baseline;
use claims::Claims;
pub use error::Error;
use miette::Result;
pub use report::{
    Blame, Claim, Culprit, Kind, Report, Sample, SampledUnit, Source, Step, Varied, Verdict,
};
use scope::Scope;
use specnix_build::{Events, Output, Variation};
use specnix_plan::{NodeId, Plan};
use specnix_project::ProjectEngine;
pub use verdicts::push_verdicts;

/// How a target is built the second time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// By specnix, varying what a second machine would.
    Rebuild,
    /// Also varying what is normally pinned, and then finding the variation to blame.
    Strict,
    /// By real Nix.
    Nix,
    /// From the compile cache, of which some units are compiled again.
    Sample {
        /// How many.
        count: NonZeroUsize,
        /// Decides which.
        seed: u64,
        /// Whether only units count of which a builder ran a step.
        remote: bool,
    },
}

/// What to audit, and how.
pub struct Audit<'a> {
    /// The project and its store.
    pub engine: &'a ProjectEngine<'a>,
    /// The target's plan.
    pub plan: &'a Plan,
    /// The target's name.
    pub target: &'a str,
    /// What the rebuild is compared with.
    pub against: Baseline<'a>,
    /// How it is made.
    pub method: Method,
    /// Whether it covers all that the target rests on, down to the downloads.
    pub deep: bool,
    /// Receives the rebuild's events.
    pub events: &'a dyn Events,
    /// Receives a line as each stage begins.
    pub announce: &'a dyn Fn(&str),
}

/// The content of some nodes, by id.
type Outputs = BTreeMap<NodeId, Output>;

impl Audit<'_> {
    /// Carries the audit out. A difference is no error: the report holds it.
    ///
    /// While a rebuild runs, the umask of the whole process is another.
    pub fn run(&self) -> Result<Report> {
        let builder = match self.method {
            Method::Nix => specnix_project::nix_version()?,
            _ => format!("specnix {}", env!("CARGO_PKG_VERSION")),
        };
        let mut scope = Scope::of(self);
        let given = self.gather(&scope)?;
        let claims = self.claims(&mut scope)?;
        let mut report = Report::new(self, builder);
        if let Method::Sample {
            count,
            seed,
            remote,
        } = self.method
        {
            self.sample(&scope, &claims, (count.get(), seed), remote, &mut report)?;
        } else {
            self.rebuild(&scope, &given, &claims, &mut report)?;
        }
        let is_confirmed =
            |step: &Step| matches!(step.verdict, Verdict::Identical | Verdict::Sampled);
        report.passed = report.steps.iter().all(|step| {
            !step.verdict.is_difference() && (is_confirmed(step) || !scope.own.contains(&step.id))
        });
        Ok(report)
    }

    fn rebuild(
        &self,
        scope: &Scope,
        given: &Outputs,
        claims: &Claims,
        report: &mut Report,
    ) -> Result<()> {
        let (variation, described) = self.variations()?;
        report.variations = described;
        let count = scope.steps.len();
        (self.announce)(&format!("rebuilding {count} steps with {}", report.builder));
        let rebuilt = if self.method == Method::Nix {
            self.rebuild_with_nix(&scope.steps, given, claims)?
        } else {
            self.rebuild_here(&scope.steps, given, &variation)?
        };
        variations::note_missed_listings(&variation, &mut report.variations);
        report.steps = self.judge(scope, claims, &rebuilt);
        let differs = |step: &&mut Step| step.verdict == Verdict::Differs;
        for step in report.steps.iter_mut().filter(differs) {
            if self.method == Method::Strict {
                step.culprits = self.search(step, given, &rebuilt, &variation)?;
            }
            self.explain(step, &rebuilt)?;
        }
        Ok(())
    }

    /// The node that `result` would link to.
    fn view(&self) -> &NodeId {
        &self.plan.targets[self.target].view
    }

    /// The job count that the second builder's scripts get.
    fn other_job_count(&self) -> usize {
        Variation::other_job_count(self.engine.executor().settings().jobs.get())
    }
}
