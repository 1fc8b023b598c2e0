//! From Fedora's names to Debian's packages.

use specnix_resolve::Error;

use super::archive::{Archive, texts};
use crate::support::told;

const PACKAGES: [&str; 26] = [
    "cmake 3.25.1-1",
    "make 4.3",
    "pkgconf 1.8",
    "perl 5.36.0-7",
    "python3 3.11.2-1",
    "g++ 4:12.2.0-3; Depends: g++-12",
    "g++-12 12.2.0-14",
    "g++-11 11.3.0-12",
    "libfmt-dev 9.1.0+ds1-2; Source: fmtlib",
    "libgif-dev 5.2; Source: giflib (5.2-1)",
    "libx11-dev 2:1.8.4-2",
    "libucl-dev 1.03",
    "libtls-one-dev 1; Provides: libtls-dev",
    "libtls-two-dev 1; Provides: libtls-dev",
    "liburi-perl 5.17-1",
    "perl-modules 5.36.0-7",
    "python3-six 1.16; Source: six",
    "python3-jwt 2.6; Source: pyjwt",
    "python3-bs4 4.11; Source: beautifulsoup4",
    "librust-log-dev 0.4.17; Provides: librust-log+std-dev (= 0.4.17)",
    "librust-log-0.3-dev 0.3.9; Provides: librust-log+std-dev (= 0.3.9)",
    "librocblas-dev 5.5",
    "libamdhip64-dev 5.2",
    "hipcc 5.2",
    "llvm-15-dev 1:15.0.6-4",
    "iproute2 6.1",
];

const CONTENTS: &str = "\
bin/ip                                                          net/iproute2
usr/include/gif_lib.h                                           libdevel/libgif-dev
usr/lib/python3/dist-packages/PyJWT-2.6.0.egg-info/PKG-INFO     python/python3-jwt
usr/lib/python3/dist-packages/beautifulsoup4-4.11.dist-info/METADATA python/python3-bs4
usr/lib/x86_64-linux-gnu/cmake/fmt/fmt-config.cmake             libdevel/libfmt-dev
usr/lib/x86_64-linux-gnu/pkgconfig/x11.pc                       libdevel/libx11-dev
usr/share/perl/5.36.0/ExtUtils/MakeMaker.pm                     perl/perl-modules
";

fn archive() -> Archive {
    let mut archive = Archive::with(&[]);
    CONTENTS.clone_into(&mut archive.contents);
    archive.publish("bookworm", &PACKAGES);
    archive
}

#[test]
fn the_table_and_each_rule_give_the_packages_and_what_comes_with_them() {
    let archive = archive();
    for (requirement, packages) in [
        ("cmake >= 3.20", "cmake make"),
        ("gcc-c++", "g++ g++-12 make"),
        ("fmt-devel = 9.1.0", "libfmt-dev pkgconf"),
        ("fmt-devel(x86-64) > 1:9.1.0-3.fc42", "libfmt-dev pkgconf"),
        ("fmt-static", "libfmt-dev"),
        ("libX11-devel < 2", "libx11-dev pkgconf"),
        ("giflib-devel", "libgif-dev pkgconf"),
        ("pkgconfig(x11) >= 1.8", "libx11-dev pkgconf"),
        ("cmake(FMT)", "cmake libfmt-dev make"),
        ("python3dist(six)", "python3 python3-six"),
        ("python3dist(pyjwt[crypto])", "python3 python3-jwt"),
        ("python3-beautifulsoup4", "python3-bs4"),
        ("perl(URI) >= 5", "liburi-perl perl"),
        ("perl-ExtUtils-MakeMaker", "perl perl-modules"),
        ("/usr/include/gif_lib.h", "libgif-dev"),
        ("/usr/bin/ip", "iproute2"),
        ("rocm-rpm-macros", ""),
        ("rocblas-devel", "librocblas-dev pkgconf"),
        ("rocm-hip-devel", "hipcc libamdhip64-dev pkgconf"),
        ("rocm-llvm-devel", "llvm-15-dev pkgconf"),
        ("(make and perl)", "make perl"),
        ("(absent or make > 5 or perl)", "perl"),
        ("(make if python3 < 3.11)", ""),
        ("(make if python3 < 3.11 else perl)", "perl"),
        ("(make if python3 >= 3.11)", ""),
        (
            "(crate(log/std) >= 0.3 with crate(log/std) < 0.4~)",
            "librust-log-0.3-dev",
        ),
    ] {
        assert_eq!(archive.root(requirement), packages, "{requirement}");
    }
}

