//! What an audit found. Its JSON is these types as they stand.

use std::path::PathBuf;

use serde::Serialize;
use specnix_base::digest::Digest;
use specnix_build::Vary;
use specnix_compile::UnitName;
use specnix_plan::NodeId;

use super::{Audit, Method};

const VERSION: u32 = 1;

/// The findings of one audit.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// The target's name.
    pub target: String,
    /// Whether its own builds are confirmed, and no step differs.
    pub passed: bool,
    /// The second builder and its version.
    pub builder: String,
    /// Whether dependencies were covered.
    pub deep: bool,
    /// Whether what is normally pinned was varied too.
    pub strict: bool,
    /// What was varied, and what could not be.
    pub variations: Vec<Varied>,
    /// Every step that the target rests on, each after its needs.
    pub steps: Vec<Step>,
    /// What was drawn, if only a sample was compiled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    /// The signed verdicts, each as a line of a cache's records.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signed: Vec<String>,
}

/// One thing that the rebuild was to vary.
#[derive(Debug, Clone, Serialize)]
pub struct Varied {
    /// The thing.
    pub what: Vary,
    /// Whether it was varied.
    pub varied: bool,
    /// How, or why not.
    pub how: String,
}

/// One step, and what became of it.
#[derive(Debug, Clone, Serialize)]
pub struct Step {
    /// Its node.
    pub id: NodeId,
    /// Its name.
    pub name: String,
    /// What it does.
    pub kind: Kind,
    /// The steps whose outputs it reads.
    pub needs: Vec<NodeId>,
    /// How the rebuild compares with the claims.
    pub verdict: Verdict,
    /// Its key, unless the rebuild gave it other inputs than are claimed.
    pub key: Option<Digest>,
    /// The NAR hash that the rebuild gave.
    pub output: Option<Digest>,
    /// What it is said to give.
    pub claims: Vec<Claim>,
    /// The processor time that its script took in the rebuild.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// What a strict audit found to change its files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub culprits: Vec<Culprit>,
    /// How the claimed files (A) and the rebuilt ones (B) differ, if both could be had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<specnix_diff::Report>,
    /// Where the claimed files are, if it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_files: Option<PathBuf>,
    /// Where the rebuilt files are kept until the next clean-up, if it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebuilt_files: Option<PathBuf>,
}

/// What a step does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Unpacks a downloaded package.
    Unpack,
    /// Puts a source or a layer of a root together.
    Helper,
    /// Builds a spec.
    Build,
    /// Cuts one package out of a build.
    Payload,
    /// Joins the packages into what `result` links to.
    View,
}

/// How a step's rebuild compares with the claims on it, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It gave the claimed bytes.
    Identical,
    /// It gave them from the compile cache, and its drawn units are as cached.
    Sampled,
    /// It was not run.
    NotRebuilt,
    /// It was run, and nothing is claimed of it.
    Unclaimed,
    /// It gave other bytes, from other inputs.
    Follows,
    /// It gave other bytes from the same inputs.
    Differs,
}

/// What someone says that a step gives.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Claim {
    /// Who says so.
    #[serde(flatten)]
    pub source: Source,
    /// The NAR hash.
    pub output: Digest,
}

/// Where a claim comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "source", content = "signer", rename_all = "kebab-case")]
pub enum Source {
    /// `specnix.results`.
    Results,
    /// The store's record.
    Store,
    /// The store's files, which are no longer as its record says.
    AlteredFiles,
    /// A record in a cache, signed by the key of this name.
    Cache(String),
}

/// Something that changes some of a step's files.
#[derive(Debug, Clone, Serialize)]
pub struct Culprit {
    /// What it is.
    #[serde(flatten)]
    pub blame: Blame,
    /// The files, by their path in the step's output.
    pub files: Vec<String>,
}

/// What a search can find.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "blame", content = "variation", rename_all = "kebab-case")]
pub enum Blame {
    /// This variation, alone.
    Variation(Vary),
    /// No single variation, but all at once.
    Combination,
    /// Two plain rebuilds differ from each other.
    Chance,
    /// Two plain rebuilds agree with each other, and not with the claim.
    Claim,
}

/// The cached compiles that were run again.
#[derive(Debug, Clone, Serialize)]
pub struct Sample {
    /// What draws the same units again.
    pub seed: u64,
    /// How many units there were to draw from.
    pub cached: usize,
    /// Those that were drawn.
    pub units: Vec<SampledUnit>,
}

/// One of them.
#[derive(Debug, Clone, Serialize)]
pub struct SampledUnit {
    /// Which.
    #[serde(flatten)]
    pub unit: UnitName,
    /// Whether the compiler gave what the cache holds.
    pub identical: bool,
    /// Why it gave nothing, if so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// How the cached file (A) and the compiler's (B) differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<specnix_diff::Report>,
}

impl Report {
    pub(super) fn new(audit: &Audit<'_>, builder: String) -> Self {
        Self {
            version: VERSION,
            target: audit.target.to_owned(),
            passed: false,
            builder,
            deep: audit.deep,
            strict: audit.method == Method::Strict,
            variations: Vec::new(),
            steps: Vec::new(),
            sample: None,
            signed: Vec::new(),
        }
    }
}

impl Step {
    /// The first claim that the rebuild did not bear out.
    pub(super) fn contradicted(&self) -> Option<&Claim> {
        let output = self.output?;
        self.claims.iter().find(|claim| claim.output != output)
    }
}

impl Verdict {
    /// Whether the bytes are not the claimed ones.
    pub(super) fn is_difference(self) -> bool {
        self >= Self::Follows
    }
}
