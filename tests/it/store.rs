//! The store's names, metadata and behaviour after a crash.

use std::ffi::OsStr;
use std::fs::{FileTimes, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use specnix_base::digest::Digest;
use specnix_store::{Error, Limits, Store, StorePath};

fn file(path: &Path, text: &str, mode: u32) {
    fs_err::write(path, text).unwrap();
    fs_err::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A folder with each thing that an archive can get wrong.
fn awkward_tree(top: &Path) {
    fs_err::create_dir_all(top.join("a/empty")).unwrap();
    file(&top.join("a/setuid"), "12345678", 0o4755);
    file(&top.join("a.b"), "", 0o600);
    file(&top.join("B"), "others may run it", 0o655);
    file(&top.join(OsStr::from_bytes(b"caf\xe9")), "latin-1", 0o644);
    symlink("/nowhere/".repeat(200), top.join("link")).unwrap();
}

fn entries(folder: &Path) -> usize {
    fs_err::read_dir(folder).unwrap().count()
}

/// The values are those of `nix-store --add` and `--add-fixed sha256`, in Nix 2.26.3.
#[test]
fn names_and_hashes_are_nixs() {
    let folder = tempfile::tempdir().unwrap();
    awkward_tree(folder.path());
    let hash = specnix_store::nar_hash(folder.path()).unwrap();
    assert_eq!(
        StorePath::nar("tree", &hash).to_string(),
        "/nix/store/hz5ycj092z1qyvwcq619v5f696ykzkhv-tree"
    );
    assert_eq!(
        StorePath::flat("file", &Digest::of("abc")).to_string(),
        "/nix/store/w9kgc365dkdndm4xbmmd2jjv67ph64z9-file"
    );
}

#[test]
fn inserted_content_has_nixs_metadata_and_the_same_hash() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("a b,c:é")).unwrap();
    // The second time, the path is already there.
    for _ in 0..2 {
        let scratch = store.scratch().unwrap();
        let made = scratch.path().join("made");
        awkward_tree(&made);
        let hash = specnix_store::nar_hash(&made).unwrap();
        let path = StorePath::nar("tree", &hash);
        specnix_store::normalise(&made).unwrap();
        store.insert(&made, &path).unwrap();

        let stored = store.real_path(&path);
        assert_eq!(specnix_store::nar_hash(&stored).unwrap(), hash);
        for (name, mode) in [
            ("", 0o555),
            ("a/setuid", 0o555),
            ("B", 0o444),
            ("link", 0o777),
        ] {
            let metadata = stored.join(name).symlink_metadata().unwrap();
            assert_eq!(
                (metadata.mode() & 0o7777, metadata.mtime()),
                (mode, 1),
                "{name}"
            );
        }
    }
    assert_eq!(entries(&store.dir().join("paths")), 1);
    assert_eq!(entries(&store.dir().join("tmp")), 0);
    specnix_store::remove_tree(folder.path()).unwrap();
}

#[test]
fn sockets_and_bare_links_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (socket, link) = (folder.path().join("socket"), folder.path().join("link"));
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    symlink("socket", &link).unwrap();
    assert!(matches!(
        specnix_store::normalise(&link),
        Err(Error::TopIsLink(_))
    ));
    assert!(
        matches!(specnix_store::normalise(folder.path()), Err(Error::SpecialFile(path)) if path == socket)
    );
    specnix_store::remove_tree(folder.path()).unwrap();
}

#[test]
fn removal_passes_closed_folders_and_does_not_follow_links() {
    let folder = tempfile::tempdir().unwrap();
    let (deletion, kept) = (folder.path().join("deletion"), folder.path().join("kept"));
    awkward_tree(&deletion);
    awkward_tree(&kept);
    symlink(&kept, deletion.join("a/outside")).unwrap();
    fs_err::set_permissions(deletion.join("a"), Permissions::from_mode(0o000)).unwrap();
    specnix_store::remove_tree(&deletion).unwrap();
    assert!(!deletion.exists());
    assert_eq!(entries(&kept), 5);
}

#[test]
fn a_sweep_takes_what_a_killed_process_left_and_nothing_in_use() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let in_use = store.scratch().unwrap();
    let left = ["tmp/killed", "paths/.killed"].map(|name| store.dir().join(name));
    for path in &left {
        awkward_tree(path);
        specnix_store::normalise(path).unwrap();
    }
    store.sweep().unwrap();
    assert!(in_use.path().exists());
    assert!(!left.iter().any(|path| path.exists()));
}

#[test]
fn a_newer_store_and_a_strangers_folder_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs_err::create_dir(folder.path().join("tmp")).unwrap();
    let error = || Store::open(folder.path()).unwrap_err().to_string();
    assert!(error().contains("is not a store: it holds a `tmp`"));
    fs_err::write(folder.path().join("format"), "2\n").unwrap();
    assert!(error().ends_with("has format 2, and this specnix knows format 1"));
}

