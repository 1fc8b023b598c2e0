//! `export rpm`

use super::{demo, export, printed, shell};
use crate::support::{Project, small_spec};

#[test]
fn rpm_installs_verifies_and_removes_them() {
    let project = demo("");
    let files = export(&project, &["rpm", "demo", "-o", "out"]);
    let names: Vec<_> = files.iter().map(|it| it.to_str().unwrap()).collect();
    let expected = [
        "out/demo-1.0~rc1-3~specnix.x86_64.rpm",
        "out/demo-libs-1.0~rc1-3~specnix.x86_64.rpm",
        "out/demo-data-1.0~rc1-3~specnix.noarch.rpm",
        "out/demo-empty-9-3~specnix.x86_64.rpm",
        "out/demo-debuginfo-1.0~rc1-3~specnix.x86_64.rpm",
    ];
    assert_eq!(names, expected);
    let checked = printed(&project, "rpm --checksig out/*");
    assert_eq!(checked.matches("digests OK").count(), 5, "{checked}");

    let rpm = "rpm --root \"$PWD/root\" --dbpath /db";
    let alone = shell(&project, &format!("{rpm} -i --test out/demo-1*")).stderr;
    for lacking in [
        "libdemo.so.1(DEMO_1)(64bit)",
        "demo-libs(x86-64) = 2:1.0~rc1-3~specnix",
    ] {
        assert!(alone.contains(&format!("{lacking} is needed")), "{alone}");
    }
    // Together they lack only what a system has.
    let together = shell(&project, &format!("{rpm} -i --test out/*")).stderr;
    assert!(together.contains("libc.so.6"), "{together}");
    for line in together.lines().filter(|line| line.contains("is needed")) {
        let of_the_system = ["libc.so.6", "/bin/", "/sbin/ldconfig", "coreutils"];
        assert!(
            of_the_system.iter().any(|it| line.trim().starts_with(it)),
            "{line}"
        );
    }

    let libraries = format!("{rpm} -i --nodeps --nopost out/demo-libs* out/demo-debuginfo*");
    let said = printed(
        &project,
        &format!("{libraries}; {rpm} -i --nodeps out/demo-1*"),
    );
    assert_eq!(said, "pretrans of demo\ntriggered\nfile trigger\n");
    assert_eq!(project.read("root/etc/demo/state"), "installed 1");
    let modes = printed(
        &project,
        "cd root; stat -c %a usr/bin/demo etc/demo etc/demo/main.conf",
    );
    assert_eq!(modes, "4750\n700\n600\n");
    let greeting = printed(&project, "LD_LIBRARY_PATH=root/usr/lib64 root/usr/bin/demo");
    assert_eq!(greeting, "hello.\n");

    let verify = format!("{rpm} --verify --nodeps --all");
    assert_eq!(printed(&project, &verify), "");
    project.write("root/etc/demo/main.conf", "edited");
    project.write("root/etc/demo/other.conf", "edited");
    assert_eq!(
        shell(&project, &verify).stdout,
        "S.5....T.  c /etc/demo/main.conf\n"
    );
    let erase = format!("{rpm} -e --nodeps demo demo-libs demo-debuginfo");
    let left = printed(
        &project,
        &format!("{erase}; cd root; find etc usr ! -type d | sort"),
    );
    assert_eq!(
        left,
        "etc/demo/main.conf.rpmsave\netc/demo/other.conf.rpmsave\n"
    );
}

