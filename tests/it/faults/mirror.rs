//! A whole lock and build against a mirror that fails at random. `fetch` tests each way alone.

use std::time::{Duration, Instant};

use specnix_base::http::RetryPolicy;
use specnix_fetch::{Addresses, Fetcher, Origin};
use specnix_manifest::Mirrors;

use super::{MIRROR, World};
use crate::support::server::{Reply, Server};

#[test]
fn setbacks_at_every_file_give_the_same_lock_and_result() {
    let world = World::new();
    let (project, server) = (&world.project, &world.server);
    let mut random = fastrand::Rng::with_seed(1);
    for (path, bytes) in &MIRROR.files {
        server.serve(&format!("/moved{path}"), bytes.clone());
        let setbacks = [
            Reply::Status(429),
            Reply::Status(503),
            Reply::Cut(bytes.clone()),
        ];
        let moved = Reply::Redirect(format!("/moved{path}"));
        server.reply(path, &[random.choice(setbacks).unwrap(), moved]);
    }
    project.run(&["lock"]).succeeded();
    world.build();
    world.assert_sound();
    let check = project.run(&["lock", "--check", "--update", "--store", "other"]);
    check.succeeded();
}

#[test]
fn a_lie_in_any_file_is_refused_and_not_remembered() {
    let mut random = fastrand::Rng::with_seed(1);
    let is_needed = |path: &str| !path.contains("Contents") && !path.contains("Sources");
    for (path, bytes) in MIRROR.files.iter().filter(|(path, _)| is_needed(path)) {
        let world = World::new();
        let mut altered = bytes.clone();
        // In `InRelease`, this is within the signed text.
        altered[random.usize(60..100)] ^= 1;
        world.server.serve(path, altered);
        world
            .project
            .run(&["build", "it", "-j2"])
            .failed_with(&["help:"]);
        world.assert_sound();
        world.server.serve(path, bytes.clone());
        world.build();
    }
}

/// `lock` reads indexes and first downloads so, with no pin to check them by.
#[test]
fn an_unpinned_file_outlasts_a_stall_and_a_cut_and_waits_as_long_as_it_is_asked_to() {
    let (server, bytes) = (Server::start(), World::data().into_bytes());
    let fetcher = Fetcher::new(Addresses::only(&Mirrors::default()), false);
    let fetcher = fetcher.with_retry_policy(RetryPolicy {
        first_pause: Duration::ZERO,
        stall: Duration::from_secs(1),
        ..RetryPolicy::default()
    });
    for (failure, seconds) in [
        (Reply::Stall(bytes.clone()), 1),
        (Reply::Cut(bytes.clone()), 0),
        (Reply::Busy(2), 2),
    ] {
        server.reply("/file", &[failure, Reply::Body(bytes.clone())]);
        let (url, start) = (server.url("/file"), Instant::now());
        assert!(fetcher.get(&Origin::Url { url }).unwrap() == bytes);
        assert!(start.elapsed() >= Duration::from_secs(seconds));
    }
}

#[test]
fn a_redirect_to_a_file_of_this_machine_is_not_followed() {
    let world = World::new();
    let own = tempfile::NamedTempFile::new().unwrap();
    let to = format!("file://{}", own.path().display());
    world.server.reply("/data.txt", &[Reply::Redirect(to)]);
    world.project.run(&["lock"]).failed_with(&["data.txt"]);
    assert!(!world.project.path("specnix.lock").exists());
}

#[test]
fn a_cache_stands_in_for_a_mirror_that_has_lost_its_packages() {
    let world = World::new();
    let (project, server) = (&world.project, &world.server);
    project.run(&["cache", "keygen", "team"]).succeeded();
    let push = ["cache", "push", "shared", "it", "--key", "team.secret"];
    project.run(&[&push[..], &["-j2"]].concat()).succeeded();
    server.serve("/new.txt", "seven b");
    let sources = format!("Source1: {}\nSource0", server.url("/new.txt"));
    project.edit("it.spec", "Source0", &sources);
    project.run(&["lock"]).succeeded();

    for (path, _) in &MIRROR.files {
        server.reply(path, &[Reply::Status(404)]);
    }
    let cache = ["--cache", "shared", "--trust", "team.public"];
    let build = project.run(&[&["build", "it", "-j2", "--store", "new"], &cache[..]].concat());
    (build.succeeded()).said(&["MB) from the cache", "downloading 1 file (7 B)"]);
    world.assert_result();
}
