//! The check for real code and `specnix diff` look inside Python wheels.

use std::io::{Cursor, Write};

use serde_json::json;
use specnix_diff::{Cause, compare_bytes};
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use crate::gpu_checks::hopper_with;
use crate::gpu_code::{check_bytes_as, read};
use crate::support::Project;

const LIBRARY: &str = "op/_C.so";

fn wheel(library: &[u8], options: SimpleFileOptions) -> Vec<u8> {
    let record = format!("{LIBRARY},{}\n", checksum(library));
    let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [
        ("op/__init__.py", &b""[..]),
        ("op/py.typed", b""),
        (LIBRARY, library),
        ("op-1.dist-info/RECORD", record.as_bytes()),
    ] {
        wheel.start_file(name, options).unwrap();
        wheel.write_all(bytes).unwrap();
    }
    wheel.finish().unwrap().into_inner()
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut sum = flate2::Crc::new();
    sum.update(bytes);
    sum.sum()
}

fn deflated() -> SimpleFileOptions {
    SimpleFileOptions::default().last_modified_time(zip::DateTime::default())
}

fn stored() -> SimpleFileOptions {
    deflated().compression_method(CompressionMethod::Stored)
}

#[test]
fn a_packaged_wheel_for_another_arch_fails_and_its_arches_are_reported() {
    let project = hopper_with(
        ": %{gpu_target_arch}\nNVCC -D__CUDA_ARCH_FEAT_SM90_ALL -arch=sm_75 -o own.o\n\
         python3 -m zipfile -c op-1-py3-none-any.whl own.o && rm own.o",
    );
    project.edit("hopper.spec", "gcc-c++", "gcc-c++ python3");
    let build = |arch| project.run(&["build", "hopper", "--arch", arch]);
    build("90").failed_with(&[
        "/usr/share/hopper/op-1-py3-none-any.whl/own.o has no real GPU code for sm_90 (nothing)",
    ]);
    let report = project.build(&["hopper", "--arch", "75"]);
    assert_eq!(
        report["targets"][0]["builds"][0]["arches"],
        json!(["sm_75"])
    );

    let exempt = "expect.gpu-code-exempt = ['/**/*.whl']\nspec =";
    project.edit("specnix.toml", "spec =", exempt);
    build("90").succeeded();
}

#[test]
fn the_check_reads_stored_deflated_and_zip64_members_and_refuses_damage() {
    let library = read("12.6", "all.so");
    let check = |wheel: &[u8], arch| check_bytes_as("op.whl", wheel, arch, "/op.whl/**/*.so");
    for options in [deflated(), stored(), deflated().large_file(true)] {
        let wheel = wheel(&library, options);
        assert_eq!(check(&wheel, "80"), Ok(()));
        let refusal = check(&wheel, "87").unwrap_err();
        assert!(
            refusal.starts_with("/op.whl/op/_C.so has no real"),
            "{refusal}"
        );
    }
    let good = wheel(&library, deflated());
    let mut changed = good.clone();
    changed[good.len() / 2] ^= 1;
    for (bad, reason) in [
        (&changed[..], "op/_C.so cannot be unpacked"),
        (&good[..good.len() / 2], "it is not a zip file"),
    ] {
        let refusal = check_bytes_as("op.whl", bad, "80", "/op.whl").unwrap_err();
        assert!(refusal.ends_with(reason), "{refusal}");
    }
}

#[test]
fn diff_names_the_kernel_in_a_wheel_and_its_record_only_follows() {
    let project = Project::empty();
    for (name, library) in ["a.whl", "b.whl"]
        .iter()
        .zip(crate::diff::pair("cuda/constant"))
    {
        project.write(name, wheel(&fs_err::read(library).unwrap(), deflated()));
    }
    let ran = project
        .run(&["diff", "a.whl", "b.whl"])
        .failed_with(&["differ"]);
    for text in [LIBRARY, "kernel demo::shift<int>", "the wheel's RECORD"] {
        assert!(ran.stdout.contains(text), "{}", ran.stdout);
    }
    assert!(!ran.stdout.contains(".dist-info"), "{}", ran.stdout);
}

#[test]
fn diff_names_the_time_the_mode_and_the_compression_of_members() {
    let later = zip::DateTime::from_date_and_time(2026, 1, 2, 3, 4, 6).unwrap();
    let library = b"code ".repeat(99);
    for (options, cause) in [
        (deflated().last_modified_time(later), Cause::Date),
        (deflated().unix_permissions(0o755), Cause::Mode),
        (stored(), Cause::Compression),
    ] {
        let report =
            compare_bytes(&wheel(&library, deflated()), &wheel(&library, options)).unwrap();
        assert_eq!(report.causes(), [cause].into(), "{report}");
    }
}

#[test]
fn any_changed_byte_of_a_wheel_gives_a_finding() {
    let good = wheel(&b"code ".repeat(99), deflated());
    for at in 0..good.len() {
        let mut bad = good.clone();
        bad[at] ^= 0x81;
        for bad in [&bad[..], &good[..at]] {
            assert!(!compare_bytes(&good, bad).unwrap().is_identical(), "{at}");
        }
    }
}
