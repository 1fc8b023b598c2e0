//! A whole lock and build against a mirror that fails at random. `fetch` tests each way alone.

use super::{MIRROR, World};
use crate::server::Reply;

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
