//! `cpython(…)` and `pypi(…)`, from a conda channel and a Python index.

use std::io::Write as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use specnix_base::digest::Digest;
use specnix_fetch::{Addresses, Fetcher};
use specnix_resolve::{Interpreter, Lock, PyPi, Update};
use tar::EntryType::Regular;
use tiny_http::{Header, Response, Server};

use super::archive::{Archive, changes, texts};
use crate::support::packages::wheel;
use crate::support::{small_spec, told};

const PYTHONS: [&str; 6] = [
    "python 3.11.9 h0_0_cpython; libffi; tk",
    "python 3.13.1 h0_0_cp313",
    "python 3.13.2 h0_0_cp313t",
    "python 3.13.3 0_73_pypy",
    "python 3.14.0 h0_0_cp314",
    "libffi 3.4 h0_0",
];

fn archive(wheels: &[&str]) -> Archive {
    let archive = Archive::with(&[]);
    archive.publish_conda(&PYTHONS);
    for it in wheels {
        publish(&archive, it);
    }
    archive
}

/// Adds a wheel: `name-version[-tags]`, then after each ` | ` a requirement, a header or an attribute.
fn publish(archive: &Archive, description: &str) {
    let mut parts = description.split(" | ");
    let stem = parts.next().unwrap();
    let identity: Vec<_> = stem.split('-').collect();
    let file = format!(
        "{stem}{}.whl",
        if identity.len() == 2 {
            "-py3-none-any"
        } else {
            ""
        }
    );
    let (attributes, fields): (Vec<_>, Vec<_>) = parts.partition(|it| it.starts_with("data-"));
    let field = |it: &&str| {
        let name = if it.starts_with("Requires-") {
            ""
        } else {
            "Requires-Dist: "
        };
        format!("{name}{it}\r\n")
    };
    let fields: String = fields.iter().map(field).collect();
    let metadata =
        format!("Name: {stem}\r\n{fields}\r\nRequires-Dist: only-in-the-description\r\n");
    let bytes = wheel(&[
        (
            Regular,
            "a/vendored-1.dist-info/METADATA",
            0o644,
            "Requires-Dist: wrong",
        ),
        (Regular, "a-1.dist-info/METADATA", 0o644, &metadata),
    ]);
    archive.write(&format!("pypi/packages/{file}"), &bytes);
    let page = format!("pypi/simple/{}/index.html", identity[0].replace('_', "-"));
    let (hash, attributes) = (Digest::of(bytes), attributes.join(" "));
    let old = fs_err::read_to_string(archive.path(&page)).unwrap_or_default();
    let link = format!("<a href='../../packages/{file}#sha256={hash}' {attributes}>");
    archive.write(&page, (old + &link).as_bytes());
}

/// The files of a root's wheels, read back from the lock's text.
fn wheels_in(lock: &Lock, root: &str) -> String {
    let lock = Lock::parse("specnix.lock", &lock.to_text()).unwrap();
    let wheels = lock.environment("bookworm", &texts(root)).unwrap().wheels;
    let stem = |it: specnix_resolve::Package| {
        let file = it.download.origin.to_string().replace("pypi:packages/", "");
        file.replace(".whl", "").replace("-py3-none-any", "")
    };
    wheels.into_iter().map(stem).collect::<Vec<_>>().join(" ")
}

fn wheels(archive: &Archive, root: &str) -> String {
    wheels_in(&archive.lock(root).unwrap(), root)
}

#[test]
fn a_python_is_the_newest_cpython_of_its_release() {
    let roots = ["cpython(3.11)", "cpython(3.13)", "cpython(3.13t)"];
    let lock = archive(&[])
        .relock(&Lock::default(), &roots, &Update::None)
        .unwrap();
    let packages = roots.map(|root| {
        let python = lock
            .environment("bookworm", &texts(root))
            .unwrap()
            .python
            .unwrap();
        let each = python
            .packages
            .iter()
            .map(|it| format!("{} {}", it.name, it.version));
        each.collect::<Vec<_>>().join(", ")
    });
    assert_eq!(
        packages,
        [
            "libffi 3.4, python 3.11.9",
            "python 3.13.1",
            "python 3.13.2"
        ]
    );
}

