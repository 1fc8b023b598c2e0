//! Compiles the launcher's two C tools, which share their code with the wrapper of a sandbox.

use std::path::Path;
use std::process::Command;

const OWN: [&str; 2] = ["src/launcher/wrapper.c", "src/launcher/steady.c"];

fn main() {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let shared = Path::new("../../derivations/compilers");
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    let wrapper = [
        shared.join("words.c"),
        shared.join("unit-id.c"),
        OWN[0].into(),
    ];
    for (name, kind, sources) in [
        (
            "wrapper",
            if is_static { "-static" } else { "-pie" },
            &wrapper[..],
        ),
        ("libsteady.so", "-shared", &[OWN[1].into()]),
    ] {
        let mut compiler = Command::new(cc::Build::new().get_compiler().path());
        compiler
            .args(["-O1", "-s", "-fPIC", kind, "-I"])
            .arg(shared);
        (compiler.args(sources).arg("-o")).arg(Path::new(&variable("OUT_DIR")).join(name));
        assert!(
            compiler.status().is_ok_and(|it| it.success()),
            "{compiler:?}"
        );
    }
    println!("cargo::rerun-if-changed={}", shared.display());
    for file in OWN {
        println!("cargo::rerun-if-changed={file}");
    }
}
