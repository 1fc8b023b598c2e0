//! A push holds what its own build used, and nothing else that the store has seen.

use super::{KEY, objects, plain_spec, with_key};
use crate::support::{Project, nonce, shell};

/// Every byte of a cache in a folder, unpacked.
fn uploaded(project: &Project, cache: &str) -> Vec<u8> {
    let files = objects(&project.path(cache)).into_iter();
    let files = files.map(|(_, file)| fs_err::read(file).unwrap());
    let unpacked = files.map(|bytes| zstd::decode_all(&*bytes).unwrap_or(bytes));
    unpacked.collect::<Vec<_>>().concat()
}

fn holds(bytes: &[u8], marker: &str) -> bool {
    memchr::memmem::find(bytes, marker.as_bytes()).is_some()
}

/// A project that compiles each C file of the folder `src`. All have the same name and spec.
fn compiling_its_folder(name: &str) -> Project {
    let spec = plain_spec(
        name,
        "Source0: src.tar\nBuildRequires: gcc",
        "cp /build/*.o .",
    ) + "%prep\n%setup -q\n%build\nfor unit in *.c; do gcc -c $unit -o /build/$unit.o; done\n";
    let project = with_key(Project::new(
        "[targets.a]\nspec = 'a.spec'\nsources.Source0 = 'src'\n[sources.src]\npath = 'src'",
    ));
    project.write("a.spec", spec);
    project
}

#[test]
fn a_push_holds_nothing_of_a_fork_a_reverted_edit_or_an_ignored_file() {
    let name = format!("lib{}", nonce());
    let [public, forked, reverted, ignored] = [(); 4].map(|()| format!("marker{}", nonce()));
    let unit = |marker: &str| format!("const char *text = \"{marker}\";\n");

    let fork = compiling_its_folder(&name);
    fork.write("src/a.c", unit(&forked));
    fork.write("src/private.c", unit(&forked));
    fork.build(&["a"]);

    let project = compiling_its_folder(&name);
    shell(&project, "git init -q");
    project.write("src/.gitignore", ".env\nscratch.c\n");
    project.write("src/.env", &ignored);
    project.write("src/scratch.c", unit(&ignored));
    for marker in [&public, &reverted, &public] {
        project.write("src/a.c", unit(marker));
        project.build(&["a"]);
    }

    let report = project.build(&["a", "--cache", "cache", "--push", KEY[0], KEY[1]]);
    assert_eq!(report["push"]["compile_steps"], 1);
    let bytes = uploaded(&project, "cache");
    let found = [&public, &forked, &reverted, &ignored].map(|it| holds(&bytes, it));
    assert_eq!(found, [true, false, false, false]);
}

#[test]
fn a_precompiled_header_stays_here_if_its_root_has_a_withheld_package() {
    let marker = format!("marker{}", nonce());
    let sdk = plain_spec("sdk", "", &format!("echo 'int {marker}(void);' >sdk.h"));
    let script = "echo '#include \"/usr/share/sdk/sdk.h\"' >/build/all.h\n\
                  gcc -c /build/all.h -o /build/all.h.gch\ntouch ran";
    let user = plain_spec("user", "BuildRequires: gcc sdk", script);
    let project = with_key(Project::of_specs(&[("sdk", &sdk), ("user", &user)]));
    let caches = "[[caches]]\nurl = 'open'\n[[caches]]\nurl = 'strict'\nwithhold = ['sdk*']\n";
    project.append("specnix.toml", caches);
    for (cache, steps) in [("open", 1), ("strict", 0)] {
        let report = project.build(&["user", "--cache", cache, "--push", KEY[0], KEY[1]]);
        assert_eq!(report["push"]["compile_steps"], steps);
        assert_eq!(holds(&uploaded(&project, cache), &marker), steps == 1);
    }
}
