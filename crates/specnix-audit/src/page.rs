//! A report as one HTML page, which loads nothing and runs no script.

use maud::{Markup, html};

use super::text::{NO_CLAIMED_FILES, some_of};
use super::variations::name_of;
use super::{Kind, Report, Sample, Step, Verdict};

const STYLE: &str = include_str!("page.css");

fn class_of(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Identical => "identical",
        Verdict::Sampled => "sampled",
        Verdict::NotRebuilt => "not-rebuilt",
        Verdict::Unclaimed => "unclaimed",
        Verdict::Follows => "follows",
        Verdict::Differs => "differs",
    }
}

fn badge(verdict: Verdict) -> Markup {
    html! { span.badge.(class_of(verdict)) { (verdict) } }
}

impl Report {
    /// The whole page.
    pub fn html(&self) -> String {
        let overall = if self.passed {
            Verdict::Identical
        } else {
            Verdict::Differs
        };
        let body = html! {
            header.banner.(class_of(overall)) {
                h1 { (self.headline()) }
                p {
                    (self.effort()) "."
                    @if self.strict { " What builds normally pin was varied too." }
                }
            }
            h2 { "Steps" }
            p.legend {
                @for (verdict, count) in self.counts() {
                    span.badge.(class_of(verdict)) { (count) " " (verdict) }
                }
            }
            div.wide { (self.step_table()) }
            @for step in self.differing() { (difference(step)) }
            @if let Some(sample) = &self.sample { (sampled(sample)) }
            @if !self.variations.is_empty() {
                h2 { "Variations" }
                (self.variation_table())
            }
        };
        specnix_diff::page(&format!("Audit of {}", self.target), STYLE, body)
    }

    /// The steps that one reads, with the packages only counted.
    fn needs_of(&self, step: &Step) -> String {
        let needs = self.steps.iter().filter(|it| step.needs.contains(&it.id));
        let (packages, others): (Vec<_>, Vec<_>) = needs.partition(|it| it.kind == Kind::Unpack);
        let mut names: Vec<_> = others.iter().map(|it| it.name.clone()).collect();
        match packages[..] {
            [] => {}
            [only] => names.push(only.name.clone()),
            _ => names.push(format!("{} packages", packages.len())),
        }
        names.join(", ")
    }

    fn step_table(&self) -> Markup {
        html! {
            table.facts {
                tr { th { "Step" } th { "Verdict" } th { "Made from" } th { "Rebuilt" } th { "Compared with" } th.number { "CPU" } }
                @for step in self.notable() {
                    tr {
                        td { code { (step.name) } }
                        td { (badge(step.verdict)) }
                        td { (self.needs_of(step)) }
                        td { @if let Some(hash) = step.output { code title=(hash) { (format!("{hash:.12}")) } } }
                        td { (step.sources()) }
                        td.number { @if let Some(seconds) = step.cpu_seconds { (format!("{seconds:.1} s")) } }
                    }
                }
            }
        }
    }

    fn variation_table(&self) -> Markup {
        html! {
            table.facts {
                @for it in &self.variations {
                    tr {
                        td { (name_of(it.what)) }
                        td {
                            @if it.varied { span.badge.identical { "varied" } }
                            @else { span.badge.unclaimed { "not varied" } }
                        }
                        td { (it.how) }
                    }
                }
            }
        }
    }
}

fn difference(step: &Step) -> Markup {
    html! {
        h2 { code { (step.name) } " differs" }
        table.facts.hashes {
            @for claim in &step.claims {
                tr { td { "A: " (claim.source) } td { code { (claim.output) } } }
            }
            @if let Some(output) = step.output {
                tr { td { "B: rebuilt" } td { code { (output) } } }
            }
        }
        @if !step.culprits.is_empty() {
            h3 { "What changes its files" }
            div.culprits {
                @for culprit in &step.culprits {
                    section {
                        h4 { (culprit.blame) }
                        ul { @for file in some_of(&culprit.files) { li { code { (file) } } } }
                        @if let Some(fix) = culprit.blame.fix() { p { "Fix: " (fix) } }
                    }
                }
            }
        }
        h3 { "How they differ" }
        @match &step.differences {
            Some(differences) => (differences.html()),
            None => p { (NO_CLAIMED_FILES) },
        }
    }
}

fn sampled(sample: &Sample) -> Markup {
    html! {
        h2 { "Sample" }
        p { (sample.summary()) "." }
        @for it in &sample.units {
            p {
                (badge(it.verdict())) " " code { (it.unit.source) } " in " code { (it.unit.step) }
                @if let Some(problem) = &it.problem { ": " (problem) }
            }
            @if let Some(differences) = &it.differences { (differences.html()) }
        }
    }
}