#[test]
fn they_say_what_those_of_rpmbuild_say() {
    // With a dist tag that the user has defined to be empty, the releases are the same.
    let project = demo("define = { dist = '' }\n");
    export(&project, &["rpm", "demo", "-o", "ours"]);
    export(&project, &["srpm", "demo", "-o", "ours"]);
    let top = tempfile::tempdir().unwrap();
    // rpmbuild would clear a library's execute bits, but only on a machine that has elfutils.
    let build = format!(
        "rpmbuild --quiet --nodeps -D '_topdir {0}' -D '_build_id_links none' -D '_docdir_fmt %%{{NAME}}' \
         -D '_defaultlicensedir /usr/share/licenses' -D 'clamp_mtime_to_source_date_epoch 1' \
         -D '__brp_elfperms %{{nil}}' -ra ours/*.src.rpm; mkdir theirs; cp {0}/RPMS/*/* {0}/SRPMS/* theirs",
        top.path().display()
    );
    printed(&project, &build);
    let queries = r"--qf '%{nevra}|%{summary}|%{license}|%{url}|%{group}|%{sourcerpm}\n' \
        --qf '%{description}\n[%{changelogtime} %{changelogname}: %{changelogtext}\n]' \
        --qf '[%{filenames} %{filemodes:octal} %{fileusername}:%{filegroupname} %{fileflags} ' \
        --qf '%{fileverifyflags} %{filelangs} %{filelinktos}\n]' \
        --qf '[%{filetriggerpriorities}] %{preunflags} [%{exclusivearch}]\n' \
        --qf '[%{requirenevrs} %{requireflags:deptype}\n]'";
    let mut compared = 0;
    for file in fs_err::read_dir(project.path("theirs")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let told = |folder: &str| {
            let script = format!(
                "q() {{ rpm -qp {folder}/{name} \"$@\"; }}; q {queries}
                 q --provides | sort
                 for list in conflicts obsoletes recommends suggests supplements enhances \
                   scripts triggers filetriggers filecaps; do echo $list; q --$list; done"
            );
            let text = printed(&project, &script);
            // Compression differs, rpm lists an interpreter twice, and Debian's knows no CMake.
            let differs = |line: &&str| {
                let marks = ["rpmlib(", "rtld(", "cmake(", "pkg-config"];
                line.ends_with(" interp") || marks.iter().any(|it| line.contains(it))
            };
            text.lines()
                .filter(|it| !differs(it))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let (ours, theirs) = (told("ours"), told("theirs"));
        let difference = similar::TextDiff::from_lines(&theirs, &ours);
        assert!(ours == theirs, "{name}:\n{}", difference.unified_diff());
        compared += 1;
    }
    assert_eq!(compared, 5);
}

#[test]
fn fedoras_dist_tag_gives_way_and_systemds_macros_do_their_work() {
    let spec = small_spec("it", "Provides: other = %{version}-%{release}", "touch a");
    let spec = spec.replace("Release: 1", "Release: 1%{?dist}.2");
    let project =
        Project::of_specs(&[("it", &(spec + "%post\n%systemd_post a.service b.socket\n"))]);
    export(&project, &["rpm", "it", "--define", "unused 1"]);
    let told = printed(
        &project,
        "rpm -qp --provides --scripts it-1-1~specnix.2.x86_64.rpm",
    );
    assert!(told.contains("other = 1-1~specnix.2\n"), "{told}");
    assert!(
        told.contains("then systemctl --no-reload preset a.service b.socket"),
        "{told}"
    );
    let files = export(&project, &["rpm", "it", "--define", "dist .team"]);
    assert!(files[0].ends_with("it-1-1.team.2.x86_64.rpm"), "{files:?}");
}

#[test]
fn the_library_of_another_spec_comes_along() {
    let project = Project::new("");
    project.copy("examples/two-specs", ".");
    export(&project, &["rpm", "greeter", "-o", "out"]);
    let provides = printed(&project, "rpm -qp --provides out/libgreet-1*");
    let soname = provides.lines().find(|it| it.starts_with("libgreet.so"));
    let requires = printed(&project, "rpm -qp --requires out/greeter-1*");
    assert!(requires.contains(soname.unwrap()), "{requires}");
}

#[test]
fn the_builds_of_a_per_arch_target_make_one_package() {
    let script = "touch shared %{amdgpu_targets}";
    let spec = small_spec("it", "%global amdgpu_targets gfx1100", script);
    let project = Project::of_specs(&[("it", &spec)]);
    project.edit("specnix.toml", "spec =", "per-arch = true\nspec =");
    for format in ["rpm", "srpm"] {
        let files = export(&project, &[format, "it", "--arch", "gfx1100,gfx90a"]);
        assert_eq!(files.len(), 1);
    }
    let script =
        "rpm -qpl *.x86_64.rpm | xargs basename -a; rpm -qp --qf '%{description}' *.src.rpm";
    let told = printed(&project, script);
    assert!(told.starts_with("it\ngfx1100\ngfx90a\nshared\n"), "{told}");
    assert!(
        told.ends_with("GPU architectures: gfx90a, gfx1100"),
        "{told}"
    );
}