#[test]
fn markers_extras_and_tags_decide_what_each_python_gets() {
    let archive = archive(&[
        "a-1 | old; python_version < '3.12' | never; sys_platform == 'win32' | B.b[x]; extra == 'fast'",
        "b_b-1 | c; extra == 'x' | never; extra == 'y'",
        "c-1",
        "c-1-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64",
        "c-1-2-cp311-cp311-manylinux_2_17_x86_64",
        "c-2-cp313-abi3-manylinux_2_28_x86_64",
        "c-3-cp313-cp313-manylinux_2_28_aarch64",
        "c-3-cp313-cp313-musllinux_1_2_x86_64",
        "c-3-cp313-cp313-manylinux_2_99_x86_64",
        "old-1",
        "old-2 | data-requires-python='&gt;=3.11.10'",
        "old-3 | Requires-Python: >=3.12",
    ]);
    for (root, expected) in [
        ("cpython(3.11), pypi(a)", "a-1 old-1"),
        ("cpython(3.13), pypi(a)", "a-1"),
        (
            "cpython(3.13), pypi(A[fast])",
            "a-1 b_b-1 c-2-cp313-abi3-manylinux_2_28_x86_64",
        ),
        ("cpython(3.13t), pypi(a), pypi(a[fast])", "a-1 b_b-1 c-1"),
        (
            "cpython(3.11), pypi(c)",
            "c-1-2-cp311-cp311-manylinux_2_17_x86_64",
        ),
    ] {
        assert_eq!(wheels(&archive, root), expected, "{root}");
    }
}

#[test]
fn a_yanked_file_needs_its_exact_version_and_a_pre_release_must_be_the_only_way() {
    let archive = archive(&["a-1.0", "a-1.1 | data-yanked='bad'", "a-2.0rc1"]);
    for (bound, expected) in [
        ("pypi(a)", "a-1.0"),
        ("pypi(a==1.*)", "a-1.0"),
        ("pypi(a) = 1.1", "a-1.1"),
        ("pypi(a) > 1.0", "a-2.0rc1"),
        ("pypi(a>=1.0b1)", "a-2.0rc1"),
    ] {
        assert_eq!(
            wheels(&archive, &format!("cpython(3.13), {bound}")),
            expected,
            "{bound}"
        );
    }
}

#[test]
fn a_late_bound_moves_an_earlier_choice_or_else_the_release_that_has_it() {
    let archive = archive(&[
        "a-1 | b",
        "b-1 | c<2",
        "c-1",
        "c-2",
        "d-1 | c",
        "d-2 | c>=2",
        "d-3 | gone",
    ]);
    assert_eq!(
        wheels(&archive, "cpython(3.13), pypi(a), pypi(c)"),
        "a-1 b-1 c-1"
    );
    assert_eq!(
        wheels(&archive, "cpython(3.13), pypi(c<2), pypi(d)"),
        "c-1 d-1"
    );
    assert_eq!(wheels(&archive, "cpython(3.13), pypi(d)"), "c-2 d-2");
}

