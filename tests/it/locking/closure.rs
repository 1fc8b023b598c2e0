//! Which packages a root gets.

use std::collections::BTreeSet;

use specnix_resolve::{Error, Lock, Update};

use super::archive::{Archive, members, texts, wants};

#[test]
fn depends_and_pre_depends_are_followed_through_cycles_and_recommends_are_not() {
    let archive = Archive::with(&[
        "aa 1; Pre-Depends: bb (>= 2); Depends: cc:any; Recommends: dd",
        "bb 2; Depends: aa",
        "cc 1",
        "dd 1",
    ]);
    assert_eq!(archive.root("aa"), "aa bb cc");
}

#[test]
fn the_first_alternative_that_can_be_installed_is_taken() {
    let archive = Archive::with(&[
        "aa 1; Depends: absent | old (>= 2) | broken | good | spare",
        "old 1",
        "broken 1; Depends: absent",
        "good 1",
        "spare 1",
    ]);
    assert_eq!(archive.root("aa"), "aa good");
}

#[test]
fn an_alternative_that_the_root_has_anyway_adds_nothing_whatever_other_roots_have() {
    let archive = Archive::with(&[
        "aa 1; Depends: bb | cc",
        "bb 1",
        "cc 1",
        "zz 1; Depends: cc",
    ]);
    let lock = archive.relock(&Lock::default(), &["aa, zz", "aa"], &Update::None);
    let lock = lock.unwrap();
    assert_eq!(members(&lock, "aa, zz"), "aa cc zz");
    assert_eq!(members(&lock, "aa"), "aa bb");
}

#[test]
fn a_bound_on_a_virtual_name_needs_a_provider_that_states_a_version() {
    let archive = Archive::with(&[
        "any 1; Depends: api",
        "new 1; Depends: api (>= 2)",
        "p1 9; Provides: api",
        "p2 9; Provides: api (= 1)",
        "p3 1; Provides: other, api (= 2)",
    ]);
    assert_eq!(archive.root("any"), "any p1");
    assert_eq!(archive.root("new"), "new p3");
}

#[test]
fn an_alternative_that_would_bring_a_conflict_is_passed_over() {
    let archive = Archive::with(&[
        "aa 1; Depends: bb | cc | dd",
        "bb 1; Depends: inner",
        "inner 1; Conflicts: zz",
        "cc 1",
        "dd 1; Breaks: zz (<< 1)",
        "zz 1; Breaks: cc (<< 2)",
    ]);
    assert_eq!(archive.root("aa, zz"), "aa dd zz");
}

#[test]
fn packages_that_conflict_may_be_in_two_roots_but_not_in_one() {
    let rivals = ["aa", "bb"].map(|name| format!("{name} 1; Provides: tls; Conflicts: tls"));
    let archive = Archive::with(&[&rivals[0], &rivals[1]]);
    let apart = archive.relock(&Lock::default(), &["aa", "bb"], &Update::None);
    let together = archive.relock(&apart.unwrap(), &["aa, bb"], &Update::None);
    assert!(matches!(together, Err(Error::Conflict { .. })));
}

#[test]
fn a_missing_dependency_is_shown_with_its_chain() {
    let archive = Archive::with(&["aa 1; Depends: bb", "bb 1; Depends: cc (>= 2)", "cc 1"]);
    assert_eq!(
        archive.lock("aa").unwrap_err().to_string(),
        "1 requirement does not resolve\n\
         `aa` (a.spec:1): in bookworm, `aa` needs bb, and `bb` needs cc (>= 2), which is missing"
    );
}

#[test]
fn links_stand_in_for_the_alternatives_of_the_packages_that_are_there() {
    let archive = Archive::with(&["mawk 1", "gawk 1", "automake 1:1.16.5-1", "make 4"]);
    let links = |root| {
        let environment = archive
            .lock(root)
            .unwrap()
            .environment("bookworm", &texts(root));
        format!("{:?}", environment.unwrap().links)
    };
    assert_eq!(links("mawk"), r#"{"usr/bin/awk": "mawk"}"#);
    assert_eq!(links("mawk, gawk"), r#"{"usr/bin/awk": "gawk"}"#);
    assert!(links("automake").contains(r#""usr/bin/aclocal": "aclocal-1.16""#));
}

/// Each package's dependencies, as numbers of packages, and the one that it conflicts with.
type Relations = Vec<(Vec<Vec<usize>>, Option<usize>)>;

fn random_archive(random: &mut fastrand::Rng, count: usize) -> (Relations, Archive) {
    let mut relations = Relations::new();
    let mut packages = Vec::new();
    for number in 0..count {
        let mut need = || {
            (0..random.usize(1..4))
                .map(|_| random.usize(..count))
                .collect()
        };
        let needs: Vec<Vec<_>> = (0..number % 3).map(|_| need()).collect();
        let rival = Some(random.usize(..count * 6)).filter(|it| *it < count && *it != number);
        let name = |number: &usize| format!("p{number}");
        let choice = |need: &Vec<_>| need.iter().map(name).collect::<Vec<_>>().join(" | ");
        let depends = needs.iter().map(choice).collect::<Vec<_>>().join(", ");
        let conflicts = rival.as_ref().map(name).unwrap_or_default();
        packages.push(format!(
            "p{number} 1; Depends: {depends}; Conflicts: {conflicts}"
        ));
        relations.push((needs, rival));
    }
    let packages: Vec<_> = packages.iter().map(String::as_str).collect();
    (relations, Archive::with(&packages))
}

#[test]
fn on_random_archives_roots_are_closed_and_free_of_conflicts_and_a_second_lock_is_the_same() {
    const COUNT: usize = 20;
    let mut locked = 0;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (relations, archive) = random_archive(&mut random, COUNT);
        let roots =
            [(); 3].map(|()| format!("p{}, p{}", random.usize(..COUNT), random.usize(..COUNT)));
        let roots = roots.each_ref().map(String::as_str);
        let lock = match archive.relock(&Lock::default(), &roots, &Update::None) {
            Err(Error::Conflict { .. }) => continue,
            outcome => outcome.unwrap(),
        };
        locked += 1;
        for root in roots {
            let names = members(&lock, root);
            let has: BTreeSet<usize> = names
                .split(' ')
                .map(|it| it[1..].parse().unwrap())
                .collect();
            for (needs, rival) in has.iter().map(|number| &relations[*number]) {
                let is_met = |need: &Vec<_>| need.iter().any(|it| has.contains(it));
                assert!(needs.iter().all(is_met), "seed {seed}");
                assert!(rival.is_none_or(|it| !has.contains(&it)), "seed {seed}");
            }
        }
        let again = archive.resolving(false, |it| it.lock(&lock, &wants(&roots), &Update::None));
        assert_eq!(again.unwrap().to_text(), lock.to_text(), "seed {seed}");
    }
    assert!(locked >= 20, "only {locked} archives had a solution");
}
