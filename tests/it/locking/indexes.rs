//! What is asked of an index before it is believed.

use std::io::Read as _;

use specnix_base::digest::Digest;
use specnix_fetch::Origin;
use specnix_resolve::{Error, Lock, Update};

use super::archive::{Archive, changes, key, wants};
use crate::support::told;

const RELEASE: &str = "debian/dists/bookworm/InRelease";
const PACKAGES: &str = "debian/dists/bookworm/main/binary-amd64/Packages";

fn edit(archive: &Archive, path: &str, from: &str, to: &str) {
    let text = fs_err::read_to_string(archive.path(path)).unwrap();
    assert!(text.contains(from));
    archive.write(path, text.replace(from, to).as_bytes());
}

#[test]
fn an_index_signed_by_another_key_is_refused() {
    let archive = Archive::with(&[]);
    archive.publish_signed("bookworm", &["aa 1"], &key(2));
    assert!(matches!(
        archive.lock("aa"),
        Err(Error::BadSignature { .. })
    ));
}

#[test]
fn debians_own_keys_load_and_do_not_vouch_for_a_test_archive() {
    let mut archive = Archive::with(&[]);
    archive.publish("sid", &[]);
    archive.settings = "updates = ['sid']".to_owned();
    assert!(matches!(archive.lock(""), Err(Error::BadSignature { name }) if name == "sid"));
}

/// Both were made with `gpg --clearsign --digest-algo`, by one RSA key.
#[test]
fn a_signature_over_sha1_does_not_count() {
    let mut archive = Archive::with(&[]);
    let key = include_str!("../../data/signatures/key.asc");
    archive.settings =
        format!("[repositories.old]\nkind = 'debian'\nmirror = 'debian'\nkeys = ['''{key}''']");
    archive.write("debian/dists/old/main/source/Sources", b"");
    let read = |signed: &[u8]| {
        archive.write("debian/dists/old/InRelease", signed);
        archive.resolving(true, |it| it.source_files("old", "aa"))
    };
    read(include_bytes!("../../data/signatures/sha256.asc")).unwrap();
    let weak = read(include_bytes!("../../data/signatures/sha1.asc"));
    assert!(matches!(weak, Err(Error::BadSignature { .. })));
}

#[test]
fn an_index_edited_after_signing_is_refused() {
    let archive = Archive::with(&["aa 1"]);
    edit(&archive, RELEASE, "SHA256:", "Label: x\nSHA256:");
    assert!(matches!(
        archive.lock("aa"),
        Err(Error::BadSignature { .. })
    ));
}

#[test]
fn text_outside_the_signed_part_or_no_signature_is_refused() {
    let archive = Archive::with(&["aa 1"]);
    edit(
        &archive,
        RELEASE,
        "-----BEGIN PGP SIGNED",
        "Label: x\n-----BEGIN PGP SIGNED",
    );
    assert!(matches!(archive.lock("aa"), Err(Error::Unsigned { .. })));
    archive.write(RELEASE, b"<html>Please log in</html>");
    assert!(matches!(archive.lock("aa"), Err(Error::Unsigned { .. })));
}

#[test]
fn a_package_list_that_differs_from_the_signed_hash_is_refused() {
    let archive = Archive::with(&["aa 1"]);
    edit(&archive, PACKAGES, "aa_1", "aa_2");
    assert!(matches!(
        archive.lock("aa"),
        Err(Error::AlteredIndex { .. })
    ));
}

#[test]
fn another_suites_index_is_refused() {
    let archive = Archive::with(&["aa 1"]);
    fs_err::copy(
        archive.path("debian/dists/trixie/InRelease"),
        archive.path(RELEASE),
    )
    .unwrap();
    assert!(matches!(archive.lock(""), Err(Error::OtherSuite { found, .. }) if found == "trixie"));
}

#[test]
fn an_expired_index_is_taken_only_where_the_repository_opts_in() {
    let mut archive = Archive::with(&[]);
    archive.release_fields = "Valid-Until: Sat, 01 Jan 2400 00:00:00 UTC\n".to_owned();
    archive.publish("bookworm", &["aa 1"]);
    assert_eq!(archive.root("aa"), "aa");

    archive.release_fields = "Valid-Until: Sat, 01 Jan 2000 00:00:00 UTC\n".to_owned();
    archive.publish("bookworm", &["aa 1"]);
    let message = told(&archive.lock("aa").unwrap_err());
    assert!(message.contains("expired on Sat, 01 Jan 2000"), "{message}");
    assert!(message.contains("`allow-expired = true` under [repositories.bookworm]"));

    archive.settings = "allow-expired = true".to_owned();
    assert_eq!(archive.root("aa"), "aa");
}

