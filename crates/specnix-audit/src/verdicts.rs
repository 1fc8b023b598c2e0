//! Signs what a rebuild gave, as records that a cache can hold.

use miette::Result;
use specnix_base::digest::Digest;
use specnix_cache::{Claim, Object, Record, RecordSet, SecretKey, Storage, Topic};

use super::{Report, Step, Verdict};

impl Report {
    /// Signs a verdict for each step that ran on its claimed inputs, and notes them in the report.
    ///
    /// Clients count a verdict as a vote for the rebuild's output. So a sample gives none, and nor
    /// does a step that differs in a strict audit, whose output no ordinary build need give.
    pub fn sign(&mut self, secret: &SecretKey) -> Vec<(Digest, Record)> {
        let counts = |step: &&Step| match step.verdict {
            Verdict::Identical => true,
            Verdict::Differs => !self.strict && self.sample.is_none(),
            _ => false,
        };
        let sign = |step: &Step| {
            let (key, output) = (step.key?, step.output?);
            let claim = Claim::Audit {
                key,
                name: step.name.clone(),
                output,
                claimed: step.contradicted().map_or(output, |it| it.output),
            };
            Some((key, Record::sign(claim, secret)))
        };
        let records: Vec<_> = self.steps.iter().filter(counts).filter_map(sign).collect();
        let set: RecordSet = records.iter().map(|(_, it)| it.clone()).collect();
        self.signed = set.to_string().lines().map(str::to_owned).collect();
        records
    }
}

/// Adds signed verdicts to a cache, each beside the results of its step.
pub fn push_verdicts(storage: &Storage, verdicts: Vec<(Digest, Record)>) -> Result<()> {
    for (key, record) in verdicts {
        let set = std::iter::once(record).collect();
        storage.add_records(&Object::Records(Topic::Step(key)), &set)?;
    }
    Ok(())
}
