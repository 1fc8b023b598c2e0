//! A cache as the first release wrote it.
//!
//! tests/data/formats/cache-1.tar.zst holds a project with the target `dice`, keys that are good
//! for nothing else, the `cache` after a push with `--results-only`, and the records that a
//! `reader` kept in its store.

use specnix_cache::{
    Caches, Claim, Ledger, Object, PublicKey, Record, RecordSet, SecretKey, Topic, Trust,
};
use specnix_store::Store;

use super::{Colleague, FROM_CACHE, KEY, folder_storage, narinfos, number, objects, warnings};
use crate::support::Project;

const SAMPLE: &str = "cache-1.tar.zst";

#[test]
fn each_file_opens_and_would_be_signed_and_written_the_same_today() {
    let project = Project::of_sample(SAMPLE);
    let key = SecretKey::read(&project.path("team.secret")).unwrap();
    let public: PublicKey = project.read("team.public").parse().unwrap();
    assert_eq!(
        (key.public(), key.to_text()),
        (public, project.read("team.secret"))
    );

    let cache = project.path("cache");
    let files = walkdir::WalkDir::new(&cache).into_iter().flatten();
    let files = files.filter(|it| it.file_type().is_file());
    assert_eq!(objects(&cache).len(), files.count());
    for info in narinfos(&cache) {
        assert_eq!(
            info.to_string(),
            project.read(&format!("cache/{}", info.object()))
        );
        assert_eq!(info.signatures, [key.sign(info.fingerprint().as_bytes())]);
        let archive = fs_err::File::open(cache.join(info.url.to_string()));
        info.verify_archive(archive.unwrap()).unwrap();
    }

    let storages = vec![folder_storage(&cache)];
    let caches = Caches::new(storages, Trust::default(), |it| panic!("{it}"));
    let reader = Store::open(project.path("reader")).unwrap();
    let [mut steps, mut blobs, mut targets] = [0; 3];
    for (object, file) in objects(&cache) {
        let Object::Records(_) = object else { continue };
        let text = fs_err::read_to_string(file).unwrap();
        let set = RecordSet::parse(text.as_bytes());
        set.check().unwrap();
        let signed_again = set.records().map(|it| Record::sign(it.claim, &key));
        assert_eq!(signed_again.collect::<RecordSet>().to_string(), text);
        for record in set.records() {
            match &record.claim {
                Claim::Step { key, .. } | Claim::Audit { key, .. } => {
                    assert_eq!(Ledger(&reader).records(key).unwrap()[0], record);
                    steps += 1;
                }
                Claim::Compile(compile) => {
                    blobs += compile
                        .blobs
                        .iter()
                        .filter_map(|it| caches.blob(it))
                        .count();
                }
                Claim::Target { .. } => targets += 1,
            }
        }
    }
    assert_eq!([steps, blobs, targets], [123, 2, 1]);
}

#[test]
fn it_gives_no_old_compile_and_takes_new_results_but_no_records_of_a_later_version() {
    let project = Project::of_sample(SAMPLE);
    let released = narinfos(&project.path("cache"));
    let pushing = [&FROM_CACHE[..], &KEY, &["--push", "--results-only"]].concat();
    let first = Colleague::new(&project);
    let ran = first.build("dice", &pushing);
    assert_eq!(warnings(&ran), [""; 0]);
    assert_eq!(ran.json()["cache"]["compile_steps"], 0);
    let (pushed, now) = (number(&project), narinfos(&project.path("cache")));
    assert!(released.iter().all(|it| now.contains(it)));

    let second = Colleague::new(&project);
    let ran = second.build("dice", &FROM_CACHE);
    assert_eq!(warnings(&ran), [""; 0]);
    assert_eq!(ran.json()["steps"]["built"], 0);
    assert_eq!(number(&project), pushed);

    for (object, _) in objects(&project.path("cache")) {
        if let Object::Records(Topic::Step(_)) = object {
            let (old, new) = (
                r#""version":1,"kind":"step""#,
                r#""version":77,"kind":"new""#,
            );
            project.edit(&format!("cache/{object}"), old, new);
        }
    }
    let options = [&FROM_CACHE[..], &["--dry-run"]].concat();
    let ran = Colleague::new(&project).build("dice", &options);
    let forecast = ran.said(&["format version 77", "reads version 1"]).json();
    assert!(forecast["build"].to_string().contains("dice-1-build"));
}