#[test]
fn what_cannot_be_met_is_named_with_its_line() {
    let archive = archive(&[
        "a-1 | c<2",
        "c-1",
        "c-2",
        "n-1-cp311-cp311-manylinux1_x86_64",
    ]);
    for (root, expected) in [
        (
            "cpython(3.13), pypi(x)",
            "`pypi(x)` (a.spec:2): the index has no project for `x`",
        ),
        ("cpython(3.13), pypi(n)", "no wheel of `n` for Python 3.13"),
        (
            "cpython(3.13), pypi(a), pypi(c>=2)",
            "no wheel meets `c<2` (for a 1) and `c>=2`; for Python 3.13 there are 1 to 2",
        ),
        ("pypi(a)", "it needs one Python beside it"),
        ("cpython(3.13), pypi(a=>1)", "it is no Python requirement"),
        (
            "cpython(3.12), pypi(a)",
            "`cpython(3.12)` (a.spec:1): cpython-3.12 has no package",
        ),
        ("cpython(3)", "write a release alone"),
    ] {
        let said = told(&archive.lock(root).unwrap_err());
        assert!(
            said.contains(expected) && !said.contains("[names]"),
            "{root}: {said}"
        );
    }
}

#[test]
fn each_list_has_its_own_versions_and_pins_move_only_when_asked() {
    let archive = archive(&["t-1.0 | c", "t-2.0 | c", "c-1", "e-1"]);
    let roots = ["cpython(3.13), pypi(t==1.*)", "cpython(3.13), pypi(t==2.*)"];
    let first = archive
        .relock(&Lock::default(), &roots, &Update::None)
        .unwrap();
    assert_eq!(
        roots.map(|it| wheels_in(&first, it)),
        ["c-1 t-1.0", "c-1 t-2.0"]
    );
    assert_eq!(
        wheels_in(&archive.lock_offline(roots[0]).unwrap(), roots[0]),
        "c-1 t-1.0"
    );
    let unasked = archive.resolving(false, |it| {
        it.lock(&first, &super::archive::wants(&roots), &Update::None)
    });
    assert_eq!(unasked.unwrap(), first);

    publish(&archive, "c-2");
    let longer = "cpython(3.13), pypi(t==2.*), pypi(e)";
    let second = archive.relock(&first, &[longer], &Update::None).unwrap();
    assert_eq!(wheels_in(&second, longer), "c-1 e-1 t-2.0");
    publish(&archive, "e-2");
    let third = archive.relock(&second, &[longer], &Update::Names(vec!["c".into()]));
    let moved = changes(&second, &third.unwrap());
    assert!(
        matches!(&moved[..], [only] if only.ends_with("/c 1 → 2")),
        "{moved:?}"
    );
}

#[test]
fn metadata_costs_a_few_parts_of_a_wheel_where_the_server_gives_parts() {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    let stored = options.compression_method(zip::CompressionMethod::Stored);
    let filler = vec![0; 8 << 20];
    for (name, bytes) in [
        ("a", &filler[..]),
        ("a-1.dist-info/METADATA", b"Version: 1\n"),
        ("b", &filler),
    ] {
        writer.start_file(name, stored).unwrap();
        writer.write_all(bytes).unwrap();
    }
    let bytes = Arc::new(writer.finish().unwrap().into_inner());

    for gives_parts in [true, false] {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let sent = Arc::new(AtomicUsize::new(0));
        let (serving, counting, bytes) =
            (Arc::clone(&server), Arc::clone(&sent), Arc::clone(&bytes));
        std::thread::spawn(move || {
            for request in serving.incoming_requests() {
                let range = request.headers().iter().find(|it| it.field.equiv("Range"));
                let response = match range.map(|it| it.value.as_str()[6..].split_once('-').unwrap())
                {
                    None => Response::from_string(format!(
                        "<a href='/packages/a-1-py3-none-any.whl#sha256={}'>",
                        Digest::of("")
                    )),
                    Some((first, last)) if gives_parts => {
                        let (first, last) =
                            (first.parse().unwrap(), last.parse::<usize>().unwrap());
                        let last = last.min(bytes.len() - 1);
                        let stated = format!("bytes {first}-{last}/{}", bytes.len());
                        let part = Response::from_data(&bytes[first..=last]).with_status_code(206);
                        part.with_header(Header::from_bytes("Content-Range", stated).unwrap())
                    }
                    Some(_) => Response::from_data(&bytes[..]),
                };
                counting.fetch_add(response.data_length().unwrap(), Ordering::SeqCst);
                request.respond(response).unwrap();
            }
        });
        let mirrors = format!("pypi = 'http://{}'", server.server_addr());
        let fetcher = Fetcher::new(Addresses::only(&toml::from_str(&mirrors).unwrap()), false);
        let cache = tempfile::tempdir().unwrap();
        let pypi = PyPi::new(&fetcher, cache.path());
        let python = Interpreter::new("3.12", None).unwrap();
        let found = pypi
            .releases(&"a".parse().unwrap(), &python)
            .unwrap()
            .next();
        assert_eq!(found.unwrap().unwrap().version, "1");
        assert_eq!(sent.load(Ordering::SeqCst) < 4 << 20, gives_parts);
        server.unblock();
    }
}

