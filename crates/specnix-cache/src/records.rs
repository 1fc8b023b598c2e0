//! Signed statements of what a step gave. A set of them is a text with one on each line.
//!
//! A line is `PUBLIC-KEY SIGNATURE JSON`, so anyone can tell a forged one without trusting anyone.
//! Sets are only ever merged, which is how two results for one key are both kept.

use std::collections::HashSet;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use specnix_base::digest::Digest;

use super::{Error, LARGEST_SMALL_OBJECT, PublicKey, SecretKey};

const VERSION: u32 = 1;
/// Precedes what is signed, so that no signature of a record fits anything else.
const CONTEXT: &str = "specnix-record;";

/// What a signer states.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Claim {
    /// The signer ran a step.
    Step {
        /// The step's key.
        key: Digest,
        /// Its name, for readers.
        name: String,
        /// The NAR hash of what it gave.
        output: Digest,
        /// Whether it used compile steps from a cache, and so is no independent witness.
        borrowed: bool,
    },
    /// The signer ran a step again, with nothing cached.
    Audit {
        /// The step's key.
        key: Digest,
        /// Its name, for readers.
        name: String,
        /// The NAR hash of what the rebuild gave.
        output: Digest,
        /// The NAR hash that this was compared with.
        claimed: Digest,
    },
    /// The signer ran a compile step.
    Compile(CompileClaim),
    /// The signer pushed a target. No result depends on this.
    Target {
        /// Its name.
        name: String,
        /// Its GPU architectures.
        arches: Vec<String>,
        /// The store path of its view.
        view: String,
        /// The size of its payloads.
        bytes: u64,
    },
}

/// What a compile step gave.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompileClaim {
    /// The step's key.
    pub key: Digest,
    /// The compile cache's own record.
    pub record: Value,
    /// The blobs that were pushed with it.
    pub blobs: Vec<Digest>,
    /// Names the steps of one kind in one package's build, which tend to be wanted together.
    pub series: String,
    /// Its place among them.
    pub turn: usize,
}

/// A claim and its signature, which has not been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Who is said to have signed.
    pub signer: PublicKey,
    /// What they state.
    pub claim: Claim,
    signature: String,
    json: String,
}

/// Lines of records, the oldest first. Those of a later release are carried along unread.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RecordSet {
    lines: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    rest: T,
}

impl Record {
    /// Signs a claim. Signing it again gives the same record.
    pub fn sign(claim: Claim, key: &SecretKey) -> Self {
        let (version, rest) = (VERSION, &claim);
        let json = serde_json::to_string(&Versioned { version, rest }).expect("it is plain text");
        let signature = key.sign(format!("{CONTEXT}{json}").as_bytes());
        Self {
            signer: key.public(),
            claim,
            signature: BASE64_STANDARD.encode(signature.to_bytes()),
            json,
        }
    }

    /// Whether the signer really signed it.
    pub fn is_genuine(&self) -> bool {
        let signed = format!("{CONTEXT}{}", self.json);
        let signature = BASE64_STANDARD.decode(&self.signature);
        signature.is_ok_and(|signature| self.signer.verify_raw(signed.as_bytes(), &signature))
    }

    /// What it says that the step of this key gave, if it is about that step.
    pub fn output_of(&self, step: &Digest) -> Option<Digest> {
        match &self.claim {
            Claim::Step { key, output, .. } | Claim::Audit { key, output, .. } => {
                (key == step).then_some(*output)
            }
            Claim::Compile(_) | Claim::Target { .. } => None,
        }
    }

    fn parse(line: &str) -> Result<Self, Error> {
        let unsigned = || Error::Invalid("a record is unsigned or damaged".into());
        let [signer, signature, json] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(unsigned());
        };
        let parsed = serde_json::from_str::<Versioned<Claim>>(json).ok();
        let Some(Versioned { rest: claim, .. }) = parsed.filter(|it| it.version == VERSION) else {
            let (any, known) = (serde_json::from_str::<Versioned<Value>>(json), VERSION);
            let later = any.ok().map(|it| it.version).filter(|it| *it > known);
            return Err(later.map_or_else(unsigned, |found| Error::Newer { found, known }));
        };
        Ok(Self {
            signer: signer.parse().map_err(|_| unsigned())?,
            claim,
            signature: signature.to_owned(),
            json: json.to_owned(),
        })
    }

    /// Fails unless it is genuine.
    pub(super) fn check(&self) -> Result<(), Error> {
        if !self.is_genuine() {
            let problem = format!("a record is wrongly signed as {}", self.signer.name());
            return Err(Error::Invalid(problem));
        }
        Ok(())
    }
}

impl RecordSet {
    /// Splits a set into its lines, whatever they hold.
    pub fn parse(bytes: &[u8]) -> Self {
        let text = specnix_base::text::decode(bytes);
        let lines = text.lines().filter(|line| !line.is_empty());
        Self {
            lines: lines.map(str::to_owned).collect(),
        }
    }

    /// Fails unless every line is a genuine record.
    pub fn check(&self) -> Result<(), Error> {
        self.unchecked().try_for_each(|record| record?.check())
    }

    /// Whether it has every line of another set.
    pub(super) fn includes(&self, other: &Self) -> bool {
        other.without(self).lines.is_empty()
    }

    /// Its lines that another set lacks, each once.
    pub(super) fn without(&self, other: &Self) -> Self {
        let mut seen: HashSet<_> = other.lines.iter().collect();
        let lines = self.lines.iter().filter(|line| seen.insert(line));
        Self {
            lines: lines.cloned().collect(),
        }
    }

    /// The genuine records, whoever signed them.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.unchecked().flatten().filter(Record::is_genuine)
    }

    /// Each line as a record whose signature is still to be checked, which is the slow part.
    pub(super) fn unchecked(&self) -> impl Iterator<Item = Result<Record, Error>> {
        self.lines.iter().map(|line| Record::parse(line))
    }

    /// Adds the lines that are new, and says whether the set has changed.
    ///
    /// Damaged lines go, and so do the oldest once the set outgrows what a reader takes.
    pub fn merge(&mut self, other: &Self) -> bool {
        let (new, count) = (other.without(self).lines, self.lines.len());
        // Checking every signature is too slow. A damaged copy of a line shares one of its halves.
        let halves: HashSet<_> = new
            .iter()
            .flat_map(|it| it.splitn(3, ' ').skip(1))
            .collect();
        let given: HashSet<_> = other.lines.iter().collect();
        self.lines.retain(|line| {
            let is_copy = line.splitn(3, ' ').any(|half| halves.contains(half));
            given.contains(line)
                || match Record::parse(line) {
                    Ok(record) => !is_copy || record.is_genuine(),
                    Err(error) => !is_copy && matches!(error, Error::Newer { .. }),
                }
        });
        if new.is_empty() && self.lines.len() == count {
            return false;
        }
        self.lines.extend(new);
        let mut size = 0;
        let fitting = self.lines.iter().rev().take_while(|line| {
            size += line.len() as u64 + 1;
            size <= LARGEST_SMALL_OBJECT
        });
        let surplus = self.lines.len() - fitting.count();
        self.lines.drain(..surplus);
        true
    }
}

impl FromIterator<Record> for RecordSet {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let line = |it: Record| format!("{} {} {}", it.signer, it.signature, it.json);
        Self {
            lines: records.into_iter().map(line).collect(),
        }
    }
}

impl fmt::Display for RecordSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}
