//! `specnix diff`, on pairs of files that the pinned compilers and archivers wrote.

mod causes;
mod damage;
mod trees;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use specnix_diff::Report;

use crate::support::Project;

/// The two sides of a pair such as `cuda/constant`, which `tests/data/diff/cuda.sh` makes.
pub(crate) fn pair(name: &str) -> [PathBuf; 2] {
    const TOOLS: [&str; 3] = ["host", "cuda", "hip"];
    static BUILT: [OnceLock<PathBuf>; 3] = [const { OnceLock::new() }; 3];
    let (tools, name) = name.split_once('/').unwrap();
    let built = BUILT[TOOLS.iter().position(|it| *it == tools).unwrap()].get_or_init(|| {
        let project = Project::new("");
        project.copy("tests/data/diff", ".");
        let report = project.build(&[tools, "--no-compile-cache"]);
        Path::new(report["targets"][0]["path"].as_str().unwrap()).join("share/pairs")
    });
    ["a", "b"].map(|side| built.join(name).join(side))
}

fn report(name: &str) -> Report {
    let [a, b] = pair(name);
    specnix_diff::compare(&a, &b).unwrap()
}
