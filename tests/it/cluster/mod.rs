//! Compiles on a Remote Execution cluster: Debian's buildbox, and a stand-in that misbehaves.

mod faults;
mod stand_in;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::attest::statement_in;
use crate::support::case::Case;
use crate::support::daemon::Daemon;
use crate::support::{Scratch, repository};

/// Compiles two arches and two C files, and fails unless whole compiles give the same files.
const COMPILES: &str = include_str!("../../data/builders/compiles.sh");

/// A real server with its workers.
pub(crate) struct Buildbox {
    server: Daemon,
    storage: Scratch,
}

impl Buildbox {
    pub(crate) fn start() -> Self {
        let storage = Scratch::new();
        let server = Daemon::start(|port| Self::command(&storage, port));
        Self { server, storage }
    }

    /// Starts it again after a kill.
    fn restart(&mut self) {
        let port = self.server.port;
        self.server = Daemon::start_at(port, Self::command(&self.storage, port)).unwrap();
    }

    fn command(storage: &Scratch, port: u16) -> Command {
        let mut command = Command::new(repository("tests/tools/buildbox.sh"));
        command.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("buildbox"));
        command.arg(storage.path()).arg(port.to_string());
        command
    }

    pub(crate) fn address(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.server.port)
    }
}

impl Drop for Buildbox {
    /// It runs under `unshare`, which does not end when it is asked to.
    fn drop(&mut self) {
        self.server.kill();
    }
}

/// With so many slots for each job of its own, this machine runs no step that a cluster takes.
fn build_on(case: &Case, address: &str, more: &[&str]) -> Value {
    let own = [&case.name, "-j", "2", "--builders", address];
    case.project.build(&[&own, more].concat())
}

fn count(report: &Value, what: &str) -> u64 {
    report["builders"][0][what].as_u64().unwrap()
}

/// The labels of the steps that a statement says ran at an address, by unit.
fn steps_there(case: &Case, address: &str) -> Value {
    let statement = statement_in(&case.project.read("statement.json"));
    let step = &statement["predicate"]["runDetails"]["byproducts"][0];
    step["annotations"]["ranOn"]["compiles"][address].clone()
}

#[test]
fn every_step_runs_there_to_the_same_bytes_and_is_on_record() {
    let (case, cluster) = (Case::cuda("12.6"), Buildbox::start());
    let address = cluster.address();
    case.write(&format!("echo $SPECNIX_JOBS >$out/jobs\n{COMPILES}"));
    let report = build_on(&case, &address, &["--provenance", "statement.json"]);
    assert_eq!(case.result("jobs"), "130");
    assert_eq!(
        report["device_compiles"],
        json!({"run": 2, "reused": 0, "whole": 0})
    );
    assert_eq!(
        (count(&report, "compiles"), count(&report, "lost")),
        (12, 0)
    );
    let expected = json!({
        "embeds.c": ["gcc"],
        "plain.c": ["gcc"],
        "k.cu": [
            "cicc for sm_75", "cicc for sm_86", "cudafe++", "nvcc --dryrun", "ptxas for sm_75",
            "ptxas for sm_86", "the host compiler", "the preprocessor",
        ],
    });
    assert_eq!(steps_there(&case, &address), expected);
    // Each of the three preprocessed texts has a megabyte.
    assert!(count(&report, "received_bytes") < 500_000, "{report}");

    // What the steps read came back with them, and so did the record of where they ran.
    case.write(&COMPILES.replace("return 1;", "return 2;"));
    let here = (case.project).build(&[&case.name, "--provenance", "statement.json"]);
    assert_eq!(here["device_compiles"]["reused"], 2);
    assert_eq!(case.misses().len(), 1);
    let there = steps_there(&case, &address);
    assert_eq!(
        (&there["k.cu"], &there["plain.c"]),
        (&expected["k.cu"], &Value::Null)
    );
    let audit = ["audit", "--json", &case.name, "--sample", "9", "--remote"];
    let audit = case.project.run(&audit).json();
    let units = audit["sample"]["units"].as_array().unwrap();
    assert_eq!(units.len(), 2, "{audit}");
    assert!(units.iter().all(|it| it["identical"] == true));

    // The toolchain is there now, and the guesses are right.
    case.write(&COMPILES.replace("2 * n", "3 * n"));
    let again = build_on(&case, &address, &[]);
    assert_eq!(again["device_compiles"]["run"], 2);
    assert_eq!(count(&again, "redone"), 0);
    assert!(100 * count(&again, "sent_bytes") < count(&report, "sent_bytes"));
}

#[test]
fn hip_gives_the_same_bytes_there() {
    let (case, cluster) = (Case::hip("trixie"), Buildbox::start());
    case.write(&format!(
        "{}compile() {{
           hipcc -nogpuinc -g --offload-arch=gfx90a,gfx1100 -MD -c k.hip && sha256sum k.o k.d && rm k.o
         }}
         compile >there
         SPECNIX_COMPILE=whole compile | diff there -",
        crate::hip::kernel()
    ));
    let report = build_on(
        &case,
        &cluster.address(),
        &["--provenance", "statement.json"],
    );
    assert_eq!(report["device_compiles"]["run"], 2);
    let expected = json!([
        "clang",
        "clang for gfx1100",
        "clang for gfx90a",
        "the bundler",
        "the linker for gfx1100",
        "the linker for gfx90a",
    ]);
    assert_eq!(steps_there(&case, &cluster.address())["k.hip"], expected);
}

#[test]
fn this_machine_takes_what_a_small_cluster_has_no_slot_for() {
    let (case, cluster) = (Case::gcc(), Buildbox::start());
    case.write(
        "for n in 1 2 3 4 5 6 7 8; do echo \"int f$n;\" >$n.c; gcc -c $n.c & done; wait; ls ?.o >$out/made",
    );
    let report = build_on(&case, &format!("{}?slots=1", cluster.address()), &[]);
    assert_eq!(case.result("made").lines().count(), 8);
    assert!((1..8).contains(&count(&report, "compiles")), "{report}");
}
