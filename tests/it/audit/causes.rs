//! Each usual fault is caught and named, and its fixed twin passes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{audit, causes, items, report_of, small, step};
use crate::support::nix::Nix;
use crate::support::{Project, nonce};

/// A project with a spec of `tests/data/audit`, as `faults`, that has never been built.
fn project_of(spec: &str, settings: &str) -> Project {
    let project = Project::new(&format!(
        "[targets.faults]\nspec = 'faults.spec'\n{settings}"
    ));
    project.copy(&format!("tests/data/audit/{spec}.spec"), "faults.spec");
    project.edit(
        "faults.spec",
        "%build\n",
        &format!("%build\n: {}\n", nonce()),
    );
    project
}

/// What a strict audit blames, by the end of each file's name.
fn blamed(step: &Value) -> BTreeMap<&str, Vec<&str>> {
    let mut blamed = BTreeMap::<_, Vec<_>>::new();
    for culprit in items(&step["culprits"]) {
        let blame = culprit["variation"].as_str().or(culprit["blame"].as_str());
        for file in items(&culprit["files"]) {
            let name = file.as_str().unwrap().rsplit(['/', '>']).next().unwrap();
            blamed.entry(name).or_default().extend(blame);
        }
    }
    blamed
}

#[test]
fn a_strict_audit_names_each_fault_and_the_variation_that_shows_it() {
    let project = project_of("host", "");
    let report = audit(
        &project,
        &["faults", "--strict", "--html", "page.html"],
        false,
    );
    let build = step(&report, "build");
    assert_eq!(build["verdict"], "differs");
    assert_eq!(step(&report, "payload")["verdict"], "follows");
    for (file, cause) in [
        ("date", "date"),
        ("path.o", "build-path"),
        ("order.a", "member-order"),
        ("build-id", "build-id"),
        ("host/host", "unknown"),
    ] {
        assert_eq!(causes(build, file), [cause].into(), "{file}");
    }
    let expected = [
        ("build-id", "chance"),
        ("date", "time"),
        ("host", "host-name"),
        ("jobs", "job-count"),
        ("order.a", "directory-order"),
        ("path.o", "build-path"),
        ("pid", "process-ids"),
        ("set", "hash-seeds"),
    ];
    assert_eq!(
        blamed(build),
        expected.map(|(file, it)| (file, vec![it])).into()
    );

    let page = project.read("page.html");
    assert!(page.contains("&lt;img src=x onerror=alert(1)&gt;date"));
    for markup in ["<img", "<script", "<link", "url(", "href=\"http"] {
        assert!(!page.contains(markup), "{markup}");
    }
    for (name, verdict) in [
        ("audit-host-1-build", "differs"),
        ("audit-host-1", "follows"),
    ] {
        let row = format!("<code>{name}</code></td><td><span class=\"badge {verdict}\">");
        assert!(page.contains(&row), "{row}");
    }

    audit(&project, &["faults", "--strict", "--with", "fixes"], true);
}

#[test]
fn a_plain_audit_leaves_what_is_pinned_alone_and_says_what_it_varied() {
    let project = small(
        "",
        "uname -n >host; echo $PWD $PYTHONHASHSEED >path; echo >/dev/stderr",
    );
    let report = audit(&project, &["small"], true);
    let varied: BTreeMap<_, _> = items(&report["variations"])
        .map(|it| (it["what"].as_str().unwrap(), it))
        .collect();
    let asked = [
        "directory-order",
        "job-count",
        "store-location",
        "time",
        "umask",
        "user",
    ];
    assert!(varied.keys().eq(&asked));

    // Only the kernel's map tells a build who started it, and only its mounts where the store is.
    let project = small(
        "",
        "cat /proc/self/uid_map >user; grep -c second /proc/self/mountinfo >store || :",
    );
    let report = audit(&project, &["small"], false);
    let build = step(&report, "build");
    assert!(!causes(build, "/store").is_empty());
    assert_eq!(!causes(build, "/user").is_empty(), varied["user"]["varied"]);
}

fn assert_fixed_twin_passes(project: &Project) {
    let fixed = ["faults", "--with", "fixes"];
    audit(project, &fixed, true);
    // Compiled whole, each unit is also the object that the cache joined from its steps.
    audit(project, &[&fixed[..], &["--sample", "9"]].concat(), true);
}

#[test]
fn nvccs_temporary_names_and_an_order_of_kernels_are_named() {
    let project = project_of("cuda", "");
    let report = audit(&project, &["faults"], false);
    let build = step(&report, "build");
    assert_eq!(causes(build, "temporary.o"), ["nvcc-temporary-name"].into());
    assert_eq!(causes(build, "kernels.cubin"), ["kernel-order"].into());
    assert_fixed_twin_passes(&project);
}

#[test]
fn a_hip_unit_id_is_named() {
    let project = project_of("hip", "base = 'sid-rocm'");
    let report = audit(&project, &["faults"], false);
    assert_eq!(
        causes(step(&report, "build"), "unit.o"),
        ["hip-unit-id"].into()
    );
    assert_fixed_twin_passes(&project);
}

#[test]
fn nix_really_rebuilds_each_time_and_what_it_gives_is_explained() {
    let nix = Nix::new();
    let with_nix = |project: &Project, passes| {
        let command = project.command(&["audit", "--json", "--with-nix", "small"]);
        report_of(&nix.around(command), passes)
    };
    let report = with_nix(&small("", "echo steady >file"), true);
    assert!(report["builder"].as_str().unwrap().starts_with("Nix 2."));
    assert_eq!(step(&report, "payload")["verdict"], "identical");

    let project = small("", "date '+%%F %%T' >stamp");
    let (first, second) = (with_nix(&project, false), with_nix(&project, false));
    assert_eq!(causes(step(&first, "build"), "stamp"), ["date"].into());
    assert_ne!(
        step(&first, "build")["output"],
        step(&second, "build")["output"]
    );
}

#[test]
fn a_rebuild_that_fails_names_the_variations_and_keeps_its_log() {
    let project = small(
        "",
        "[ $(uname -n) = localhost ] || { echo wrong host; exit 1; }",
    );
    let ran = project.run(&["audit", "small", "--strict"]);
    let ran = ran.failed_with(&["the rebuild failed, varying", "host name", "wrong host"]);
    let (_, log) = ran.stderr.split_once("the whole log is at ").unwrap();
    let log = fs_err::read_to_string(log.lines().next().unwrap()).unwrap();
    assert!(log.contains("wrong host"));
}
