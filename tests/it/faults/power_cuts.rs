//! Power cuts on a real file system. The image of a mounted ext4 holds just what has reached the
//! disk, so a copy of it is what a machine would start from.

use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use super::{World, hear, spawn};
use crate::support::{Ran, note, setting};

/// Each command with its number of cuts, of which the last comes just after its end.
const COMMANDS: [(&[&str], u32); 4] = [
    (&["lock"], 10),
    (&["build", "it", "-j2"], 22),
    (
        &["cache", "push", "shared", "it", "--key", "team.secret"],
        10,
    ),
    (&["store", "gc"], 8),
];
/// With no timer of its own, the journal is written only when the test or specnix asks.
const MOUNT: &str = "mount -o loop,commit=600,noinit_itable";

/// The project, its store and its cache on one ext4, in a namespace that a waiting process keeps.
struct Machine<'a> {
    world: &'a World,
    keeper: Child,
}

impl<'a> Machine<'a> {
    fn start(world: &'a World) -> Self {
        let script = format!(
            "{MOUNT} image disk; cp it.spec specnix.toml team.* disk; sync -f disk; cd disk
             echo ready >&2; cat"
        );
        let mut keeper = spawn(private_shell(world, &script).stdin(Stdio::piped()));
        hear(&mut keeper, "ready");
        Self { world, keeper }
    }

    fn enter(&self) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--mount", "--wd", "--target", &self.keeper.id().to_string()]);
        nsenter
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        spawn(self.world.project.through(&mut self.enter(), arguments))
    }

    #[track_caller]
    fn shell(&self, script: &str) {
        Ran::of(self.enter().args(["sh", "-ec", script])).succeeded();
    }

    /// Copies the disk, starts from the copy, and returns the first build's report.
    ///
    /// A journal that is written early is the worst case: names are on disk, and their data is not.
    #[track_caller]
    fn cut_power(&self, writes_journal: bool) -> serde_json::Value {
        if writes_journal {
            self.shell("echo >>other-program; sync other-program");
        }
        let script = format!(
            "until cp --sparse=always image copy && cmp -s image copy; do :; done
             {MOUNT} copy disk; cd disk
             \"$1\" build it -j2 --json; cmp result/share/it/file ../expected; \"$1\" store verify
             if [ -d shared ]; then
               test -z \"$(find shared -type f -empty ! -name '.*')\"
               \"$1\" build it -j2 --store second -o other --cache shared --trust team.public >&2
               cmp other/share/it/file ../expected
             fi"
        );
        let mut restarted = private_shell(self.world, &script);
        Ran::of(self.world.project.through(&mut restarted, &[])).json()
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}

/// Ends a command that a failed test would leave stopped.
struct Victim(Child);

impl Drop for Victim {
    fn drop(&mut self) {
        self.0.kill().unwrap();
    }
}

fn private_shell(world: &World, script: &str) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-ec", script, "sh"]);
    unshare.current_dir(world.project.dir());
    unshare
}

/// `SPECNIX_TEST_SEED` sets the moments.
#[test]
fn after_a_power_cut_at_any_moment_the_next_build_gives_the_right_bytes() {
    let world = World::new();
    let format = format!(
        "mkdir disk; truncate -s 96M image; PATH=$PATH:/usr/sbin; mkfs.ext4 -q -b 4096 image
         {MOUNT} image disk"
    );
    let probe = Ran::of(&mut private_shell(&world, &format));
    if probe.code != Some(0) {
        let why = probe.stderr;
        return note(&format!(
            "power cuts are skipped: cannot mount an ext4 image: {why}"
        ));
    }
    world.project.run(&["cache", "keygen", "team"]).succeeded();
    world.project.write("expected", World::data().repeat(2));
    let machine = Machine::start(&world);
    let durations = COMMANDS.map(|(arguments, _)| {
        let start = Instant::now();
        Ran::from(machine.spawn(arguments).wait_with_output().unwrap()).succeeded();
        start.elapsed()
    });
    machine.shell("rm -r specnix.lock derivations result shared st*; sync -f .");

    let mut random = fastrand::Rng::with_seed(setting("SPECNIX_TEST_SEED", 1));
    for ((arguments, cuts), duration) in COMMANDS.into_iter().zip(durations) {
        let mut victim = Victim(machine.spawn(arguments));
        let (pid, mut within) = (Pid::from_child(&victim.0), 0);
        for _ in 1..cuts {
            std::thread::sleep(duration.mul_f64(random.f64() * 1.8) / cuts);
            if victim.0.try_wait().unwrap().is_some() {
                machine.cut_power(random.bool());
                continue;
            }
            within += 1;
            kill_process(pid, Signal::STOP).unwrap();
            machine.cut_power(random.u8(..4) > 0);
            kill_process(pid, Signal::CONT).unwrap();
        }
        assert!(victim.0.wait().unwrap().success(), "{arguments:?}");
        note(&format!(
            "{arguments:?}: {within} of {cuts} cuts came while it ran"
        ));
        // What a command has reported as done must outlast the cut.
        let built = machine.cut_power(false)["steps"]["built"].take();
        assert_eq!(built == 0, arguments != ["lock"], "{arguments:?}");
    }
}
