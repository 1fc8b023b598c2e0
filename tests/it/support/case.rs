//! A spec for trying the compile cache on.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Project, nonce, small_spec};

/// One spec whose script a test rewrites. It works in a folder that no earlier run has used, so
/// that the shared store holds nothing for it.
pub(crate) struct Case {
    pub(crate) project: Project,
    pub(crate) name: String,
    pub(crate) requires: String,
}

impl Case {
    pub(crate) fn gcc() -> Self {
        Self::requiring("gcc-c++")
    }

    pub(crate) fn cuda(version: &str) -> Self {
        let version = version.replace('.', "-");
        Self::requiring(&format!(
            "gcc-c++ cuda-nvcc-{version} cuda-cudart-devel-{version}"
        ))
    }

    /// In the HIP root of a base, which is that of the repository's own HIP test.
    pub(crate) fn hip(base: &str) -> Self {
        let case = Self::requiring("cmake gcc-c++ ninja-build rocm-hip-devel");
        case.configure(&format!("base = '{base}'\n"));
        case
    }

    /// Adds settings to its target, and any tables after them.
    pub(crate) fn configure(&self, settings: &str) {
        self.project.append("specnix.toml", settings);
    }

    pub(crate) fn requiring(requires: &str) -> Self {
        let name = format!("case{}", nonce());
        Self {
            project: Project::of_specs(&[(&name, "")]),
            name,
            requires: format!("BuildRequires: {requires}"),
        }
    }

    /// The script finds the folder for its results in `$out`. It always runs anew.
    pub(crate) fn write(&self, script: &str) {
        let script = format!(
            "# {}\nout=$PWD\ntouch ran\nmkdir /build/{1}\ncd /build/{1}\n{script}",
            nonce(),
            self.name
        );
        let spec = small_spec(&self.name, &self.requires, &script);
        self.project.write(&format!("{}.spec", self.name), spec);
    }

    /// Returns the device compiles that were run, reused and whole.
    pub(crate) fn build_with(&self, script: &str, options: &[&str]) -> [u64; 3] {
        self.write(script);
        let report = self
            .project
            .build(&[&[self.name.as_str()], options].concat());
        ["run", "reused", "whole"].map(|count| report["device_compiles"][count].as_u64().unwrap())
    }

    pub(crate) fn build(&self, script: &str) -> [u64; 3] {
        self.build_with(script, &[])
    }

    pub(crate) fn result(&self, file: &str) -> String {
        let text = self
            .project
            .read(&format!("result/share/{}/{file}", self.name));
        text.trim_end().to_owned()
    }

    /// The files of a folder of the result, by their path in it.
    pub(crate) fn results(&self, folder: &str) -> BTreeMap<String, String> {
        let top = self
            .project
            .path(&format!("result/share/{}/{folder}", self.name));
        let files = walkdir::WalkDir::new(&top).follow_links(true).into_iter();
        let files = files
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file());
        let named = files.map(|file| {
            let name = file
                .path()
                .strip_prefix(&top)
                .unwrap()
                .display()
                .to_string();
            (name, fs_err::read_to_string(file.path()).unwrap())
        });
        named.collect()
    }

    pub(crate) fn why(&self) -> String {
        self.project.run(&["why", &self.name]).succeeded().stdout
    }

    /// The compiles of the last build that were no hits.
    pub(crate) fn misses(&self) -> Vec<Value> {
        let why = self.project.run(&["why", "--json", &self.name]).json();
        why["steps"][0]["compiles"].as_array().unwrap().clone()
    }

    /// Runs `cases`, which call `compare`, both whole and through the engine, and then again from the
    /// cache. Every run must leave the same files, which are returned.
    pub(crate) fn compare(&self, cases: &str, run: u64, whole: u64) -> BTreeMap<String, String> {
        let compare = include_str!("../../data/compile/compare.sh");
        let script = |ways| format!("bash -s $out '{ways}' <<'SCRIPT'\n{compare}{cases}SCRIPT\n");
        let assert_same = |expected: &BTreeMap<String, String>| {
            let engine = self.results("engine");
            assert!(engine.keys().eq(expected.keys()));
            for (name, text) in expected {
                let found = &engine[name];
                assert!(found == text, "{name} differs: {found:.500}\n{text:.500}");
            }
        };
        let counts = self.build(&script("whole engine"));
        assert_eq!(counts, [run, 0, whole], "{}", self.why());
        let expected = self.results("whole");
        assert_same(&expected);
        assert_eq!(self.build(&script("engine")), [0, run, whole]);
        assert_eq!(self.misses().len() as u64, whole, "{}", self.why());
        assert_same(&expected);
        expected
    }
}
