//! Our tensilelite and hipSPARSELt specs, on the stand-ins of `tests/data/rocm`.

use crate::support::{Project, nonce};

const REAL_SOURCE: &str =
    "debian = \"experimental/hipsparselt\"\nfile = \"hipsparselt_7.2.4+ds.orig.tar.xz\"";
const STAND_IN: &str = "parts = [
    { path = 'tests/data/rocm/stand-ins/hipsparselt' },
    { path = 'tests/data/rocm/stand-ins/hipsparselt-7.2' },
    { path = 'tests/data/rocm/stand-ins/tensilelite', take = { '.' = 'tensilelite/tensilelite' } },
]";

#[test]
fn a_new_arch_generates_only_its_own_kernels() {
    let project = Project::own();
    project.edit("specnix.toml", REAL_SOURCE, STAND_IN);
    project.write("tests/data/rocm/stand-ins/hipsparselt/new", nonce());
    let build = |arches| {
        let ran = project.run(&["build", "hipsparselt-rocm72", "--arch", arches]);
        let log = ran.succeeded().said(&["not built from source here"]).stderr;
        let count = |spec| log.matches(&format!("building {spec}-rocm72")).count();
        ["tensilelite", "hipsparselt-kernels"].map(count)
    };
    assert_eq!(build("gfx942"), [1, 1]);
    assert_eq!(build("gfx942,gfx950"), [0, 1]);

    let read = |arch: &str, file: &str| {
        let file = file.replace("ARCH", arch);
        fs_err::read(project.path(&format!("result/lib/hipsparselt/library/{arch}/{file}")))
            .unwrap()
    };
    let is_same = |file| read("gfx942", file) == read("gfx950", file);
    assert!(!is_same("Kernels.so-000-ARCH.hsaco"));
    assert!(!is_same("TensileLiteLibrary_lazy_Mapping.dat"));
    // Each run lists a set of eight names, whose order follows Python's hash seed.
    assert!(is_same("TensileLibrary_lazy_ARCH.dat"));
}

#[test]
fn list_marks_what_was_not_built_from_source() {
    let list = Project::own().run(&["list"]).succeeded().stdout;
    let is_marked = |name: &str| {
        let mut lines = list.lines();
        let line = lines.find(|line| line.starts_with(&format!("{name} ")));
        line.unwrap().ends_with("[not built from source here]")
    };
    for name in [
        "tensilelite-rocm72",
        "hipsparselt-rocm72",
        "ck-rocm72-source",
    ] {
        assert!(is_marked(name), "{name}");
    }
    assert!(!is_marked("hipsparselt-rocm72-bin") && !is_marked("ck-rocm72"));
}
