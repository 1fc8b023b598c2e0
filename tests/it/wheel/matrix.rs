//! Sources, options, and cells that cannot be built.

use serde_json::Value;

use super::{example, shell, wheel, wheels, with_script};
use crate::support::Ran;

const PURE: &str = "from setuptools import setup\nsetup(name='pure', version='1', py_modules=[], description=said)";

fn states(ran: &Ran) -> Vec<String> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let cells = report["cells"].as_array().unwrap().iter();
    cells
        .map(|it| it["state"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn impossible_cells_are_named_before_any_large_download() {
    let mut project = with_script("import torch\nCUDAExtension");
    project.store = project.path("store");
    project.write(
        "source/PKG-INFO",
        "Name: Op.One\nVersion: 1\nRequires-Python: >=3.11\n",
    );
    let ran = wheel(
        &project,
        "source --python 3.10,3.12,3.14 --torch 2.4,2.11 --cuda 13.0 --arch 70",
    );
    let ran = ran.failed_with(&[
        "op-one-py310-torch211-cu130 is impossible: op-one needs Python >=3.11",
        "op-one-py312-torch24-cu130 is impossible: the index's torch 2.4.0 is built for CUDA 12.1",
        "op-one-py314-torch24-cu130 is impossible: the index has no build of `torch==2.4.*` for Python 3.14",
        "sm_70",
        "6 of 6 cells cannot be built",
    ]);
    assert_eq!(states(&ran), ["impossible"; 6]);
    assert_eq!(project.stored("paths").len(), 0);
    assert!(!project.path("dist").exists());
}

#[test]
fn a_failed_cell_stops_no_other_and_text_stays_text() {
    let project = with_script(&format!(
        "import os, sys\nassert sys.version_info[1] != 11, 'not this one'\nsaid = os.environ['SAID']\n{PURE}"
    ));
    let text = "%{name} $(id) `id` 'a\" #@NAME@\\";
    let variable = format!("SAID={text}");
    let ran = project.run(&[
        "wheel",
        "--json",
        "source",
        "--python",
        "3.11,3.13",
        "--env",
        &variable,
    ]);
    let ran = ran.failed_with(&["not this one", "1 of 2 cells cannot be built: source-py311"]);
    assert_eq!(states(&ran), ["failed", "built"]);
    let metadata = shell(
        &project,
        "python3 -m zipfile -e dist/pure-1-py3-none-any.whl w; cat w/*/METADATA",
    );
    assert!(
        metadata.contains(&format!("Summary: {text}\n")),
        "{metadata}"
    );
}

#[test]
fn an_sdist_builds_however_it_was_saved() {
    let project = with_script(&format!("import six\nsaid = six.__name__\n{PURE}"));
    let settings = "[build-system]\r\nrequires = ['setuptools>=60,!=61.*', \"Six; python_version > '3.12'\", \"absent-x; os_name == 'nt'\"]\r\n";
    project.write("source/pyproject.toml", settings);
    shell(
        &project,
        "tar -czf 'pure-1 (1).tar.gz' source; python3 -m zipfile -c pure-1.zip source",
    );
    for file in ["pure-1 (1).tar.gz", "pure-1.zip"] {
        let report = project
            .run(&["wheel", "--json", file, "--python", "3.13"])
            .json();
        assert_eq!(wheels(&project, &report), ["dist/pure-1-py3-none-any.whl"]);
    }
    wheel(&project, "pure-1.zip --python 3.13 --init").succeeded();
    let page = project.read("dist/simple/pure/index.html");
    assert_eq!(
        page.matches("../../pure-1-py3-none-any.whl#sha256=")
            .count(),
        1
    );
}

#[test]
fn a_wheel_that_lost_its_kernels_is_an_error_unless_it_is_for_the_cpu() {
    let project = with_script(&format!("said = ''\n{PURE}"));
    project.write("source/k.cu", "");
    let ran = wheel(&project, "source --python 3.13 --cuda 13.0");
    ran.failed_with(&["the wheel has no GPU code", "--arch names others"]);
    wheel(&project, "source --python 3.13 --cuda none").json();
}

#[test]
fn a_mistake_is_refused_with_its_fix() {
    let project = example();
    project.write("empty/README", "");
    project.write("page.tar.gz", "<html>");
    project.write(
        "broken/pyproject.toml",
        "[build-system]\nrequires = [setuptools]",
    );
    project.write(
        "linked/pyproject.toml",
        "build-system.requires = ['a @ https://a.test/a.zip']",
    );
    project.write("gpu-sum.spec", "mine");
    for (arguments, expected) in [
        ("./absent", "is no file, no folder, and no requirement"),
        (
            "causal-conv1d==0.0.0.1",
            "has no sdist of `causal-conv1d==0.0.0.1`",
        ),
        ("empty", "has no pyproject.toml and no setup.py"),
        ("page.tar.gz", "cannot read page.tar.gz"),
        ("broken", "pyproject.toml of broken:2"),
        ("linked", "it is a URL"),
        ("source --arch gfx942", "wheels are built with CUDA"),
        ("source --env A=1\n%files", "has a control character"),
        (
            "source --python 3.13 --cuda 13.0 -o page.tar.gz/a",
            "is no folder that can be written",
        ),
        ("source --init", "gpu-sum.spec exists already"),
    ] {
        wheel(&project, arguments).failed_with(&[expected]);
    }
    assert_eq!(project.read("gpu-sum.spec"), "mine");
    let ran = wheel(&project, "source --python 2.7");
    assert_eq!(ran.said(&["such as 3.12"]).code, Some(2));
}