/// A paragraph of a `Packages` file that starts with these lines.
fn paragraph(start: &str) -> String {
    let hash = Digest::of(start);
    format!("{start}\nVersion: 1\nFilename: a.deb\nSize: 1\nSHA256: {hash}\n")
}

const SHELL: &str = "Package: shell\nEssential: yes";

#[test]
fn the_list_for_all_architectures_is_read_unless_the_index_says_that_it_need_not_be() {
    let mut archive = Archive::with(&[]);
    let own = ("main/binary-amd64/Packages", paragraph(SHELL).into_bytes());
    let all = [SHELL, "Package: aa"].map(paragraph).join("\n");
    let files = [own, ("main/binary-all/Packages", all.into_bytes())];
    for (fields, files, is_read) in [
        ("", &files[..], true),
        ("Architectures: all\n", &files[1..], true),
        ("Architectures: amd64\n", &files, false),
        ("No-Support-for-Architecture-all: Packages\n", &files, false),
    ] {
        fields.clone_into(&mut archive.release_fields);
        archive.publish_files(files);
        assert_eq!(archive.lock("aa").is_ok(), is_read, "{fields}");
        let refusal = archive.lock("shell > 1").unwrap_err().to_string();
        assert!(refusal.ends_with("bookworm has shell 1"), "{refusal}");
    }
}

#[test]
fn fields_may_be_folded_and_in_any_letter_case() {
    let archive = Archive::with(&[]);
    let starts = [
        "PACKAGE: shell\nessential:yes",
        "package: aa\ndepends: one,\n two (>=\n\t2)\nDescription: a\n Package: text\n .",
        "Package: bb\nprovides: one:any,\n two (= 2)",
    ];
    let index = starts.map(paragraph).join(" \t\n");
    archive.publish_files(&[("main/binary-amd64/Packages", index.into_bytes())]);
    assert_eq!(archive.root("aa"), "aa bb");
}

#[test]
fn lists_may_be_packed_with_bzip2_and_files_be_listed_for_the_whole_suite() {
    let archive = Archive::with(&[]);
    let index = [SHELL, "Package: aa"].map(paragraph).join("\n");
    let mut packed = Vec::new();
    let mut bzip2 = bzip2::read::BzEncoder::new(index.as_bytes(), bzip2::Compression::fast());
    bzip2.read_to_end(&mut packed).unwrap();
    archive.publish_files(&[
        ("main/binary-amd64/Packages.bz2", packed),
        ("Contents-amd64", b"lib64/ld.so  libs/aa\n".to_vec()),
    ]);
    assert_eq!(archive.root("/lib64/ld.so"), "aa");
}

#[test]
fn a_mirror_may_lack_some_forms_of_a_list() {
    let archive = Archive::with(&[]);
    let index = [SHELL, "Package: aa"].map(paragraph).join("\n");
    let forms = [
        "main/binary-amd64/Packages.xz",
        "main/binary-amd64/Packages",
    ];
    archive.publish_files(&[(forms[0], vec![0]), (forms[1], index.into_bytes())]);
    fs_err::remove_file(archive.path("debian/dists/bookworm").join(forms[0])).unwrap();
    assert_eq!(archive.root("aa"), "aa");
}

#[test]
fn a_package_for_another_processor_is_not_taken() {
    let archive = Archive::with(&["aa 1; Architecture: amd64", "aa 2; Architecture: arm64"]);
    let lock = archive.lock("aa").unwrap();
    assert_eq!(changes(&Lock::default(), &lock)[0], "bookworm/aa 1 added");
}

#[test]
fn a_sources_version_is_pinned_where_the_packages_own_does_not_give_it() {
    let archive = Archive::with(&["aa 1:2-1; Source: a (2-1)", "bb 3-1+b2; Source: b (3-1)"]);
    for (name, count) in [("aa", 1), ("bb", 0)] {
        let text = archive.lock(name).unwrap().to_text();
        assert_eq!(text.matches("source-version = \"2-1\"").count(), count);
        assert_eq!(text.matches("source-version").count(), count);
    }
}

#[test]
fn a_suite_in_a_folder_of_another_may_bear_that_ones_name() {
    let mut archive = Archive::with(&["aa 1"]);
    let dists = archive.path("debian/dists");
    std::os::unix::fs::symlink(".", dists.join("bookworm/updates")).unwrap();
    archive.settings = "suite = 'bookworm/updates'".to_owned();
    assert_eq!(archive.root("aa"), "aa");
}

