//! `specnix cc` and `specnix cached`, with the machine's own compilers.

mod builds;
mod hardship;
mod hits;
mod property;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Project, Ran, repository};

/// The `bin` of a CUDA toolkit that is installed as a user of `PyTorch` has it.
static CUDA: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("host-cuda");
    Ran::of(Command::new(repository("tests/tools/get-cuda.sh")).arg(&folder)).succeeded();
    folder.join("nvidia/cu13/bin")
});

const KERNEL: &str = "\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include <factor.h>
namespace { __global__ void scale(int *p) { *p *= FACTOR; } }
const char *launch(int *p) { scale<<<1, 1>>>(p); return __FILE__; }
";

/// A folder of checkouts, with a store and a configuration of its own.
struct Machine(Project);

impl Machine {
    fn new() -> Self {
        let mut project = Project::plain();
        project.store = project.path("store");
        Self(project)
    }

    /// Writes a checkout with a source for each compiler, and an empty `build`.
    fn check_out(&self, name: &str) {
        let source = "#include <factor.h>\nconst char *name() { return __FILE__ + FACTOR; }\n";
        for (file, text) in [
            ("include/factor.h", "#define FACTOR 2\n"),
            ("src/a.cpp", source),
            ("src/k.cu", KERNEL),
            ("src/h.hip", KERNEL),
            ("build/.keep", ""),
        ] {
            self.0.write(&format!("{name}/{file}"), text);
        }
    }

    /// A shell in one of its folders, with `specnix` and `nvcc` on the path.
    fn shell(&self, folder: &str, script: &str) -> Command {
        let own = Path::new(env!("CARGO_BIN_EXE_specnix")).parent().unwrap();
        let path = format!("{}:{}:/usr/bin:/bin", own.display(), CUDA.display());
        let mut command = Command::new("/bin/bash");
        command
            .args(["-ec", script])
            .current_dir(self.0.path(folder));
        (command.env_clear().env("PATH", path))
            // Or hipcc would take to nvcc.
            .env("HIP_PLATFORM", "amd")
            .env("HOME", self.0.dir())
            .env("TMPDIR", self.0.dir())
            .env("SPECNIX_STORE", &self.0.store);
        command
    }

    #[track_caller]
    fn run(&self, folder: &str, script: &str) -> Ran {
        Ran::of(&mut self.shell(folder, script)).succeeded()
    }

    /// Runs a script under `specnix cached` with these options, and returns its report.
    #[track_caller]
    fn cached_with(&self, folder: &str, options: &str, script: &str) -> Value {
        let script = shlex::try_quote(script).unwrap();
        self.run(
            folder,
            &format!("specnix cached --report ~/report {options} -- bash -ec {script}"),
        );
        serde_json::from_str(&self.0.read("report")).unwrap()
    }

    #[track_caller]
    fn cached(&self, folder: &str, script: &str) -> Value {
        self.cached_with(folder, "", script)
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs_err::read(self.0.path(path)).unwrap()
    }
}

/// Asserts how many `compiles` or `device_compiles` were run, reused and whole.
#[track_caller]
fn assert_counts(report: &Value, kind: &str, expected: [u64; 3]) {
    let counts = ["run", "reused", "whole"].map(|it| report[kind][it].as_u64().unwrap());
    assert_eq!(counts, expected, "{report:#}");
}

#[track_caller]
fn assert_reason(report: &Value, reason: &str) {
    assert!(report["misses"].to_string().contains(reason), "{report:#}");
}