#[test]
fn a_like_name_is_not_enough() {
    let archive = archive();
    for requirement in [
        "libucl-devel",
        "python3dist(jwt)",
        "tls-devel",
        "pkgconfig(fmt)",
        "fmt",
    ] {
        let outcome = archive.lock(requirement);
        assert!(
            matches!(outcome, Err(Error::Unresolved(_))),
            "{requirement}"
        );
    }
}

#[test]
fn a_bound_picks_the_compiler_that_nvcc_is_given() {
    let archive = archive();
    for (root, compiler, version) in [
        ("cuda-gcc-c++", "g++-12", "12.2.0"),
        (
            "cuda-gcc-c++ < 12, gcc-c++, cuda-gcc-c++",
            "g++-11",
            "11.3.0",
        ),
    ] {
        let environment = archive
            .lock(root)
            .unwrap()
            .environment("bookworm", &texts(root));
        let environment = environment.unwrap();
        assert_eq!(environment.links["usr/bin/cuda-g++"], compiler);
        assert_eq!(environment.links["usr/bin/cuda-c++"], compiler);
        assert_eq!(environment.cuda_host_compiler_version(), Some(version));
    }
}

#[test]
fn a_program_that_debian_keeps_elsewhere_is_linked_to_the_path_asked_for() {
    let lock = archive().lock("/sbin/ip").unwrap();
    let environment = lock.environment("bookworm", &texts("/sbin/ip")).unwrap();
    assert_eq!(environment.links["usr/sbin/ip"], "../../usr/bin/ip");
}

#[test]
fn a_bound_that_the_index_cannot_check_is_marked_in_the_lock() {
    let text = archive()
        .lock("perl(ExtUtils::MakeMaker) >= 6.76")
        .unwrap()
        .to_text();
    let line = r#"6.76" = { packages = ["perl", "perl-modules"], unchecked = true }"#;
    assert!(text.contains(line), "{text}");
}

#[test]
fn the_manifest_wins_and_keeps_the_bound_unless_it_names_the_whole_requirement() {
    let mut archive = archive();
    archive.names = "cmake = ['perl']\n'cmake >= 9' = ['make']\nabsent = []".to_owned();
    assert_eq!(archive.root("cmake >= 5, absent"), "perl");
    assert_eq!(archive.root("cmake >= 9"), "make");
    assert!(matches!(
        archive.lock("cmake >= 6"),
        Err(Error::Unresolved(_))
    ));
}

#[test]
fn the_list_of_files_is_fetched_only_when_a_name_needs_it() {
    let archive = archive();
    fs_err::remove_file(archive.path("debian/dists/bookworm/main/Contents-amd64.gz")).unwrap();
    assert_eq!(
        archive.root("fmt-devel, python3dist(six)"),
        "libfmt-dev pkgconf python3 python3-six"
    );
    assert!(matches!(
        archive.lock("pkgconfig(x11)"),
        Err(Error::FileList { .. })
    ));
}

#[test]
fn one_error_lists_all_that_did_not_resolve_with_places_hints_and_the_lines_to_add() {
    let archive = archive();
    archive.publish("trixie", &["busybox-static 1", "cmake 3.31.6-2", "make 4"]);
    let error = archive
        .lock("make, fnt-devel, cmake >= 3.30, zlib-devel")
        .unwrap_err();
    assert_eq!(
        told(&error),
        r#"3 requirements do not resolve
`cmake >= 3.30` (a.spec:3): bookworm has cmake 3.25.1
  a target with `base = "trixie"` would have it
`fnt-devel` (a.spec:2): no package of bookworm is known to provide `fnt-devel`
  near matches: libfmt-dev
`zlib-devel` (a.spec:4): bookworm has no package `zlib1g-dev`
help: name the packages in specnix.toml, or write [] where none is needed:
[names]
"cmake >= 3.30" = ["PACKAGE"]
fnt-devel = ["PACKAGE"]
zlib-devel = ["PACKAGE"]"#
    );
}

#[test]
fn a_bound_on_a_pc_file_with_its_own_numbering_is_marked_and_not_held_against_the_package() {
    let mut archive = Archive::with(&[]);
    archive.contents = "usr/share/pkgconfig/libavutil.pc  libdevel/libavutil-dev\n".into();
    archive.publish("bookworm", &["libavutil-dev 7:5.1-1", "pkgconf 1"]);
    let lock = archive.lock("pkgconfig(libavutil) >= 57").unwrap();
    assert!(lock.to_text().contains("unchecked = true"));
}
