//! A report in words. The page uses the same ones.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use specnix_build::Vary;
use specnix_diff::TerminalText;

use super::variations::name_of;
use super::{Blame, Kind, Report, Sample, SampledUnit, Source, Step, Verdict};

/// How many of a culprit's files are named before the rest are only counted.
const MOST_FILES: usize = 8;

pub(super) const NO_CLAIMED_FILES: &str =
    "Only the hash is claimed, and its files are not here to compare with.";

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Identical => "identical",
            Self::Sampled => "sampled",
            Self::NotRebuilt => "not rebuilt",
            Self::Unclaimed => "unclaimed",
            Self::Follows => "inputs differ",
            Self::Differs => "differs",
        })
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Results => f.write_str("recorded result"),
            Self::Store => f.write_str("store"),
            Self::AlteredFiles => f.write_str("files in the store, altered since they were built"),
            Self::Cache(signer) => write!(f, "cache, signed by {signer}"),
        }
    }
}

impl Display for Blame {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Variation(vary) => return write!(f, "caused by the {}", name_of(*vary)),
            Self::Combination => "caused by no variation alone, but by several at once",
            Self::Chance => "caused by the clock or by chance: two plain rebuilds differ",
            Self::Claim => "not from these sources: two plain rebuilds agree on other bytes",
        })
    }
}

impl Blame {
    /// What usually helps.
    pub(super) fn fix(self) -> Option<&'static str> {
        Some(match self {
            Self::Variation(Vary::BuildPath) => {
                "use relative paths, or -ffile-prefix-map=%{_builddir}=."
            }
            Self::Variation(Vary::Time) => "take the time from SOURCE_DATE_EPOCH",
            Self::Variation(Vary::DirectoryOrder) => {
                "sort every list of files that is read from a folder"
            }
            Self::Variation(Vary::HashSeeds) => "sort a set before going through it",
            Self::Variation(Vary::ProcessIds) => "give temporary files fixed names",
            Self::Variation(Vary::HostName) => "leave the host name out",
            Self::Variation(Vary::JobCount) => {
                "leave the job count out, and sort what parallel jobs write to one file"
            }
            Self::Chance => "take the time from SOURCE_DATE_EPOCH, and fix any random seed",
            Self::Claim => {
                "unless they hold the day on which they were built, distrust the builder or its \
                 compile cache; an audit with --sample tests that cache"
            }
            Self::Variation(_) | Self::Combination => return None,
        })
    }
}

impl Report {
    /// The verdict in one line.
    pub(super) fn headline(&self) -> String {
        let said = match (self.passed, &self.sample) {
            (true, None) => "is bit-identical",
            (true, Some(_)) => "agrees with its sample",
            _ if self.steps.iter().any(|it| it.verdict.is_difference()) => "differs",
            _ => "could not be confirmed",
        };
        format!("{} {said}", self.target)
    }

    /// How many steps have each verdict.
    pub(super) fn counts(&self) -> BTreeMap<Verdict, usize> {
        let mut counts = BTreeMap::new();
        for step in &self.steps {
            *counts.entry(step.verdict).or_default() += 1;
        }
        counts
    }

    /// Who rebuilt it, and at what cost.
    pub(super) fn effort(&self) -> String {
        let ran = self.steps.iter().filter(|it| it.output.is_some()).count();
        let seconds = self.steps.iter().filter_map(|it| it.cpu_seconds);
        let cost = seconds.reduce(|sum, more| sum + more);
        let cost = cost.map_or(String::new(), |seconds| {
            format!(", in {seconds:.1} s of CPU")
        });
        let how = if self.sample.is_some() {
            " from the compile cache"
        } else {
            ""
        };
        let (all, builder) = (self.steps.len(), &self.builder);
        format!("{builder} ran {ran} of {all} steps again{how}{cost}")
    }

    /// The steps worth a line each: of the many packages, only those with something wrong.
    pub(super) fn notable(&self) -> impl Iterator<Item = &Step> {
        let is_notable = |step: &&Step| match (step.kind, step.verdict) {
            (Kind::Unpack, verdict) => verdict.is_difference(),
            (kind, Verdict::NotRebuilt) => kind == Kind::Build,
            _ => true,
        };
        self.steps.iter().filter(is_notable)
    }

