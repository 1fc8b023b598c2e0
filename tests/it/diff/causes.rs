//! Each cause is named, alone, and its fixed twin is identical.

use std::collections::BTreeSet;

use specnix_diff::{Cause, Report};

use super::{pair, report};
use crate::support::Project;

const CHANGED_KERNEL: &str = "demo::shift<int>(int*)";

#[track_caller]
fn assert_causes(names: &[&str], expected: &[Cause]) {
    for name in names {
        let report = report(name);
        let expected = expected.iter().copied().collect();
        assert_eq!(report.causes(), expected, "{name}:\n{report}");
    }
}

/// Each finding as `arch image kernel`.
fn places(report: &Report) -> Vec<String> {
    let places = report.findings.iter().map(|finding| {
        let place = &finding.place;
        let parts = [&place.arch, &place.image, &place.kernel];
        parts.map(|it| it.as_deref().unwrap_or("-")).join(" ")
    });
    let mut places: Vec<_> = places.collect();
    places.sort();
    places
}

#[test]
fn a_changed_constant_in_a_six_arch_cuda_library_names_the_kernel_and_two_arches() {
    let report = report("cuda/constant");
    let expected = ["sm_61 PTX", "sm_61 cubin", "sm_86 PTX", "sm_86 cubin"];
    let expected = expected.map(|it| format!("{it} {CHANGED_KERNEL}"));
    assert_eq!(places(&report), expected, "{report}");
    assert_eq!(report.causes(), [Cause::Unknown].into());
    assert!(
        report.to_string().contains("cubin for sm_61, sm_86"),
        "{report}"
    );
}

#[test]
fn a_changed_constant_in_a_six_arch_hip_library_names_the_kernel_and_two_arches() {
    for name in ["hip/constant", "hip/constant_compressed"] {
        let report = report(name);
        let expected = ["gfx1100", "gfx90a"].map(|it| format!("{it} code object {CHANGED_KERNEL}"));
        assert_eq!(places(&report), expected, "{report}");
        assert_eq!(report.causes(), [Cause::Unknown].into());
    }
}

#[test]
fn a_date_is_named() {
    let names = [
        "host/date_macro",
        "host/date_in_text",
        "host/date_in_gzip",
        "host/date_in_ar",
    ];
    assert_causes(&names, &[Cause::Date]);
    assert_causes(&["host/date_macro_fixed", "host/date_in_ar_fixed"], &[]);
}

#[test]
fn a_build_path_is_named_and_the_addresses_that_it_moves_only_follow() {
    let names = [
        "host/path_macro",
        "host/path_macro_fixed_addresses",
        "host/path_in_debug_info",
        "cuda/path_in_names",
    ];
    assert_causes(&names, &[Cause::BuildPath]);
    assert_causes(&["host/path_macro_fixed"], &[]);
    let report = report("host/path_macro");
    let [finding] = &report.findings[..] else {
        panic!("{report}");
    };
    for part in ["addresses in .text", "the build id"] {
        assert!(finding.follows.iter().any(|it| it == part), "{report}");
    }
}

#[test]
fn a_known_cause_hides_no_changed_constant() {
    for (name, cause) in [
        ("host/date_and_constant", Cause::Date),
        ("host/path_and_constant", Cause::BuildPath),
    ] {
        let report = report(name);
        let found: BTreeSet<_> = (report.findings.iter())
            .map(|it| (it.cause, it.place.symbol.as_deref()))
            .collect();
        let expected = [(Cause::Unknown, Some("answer")), (cause, None)];
        assert_eq!(found, expected.into(), "{report}");
    }
}

#[test]
fn temporary_names_of_nvcc_are_named() {
    let names = ["cuda/temporary_names", "cuda/process_id_in_names"];
    assert_causes(&names, &[Cause::NvccTemporaryName]);
    assert_causes(&["cuda/temporary_names_fixed"], &[]);
}

#[test]
fn a_hip_unit_id_is_named() {
    assert_causes(
        &["hip/unit_id", "hip/unit_id_compressed"],
        &[Cause::HipUnitId],
    );
    assert_causes(&["hip/unit_id_fixed"], &[]);
}

#[test]
fn member_order_is_named() {
    let names = [
        "host/order_in_ar",
        "host/order_in_tar",
        "host/order_of_objects",
    ];
    assert_causes(&names, &[Cause::MemberOrder]);
    assert_causes(&["host/order_in_ar_fixed"], &[]);
}

#[test]
fn the_same_kernels_in_another_order_are_named() {
    let names = [
        "cuda/order",
        "cuda/order_stripped",
        "hip/order",
        "hip/order_unsized",
        "hip/order_of_units",
    ];
    assert_causes(&names, &[Cause::KernelOrder]);
    assert_causes(&["hip/order_fixed"], &[]);
}

#[test]
fn a_build_id_an_owner_and_a_compressor_are_named() {
    assert_causes(&["host/build_id"], &[Cause::BuildId]);
    assert_causes(&["host/build_id_fixed"], &[]);
    assert_causes(&["host/owner"], &[Cause::Owner]);
    assert_causes(&["host/compression"], &[Cause::Compression]);
}

#[test]
fn a_kernel_on_one_side_is_named() {
    let report = report("cuda/other_kernel");
    let cubins = report
        .findings
        .iter()
        .filter(|it| it.place.image.as_deref() == Some("cubin"));
    let found: Vec<_> = cubins
        .map(|it| (it.place.kernel.as_deref(), &*it.detail))
        .collect();
    let expected = [
        (Some("before(float*)"), "only in A"),
        (Some("after(float*)"), "only in B"),
    ];
    assert_eq!(found, expected, "{report}");
}

#[test]
fn the_command_descends_through_nested_archives_and_prints_the_fix() {
    let run = |name: &str, options: &[&str]| {
        let [a, b] = pair(name).map(|it| it.display().to_string());
        Project::empty().run(&[&["diff", &a, &b], options].concat())
    };
    let nested = run("host/nested", &["--json"]).failed_with(&["differ"]);
    let json: serde_json::Value = serde_json::from_str(&nested.stdout).unwrap();
    let finding = &json["findings"][0];
    assert_eq!(json["findings"].as_array().unwrap().len(), 1, "{json}");
    assert_eq!(
        finding["members"],
        serde_json::json!(["inner.tar.zst", "libmain.a", "main.o"])
    );
    assert_eq!(
        [&finding["cause"], &finding["symbol"]],
        ["unknown", "answer"]
    );

    let date = run("host/date_macro", &[]).failed_with(&["differ"]).stdout;
    for text in ["A: Jan  1 1970", "B: Dec 25 2026", "SOURCE_DATE_EPOCH"] {
        assert!(date.contains(text), "{date}");
    }
    assert_eq!(run("host/date_macro_fixed", &[]).succeeded().stdout, "");
}