#[test]
fn a_damaged_record_counts_as_none() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let (key, output) = (Digest::of("key"), Digest::of("output"));
    store.record(&key, "name", output, &[]).unwrap();
    assert_eq!(store.recorded(&key).unwrap(), Some(output));
    fs_err::write(store.dir().join(format!("records/{key}")), "{\"na").unwrap();
    assert_eq!(store.recorded(&key).unwrap(), None);
}

/// Stores a folder that holds a file, and a link into each of the other paths.
fn add(store: &Store, name: &str, linked: &[&StorePath]) -> StorePath {
    let scratch = store.scratch().unwrap();
    let made = scratch.path().join("made");
    fs_err::create_dir_all(made.join("lib")).unwrap();
    file(&made.join("file"), name, 0o644);
    for path in linked {
        let target = format!("../../{}/file", path.basename());
        symlink(target, made.join("lib").join(path.name())).unwrap();
    }
    specnix_store::normalise(&made).unwrap();
    let path = StorePath::nar(name, &specnix_store::nar_hash(&made).unwrap());
    store.insert(&made, &path).unwrap();
    path
}

fn names(paths: &[StorePath]) -> Vec<&str> {
    paths.iter().map(StorePath::name).collect()
}

#[test]
fn garbage_is_what_no_result_needs_and_goes_referrers_first() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("store")).unwrap();
    let library = add(&store, "library", &[]);
    let debuginfo = add(&store, "debuginfo", &[]);
    let view = add(&store, "view", &[&library]);
    let old_library = add(&store, "old-library", &[&library]);
    add(&store, "old-view", &[&old_library]);
    let result = folder.path().join("result");
    symlink(store.real_path(&view), &result).unwrap();
    store.add_root(&result, [&debuginfo]).unwrap();

    let collect = || store.collect(Limits::default(), || panic!("nobody else has it open"));
    let garbage = collect().unwrap().deletion;
    assert_eq!(names(&garbage.paths), ["old-view", "old-library"]);
    assert_eq!(entries(&store.dir().join("paths")), 3);
    assert_eq!(
        fs_err::read(result.join("lib/library")).unwrap(),
        b"library"
    );

    fs_err::remove_file(result).unwrap();
    assert_eq!(collect().unwrap().deletion.paths.len(), 3);
    specnix_store::remove_tree(folder.path()).unwrap();
}

#[test]
fn deleting_waits_until_no_other_build_has_the_store_open() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let mut other = Some(Store::open(folder.path()).unwrap());
    store.exclusive(|| other = None).unwrap();
    assert!(other.is_none());
}

#[test]
fn what_another_user_of_the_store_has_asked_for_is_kept_with_all_that_it_links_to() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let library = add(&store, "library", &[]);
    let view = add(&store, "view", &[&library]);
    add(&store, "unasked", &[]);
    let other = Store::open(folder.path()).unwrap();
    assert!(other.contains(&view));
    add(&other, "new", &[]);

    let collect = || store.collect(Limits::default(), || panic!("it has a lease"));
    assert_eq!(names(&collect().unwrap().deletion.paths), ["unasked"]);
    drop(other);
    assert_eq!(collect().unwrap().deletion.paths.len(), 3);
    assert_eq!(entries(&store.dir().join("paths")), 0);
}

#[test]
fn limits_take_the_paths_and_compiles_that_were_used_longest_ago() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let compiles = store.cache_dir("compile-1").unwrap();
    for (name, hours) in [("stale", 72), ("recent", 2)] {
        file(&compiles.join(name), name, 0o644);
        let time = SystemTime::now() - Duration::from_hours(hours);
        let times = FileTimes::new().set_accessed(time).set_modified(time);
        let handle = std::fs::File::open(compiles.join(name)).unwrap();
        handle.set_times(times).unwrap();
    }
    let library = add(&store, "library", &[]);
    let view = add(&store, "view", &[&library]);
    add(&store, "newer", &[]);
    // A file's times move in ticks of the kernel's.
    std::thread::sleep(Duration::from_millis(30));
    assert!(Store::open(folder.path()).unwrap().contains(&view));

    let collect = |age, bytes| store.collect(Limits { age, bytes }, || ()).unwrap();
    let mut last = collect(Some(Duration::from_hours(24)), None);
    assert!(last.deletion.paths.is_empty() && !compiles.join("stale").exists());
    assert!(compiles.join("recent").exists());
    for expected in [&[][..], &["newer"], &["view"], &["library"]] {
        last = collect(None, Some(last.kept_bytes - 1));
        assert_eq!(names(&last.deletion.paths), expected);
    }
    assert_eq!(last.kept_bytes, 0);
}
