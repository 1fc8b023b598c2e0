//! Compile steps in a shared cache, with the real gcc and nvcc.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use specnix_cache::{Claim, Object, RecordSet, Topic};

use super::web::Web;
use super::{Colleague, FROM_CACHE, KEY, objects, warnings};
use crate::compile_cache::{KERNEL, nvcc_for};
use crate::support::case::Case;

const PUSH: [&str; 6] = [
    "--cache",
    "cache",
    "--push",
    "--results-only",
    KEY[0],
    KEY[1],
];

fn with_key(case: Case) -> Case {
    case.project.run(&["cache", "keygen", "team"]).succeeded();
    case
}

fn kernel_for(arches: &[u32]) -> String {
    format!("{KERNEL}{}", nvcc_for(arches))
}

fn device_compiles(report: &Value) -> [u64; 2] {
    ["run", "reused"].map(|count| report["device_compiles"][count].as_u64().unwrap())
}

#[test]
fn one_more_arch_compiles_only_that_arch_until_the_key_is_removed() {
    let case = with_key(Case::cuda("12.6"));
    assert_eq!(case.build_with(&kernel_for(&[80]), &PUSH), [1, 0, 0]);
    // The push was public, so no text with NVIDIA's headers in it went along.
    let cache = objects(&case.project.path("cache"));
    let blobs = cache.iter().filter(|(it, _)| matches!(it, Object::Blob(_)));
    let blobs: Vec<_> = blobs.map(|(_, file)| fs_err::read(file).unwrap()).collect();
    assert!(blobs.len() > 5);
    for blob in blobs {
        let bytes = zstd::decode_all(&*blob).unwrap();
        assert_eq!(memchr::memmem::find(&bytes, b"cudaErrorInvalidValue"), None);
    }

    let colleague = Colleague::with_root(&case.project, &case.name);
    case.write(&kernel_for(&[80, 90]));
    let report = colleague.build(&case.name, &FROM_CACHE).json();
    assert_eq!(device_compiles(&report), [1, 1]);
    assert!(report["cache"]["compile_steps"].as_u64() > Some(0));
    let assembled = case.result("hash");

    let ran = colleague.build(&case.name, &[]);
    let ran = ran.said(&["taken under team is no longer trusted", "built from that"]);
    assert_eq!(device_compiles(&ran.json()), [1, 1]);
    assert_eq!(case.result("hash"), assembled);
}

#[test]
fn a_job_that_is_killed_leaves_its_compiles_to_the_next() {
    let case = with_key(Case::gcc());
    let compile = "echo 'int f(void) { return 7; }' >f.c\ngcc -c f.c -o f.o";
    case.write(&format!("{compile}\nsleep 1000"));
    let mut command = case
        .project
        .command(&[&["build", &case.name], &PUSH[..]].concat());
    let mut job = command.stderr(Stdio::null()).spawn().unwrap();
    let has_compile = || {
        let mut objects = objects(&case.project.path("cache")).into_iter();
        objects.any(|(object, file)| {
            let is_ours = |it: specnix_cache::Record| {
                matches!(it.claim, Claim::Compile(it) if it.record.to_string().contains(&case.name))
            };
            matches!(object, Object::Records(Topic::Compiles(..)))
                && (RecordSet::parse(&fs_err::read(file).unwrap()).records()).any(is_ours)
        })
    };
    while !has_compile() {
        assert!(job.try_wait().unwrap().is_none(), "the job has ended");
        std::thread::sleep(Duration::from_millis(200));
    }
    job.kill().and_then(|()| job.wait()).unwrap();

    case.write(compile);
    let next = Colleague::with_root(&case.project, &case.name);
    let ran = next.build(&case.name, &FROM_CACHE);
    let report = ran
        .said(&["1 unit done, 1 reused, 1 step from the cache"])
        .json();
    assert_eq!(report["cache"]["compile_steps"], 1);

    // A file that is changed in the cache is compiled again.
    for (object, file) in objects(&case.project.path("cache")) {
        if let Object::Blob(_) = object {
            fs_err::write(file, zstd::encode_all(&b"planted"[..], 1).unwrap()).unwrap();
        }
    }
    let other = Colleague::with_root(&case.project, &case.name);
    let ran = other.build(&case.name, &FROM_CACHE);
    assert_eq!(warnings(&ran).len(), 1);
    ran.said(&["refused a compile step's file", "1 unit done, 0 reused"]);
}

#[test]
fn compiles_that_run_one_after_another_share_their_round_trips() {
    const UNITS: usize = 40;
    let case = with_key(Case::gcc());
    let script = format!(
        "for n in $(seq {UNITS}); do echo \"int f$n;\" >$n.c; gcc -c $n.c -o $n.o; done\n\
         cat *.o | sha256sum >$out/hash"
    );
    case.build_with(&script, &PUSH);
    let expected = case.result("hash");

    let colleague = Colleague::with_root(&case.project, &case.name);
    let web = Web::over(&case.project.path("cache"), Duration::from_millis(100));
    case.write(&script);
    let report = colleague.build(
        &case.name,
        &["--cache", &web.url(), "--trust", "team.public"],
    );
    assert_eq!(report.json()["cache"]["compile_steps"], json!(UNITS));
    assert_eq!(case.result("hash"), expected);
    let requests = web.take_requests();
    let count = |part: &str, alone: bool| {
        let matching = requests.iter().filter(|(path, _)| path.contains(part));
        matching.filter(|(_, is_alone)| *is_alone || !alone).count()
    };
    assert_eq!(count("/records/compiles/", false), 16);
    // Each unit has its object and its list of reads, and all share what they read of the root.
    assert_eq!(count("/blobs/", false), 2 * UNITS + 1);
    assert!(count("/blobs/", true) < UNITS / 4, "{requests:?}");
}