/// A base with Python 3.11, and two projects of its own.
fn base_with_python(wheels: &[&str]) -> Archive {
    let archive = archive(wheels);
    let packages = [
        "python3 3.11.2-1",
        "python3-big 2.0-1; Source: big",
        "python3-old 1.0-1; Source: old",
    ];
    archive.publish("bookworm", &packages);
    archive
}

#[test]
fn a_project_that_the_base_lacks_is_a_wheel_whose_needs_the_base_meets_where_it_can() {
    let archive = base_with_python(&["a-1 | big>=2 | old>=2 | b", "b-1 | a", "big-3", "old-2"]);
    for root in ["python3dist(a)", "python3-a"] {
        assert_eq!(wheels(&archive, root), "a-1 b-1 old-2");
        assert_eq!(archive.root(root), "python3 python3-big");
    }
    assert_eq!(wheels(&archive, "python3dist(big) >= 2"), "");
}

#[test]
fn such_a_wheel_meets_every_bound_and_stays_pinned() {
    let archive = base_with_python(&["a-1", "a-2 | b", "b-1"]);
    assert_eq!(
        wheels(&archive, "python3dist(a), python3dist(a) < 2"),
        "a-1"
    );

    let root = "python3dist(a)";
    let lock = archive.lock(root).unwrap();
    publish(&archive, "a-3");
    let relock = |roots: &[&str], update| archive.relock(&lock, roots, &update).unwrap();
    let wider = relock(&[root, "python3-old"], Update::None);
    assert_eq!(wheels_in(&wider, root), "a-2 b-1");
    let moved = relock(&[root], Update::Names(vec!["a".into()]));
    assert_eq!(wheels_in(&moved, root), "a-3");
}

#[test]
fn no_compiled_wheel_replaces_a_package_and_an_unknown_project_stays_unresolved() {
    let archive = base_with_python(&["big-3-cp311-cp311-manylinux_2_28_x86_64"]);
    for (root, reason) in [
        ("python3dist(big) >= 3", "bookworm has python3-big 2.0"),
        ("python3dist(nobody)", "no package of bookworm"),
    ] {
        assert!(told(&archive.lock(root).unwrap_err()).contains(reason));
    }
}

#[test]
fn a_base_that_has_a_project_wins_over_pypi_and_a_module_starts_at_fedoras_python() {
    let archive = base_with_python(&["a-1", "b-1"]);
    let trixie = [
        "busybox-static 1.37",
        "python3 3.13.5-1",
        "python3-a 1-1; Source: a",
    ];
    archive.publish("trixie", &trixie);
    for (requires, install, on_trixie) in [
        ("python3-a", "", true),
        ("python3-b", "", false),
        ("python3", "", false),
        ("python3", "%py3_install", true),
    ] {
        let spec = small_spec("python-t", &format!("BuildRequires: {requires}"), install);
        let project = archive.project(&[("t", &spec)]);
        project.run(&["lock"]).succeeded();
        let lock = project.read("specnix.lock");
        assert_eq!(lock.contains("t = \"trixie\""), on_trixie, "{requires}");
        project.run(&["lock", "--check", "--offline"]).succeeded();
    }
}
