//! What progress lines call each step. Logs and JSON keep the plan's ids.

use std::collections::BTreeMap;

use specnix_plan::{NodeId, Plan};

/// More arches than this are counted, to keep a line short.
pub(crate) const MOST_ARCHES_NAMED: usize = 3;

/// Steps that most builds have, by their names in the plan.
const COMMON: [(&str, &str); 4] = [
    ("compiler-wrappers", "the compiler wrappers"),
    ("generated-files", "the build root's generated files"),
    ("old-glibc-compiler", "the compiler for older systems"),
    ("top-layer", "the build root"),
];

/// The endings that the plan gives a package's or a source's name, and what goes before it instead.
const ENDINGS: [(&str, &str); 3] = [
    ("-build", ""),
    ("-gpu-check", "the GPU code check of "),
    ("-packed", "the source "),
];

/// Knows which target each spec's build is for, once there is a plan.
#[derive(Clone, Default)]
pub(crate) struct StepNames(BTreeMap<NodeId, String>);

impl StepNames {
    pub(crate) fn new(plan: &Plan) -> Self {
        let builds = plan.builds.iter();
        Self(
            builds
                .map(|(id, it)| (id.clone(), shortened(&it.label)))
                .collect(),
        )
    }

    pub(crate) fn of(&self, id: &NodeId) -> String {
        let target = self.0.get(id).cloned();
        target.unwrap_or_else(|| in_words(&id.to_string()))
    }
}

/// A label is a target's name, and perhaps `for` and its arches.
fn shortened(label: &str) -> String {
    let count = label.split(", ").count();
    match label.split_once(" for ") {
        Some((target, _)) if count > MOST_ARCHES_NAMED => format!("{target} for {count} arches"),
        _ => label.to_owned(),
    }
}

fn in_words(id: &str) -> String {
    // A hash follows where two steps have one name.
    let name = id.split_once('@').map_or(id, |(name, _)| name);
    if let Some((_, words)) = COMMON.iter().find(|(common, _)| *common == name) {
        return (*words).to_owned();
    }
    let reworded =
        |(ending, lead): &(&str, &str)| Some(format!("{lead}{}", name.strip_suffix(ending)?));
    let known = ENDINGS.iter().find_map(reworded);
    known.unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_arches_are_named_and_many_are_counted() {
        let few = "gemm for sm_80, sm_86, sm_90";
        assert_eq!(shortened(few), few);
        assert_eq!(shortened(&format!("{few}, sm_100")), "gemm for 4 arches");
    }

    #[test]
    fn a_name_has_no_hash_and_says_what_the_step_is_for() {
        for (id, words) in [
            ("compiler-wrappers@3d7555c54582", "the compiler wrappers"),
            ("kineto-0.4.0-build@0454581a85bf", "kineto-0.4.0"),
            ("saxpy-1-gpu-check", "the GPU code check of saxpy-1"),
            ("a.tar.gz-packed", "the source a.tar.gz"),
            ("cuda-12.6@044f07e6005f", "cuda-12.6"),
        ] {
            assert_eq!(in_words(id), words);
        }
    }
}