    /// The steps that contradict a claim from the same inputs.
    pub(super) fn differing(&self) -> impl Iterator<Item = &Step> {
        let differs = |it: &&Step| it.verdict == Verdict::Differs && it.contradicted().is_some();
        self.steps.iter().filter(differs)
    }
}

impl Step {
    /// Who makes the claims on it.
    pub(super) fn sources(&self) -> String {
        let sources: Vec<_> = self.claims.iter().map(|it| it.source.to_string()).collect();
        sources.join("; ")
    }
}

impl Sample {
    pub(super) fn summary(&self) -> String {
        let (drawn, cached, seed) = (self.units.len(), self.cached, self.seed);
        format!("{drawn} of {cached} cached compiles were run again, drawn with --seed {seed}")
    }
}

impl SampledUnit {
    pub(super) fn verdict(&self) -> Verdict {
        if self.identical {
            Verdict::Identical
        } else {
            Verdict::Differs
        }
    }
}

/// The first of some files, and a count of the rest.
pub(super) fn some_of(files: &[String]) -> impl Iterator<Item = String> {
    let more = files.len().saturating_sub(MOST_FILES);
    let named = files.iter().take(MOST_FILES);
    let named = named.map(|it| TerminalText(it).to_string());
    named.chain((more > 0).then(|| format!("and {more} more")))
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let width = self.notable().map(|it| it.name.len()).max().unwrap_or(0);
        for step in self.notable() {
            let mut line = format!("{:13}  {:width$}", step.verdict, step.name);
            if let Some(output) = step.output {
                line = format!("{line}  {output:.12}  {}", step.sources());
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        for step in self.differing() {
            write_difference(f, step)?;
        }
        if let Some(sample) = &self.sample {
            writeln!(f, "\n{}:", sample.summary())?;
            for it in &sample.units {
                let (source, step) = (TerminalText(&it.unit.source), &it.unit.step);
                writeln!(f, "  {:9}  {source} in {step}", it.verdict())?;
                it.problem.iter().try_for_each(|why| indented(f, why))?;
                it.differences.iter().try_for_each(|it| indented(f, it))?;
            }
        }
        for (heading, varied) in [("Varied", true), ("Not varied", false)] {
            let these = self.variations.iter().filter(|it| it.varied == varied);
            let mut these = these.peekable();
            if these.peek().is_some() {
                writeln!(f, "\n{heading}:")?;
            }
            these.try_for_each(|it| writeln!(f, "  {:15}  {}", name_of(it.what), it.how))?;
        }
        let counts = self.counts().into_iter();
        let counts: Vec<_> = counts.map(|(it, count)| format!("{count} {it}")).collect();
        let (headline, effort) = (self.headline(), self.effort());
        write!(f, "\n{headline}: {}. {effort}.", counts.join(", "))
    }
}

fn write_difference(f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
    writeln!(f, "\n{} differs:", step.name)?;
    for claim in &step.claims {
        writeln!(f, "  claimed  {}  {}", claim.output, claim.source)?;
    }
    if let Some(output) = step.output {
        writeln!(f, "  rebuilt  {output}")?;
    }
    for (side, files) in [("A", &step.claimed_files), ("B", &step.rebuilt_files)] {
        if let Some(files) = files {
            writeln!(f, "  {side}: {}", files.display())?;
        }
    }
    for culprit in &step.culprits {
        writeln!(f, "\n  {}", culprit.blame)?;
        some_of(&culprit.files).try_for_each(|file| writeln!(f, "    {file}"))?;
        if let Some(fix) = culprit.blame.fix() {
            writeln!(f, "    fix: {fix}")?;
        }
    }
    writeln!(f)?;
    match &step.differences {
        Some(differences) => indented(f, differences),
        None => indented(f, NO_CLAIMED_FILES),
    }
}

fn indented(f: &mut Formatter<'_>, text: impl Display) -> fmt::Result {
    let text = text.to_string();
    let mut lines = text.trim_end().lines();
    lines.try_for_each(|line| writeln!(f, "{}", format!("    {line}").trim_end()))
}