#[test]
fn a_package_list_is_downloaded_once_and_again_if_its_copy_is_damaged() {
    let archive = Archive::with(&["aa 1"]);
    let first = archive.lock("aa").unwrap();
    fs_err::remove_file(archive.path(PACKAGES)).unwrap();
    assert_eq!(archive.lock("aa").unwrap(), first);

    for folder in ["cache/debian-v1", "cache/catalogs-v1"] {
        for copy in fs_err::read_dir(archive.path(folder)).unwrap() {
            fs_err::write(copy.unwrap().path(), "Package: aa\n").unwrap();
        }
    }
    archive.publish("bookworm", &["aa 1"]);
    assert_eq!(archive.lock("aa").unwrap(), first);
}

#[test]
fn updates_win_when_newer_and_extras_only_when_needed() {
    let mut archive = Archive::with(&["aa 1", "bb 1", "cc 1"]);
    archive.publish("fixes", &["aa 2", "bb 0.9"]);
    archive.publish("ports", &["bb 3", "cc 3"]);
    let old = archive.lock("aa, bb, cc").unwrap();

    let own = format!(
        "kind = 'debian'\nmirror = 'debian'\nkeys = ['''{}''']",
        archive.public_key()
    );
    archive.settings = format!(
        "updates = ['fixes']\nextras = ['ports']\n\
         [repositories.fixes]\n{own}\n[repositories.ports]\n{own}"
    );
    let new = archive.relock(&old, &["aa, bb, cc >= 2"], &Update::None);
    assert_eq!(
        changes(&old, &new.unwrap()),
        ["bookworm/aa 1 → 2", "bookworm/cc 1 → 3"]
    );

    // A condition, or an alternative that is passed over, is no need.
    let asking = "(aa if cc >= 2), ((cc >= 2 and absent) or bb), cc";
    let new = archive.relock(&old, &[asking], &Update::None);
    assert_eq!(changes(&old, &new.unwrap()), ["bookworm/aa 1 removed"]);

    archive.settings.insert_str(0, "from-extras = ['b*']\n");
    let new = archive.relock(&old, &["aa, bb, cc"], &Update::None);
    assert_eq!(
        changes(&old, &new.unwrap()),
        ["bookworm/aa 1 → 2", "bookworm/bb 1 → 3"]
    );
}

#[test]
fn a_misspelt_base_is_reported_before_any_download() {
    let mut wants = wants(&["aa"]);
    wants[0].base = "trixy".to_owned();
    let error = Archive::with(&[]).resolving(false, |it| {
        it.lock(&Lock::default(), &wants, &Update::None)
            .unwrap_err()
    });
    assert_eq!(
        told(&error),
        "there is no repository named `trixy`\nhelp: did you mean trixie?"
    );
}

#[test]
fn a_source_package_gives_the_files_of_its_newest_version() {
    let mut archive = Archive::with(&[]);
    let stanza = |version: &str| {
        let hash = Digest::of(version);
        format!(
            "Package: torch\nVersion: {version}\nDirectory: pool/t\nPackage-List:\n x deb\n\
             Checksums-Sha256:\n {hash} 7 torch_{version}.tar.xz\n\n"
        )
    };
    archive.sources = ["2.9-1", "2.10-1", "2.8-1"].map(stanza).concat();
    archive.publish("trixie", &[]);
    let files = |name| archive.resolving(true, |it| it.source_files("trixie", name).unwrap());

    let [file] = &files("torch")[..] else {
        panic!("one file was listed");
    };
    let origin = Origin::Repository {
        repository: "debian".to_owned(),
        path: "pool/t/torch_2.10-1.tar.xz".to_owned(),
    };
    assert_eq!(
        (&file.origin, file.size, file.sha256),
        (&origin, 7, Digest::of("2.10-1"))
    );
    assert_eq!(files("other"), []);
}

#[test]
fn an_altered_list_of_files_is_not_read_and_another_bases_names_the_package() {
    let mut archive = Archive::with(&["right 1", "wrong 1"]);
    archive.contents = "usr/bin/tool  utils/wrong\n".into();
    archive.publish("sid", &[]);
    let list = "debian/dists/SUITE/main/Contents-amd64.gz";
    let unsigned = fs_err::read(archive.path(&list.replace("SUITE", "sid"))).unwrap();
    archive.write(&list.replace("SUITE", "bookworm"), &unsigned);
    archive.contents = "usr/bin/tool  utils/right\n".into();
    archive.publish("trixie", &["busybox-static 1.37", "right 2"]);

    assert_eq!(archive.root("/usr/bin/tool"), "right");
    let lock = archive.lock("/usr/bin/tool").unwrap().to_text();
    assert!(lock.contains("listed-by = \"trixie\""), "{lock}");
}
