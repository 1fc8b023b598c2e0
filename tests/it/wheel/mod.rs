//! `specnix wheel`, on the real index and toolchains.

mod building;
mod looking_inside;
mod matrix;
mod roots;

use serde_json::Value;

use crate::support::{Project, Ran, nonce, shell};

/// A folder whose `source` is the example, with a kernel that no earlier run has compiled.
fn example() -> Project {
    let project = Project::empty();
    project.copy("examples/wheel", "source");
    let marked = format!("int run_{};\nstatic void check", nonce());
    project.edit("source/sum.cu", "static void check", &marked);
    project
}

/// A folder whose `source` is a project of setuptools with this script.
fn with_script(script: &str) -> Project {
    let project = Project::empty();
    project.write("source/setup.py", format!("# {}\n{script}", nonce()));
    project
}

/// Runs `wheel --json` with options that are set apart by spaces.
fn wheel(project: &Project, arguments: &str) -> Ran {
    let words: Vec<_> = ["wheel", "--json"]
        .into_iter()
        .chain(arguments.split(' '))
        .collect();
    project.run(&words)
}

/// What each cell's device compiles came to, as `run reused whole`.
fn compiles(report: &Value) -> Vec<String> {
    let cells = report["cells"].as_array().unwrap().iter();
    let counts = cells.map(|it| &it["device_compiles"]);
    counts
        .map(|it| format!("{} {} {}", it["run"], it["reused"], it["whole"]))
        .collect()
}

/// The wheels that a report lists, by their paths from the project's folder.
fn wheels(project: &Project, report: &Value) -> Vec<String> {
    let folder = format!("{}/", project.dir().display());
    let paths = report["wheels"].as_array().unwrap().iter();
    let inner = paths.map(|it| it.as_str().unwrap().strip_prefix(&folder).unwrap());
    inner.map(str::to_owned).collect()
}
