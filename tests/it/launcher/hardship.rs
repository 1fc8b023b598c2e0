//! Crowds, kills, edits and broken machines cost only time.

use std::process::Stdio;

use super::{CUDA, Machine, assert_counts, assert_reason};
use crate::support::{Ran, free_port, wait_until, without_root};

const GCC: &str = "g++ -I../include -c ../src/a.cpp -o a.o";

/// The processes whose working folder is the machine's.
fn processes(machine: &Machine) -> usize {
    let all = fs_err::read_dir("/proc").unwrap().flatten();
    let folders = all.filter_map(|it| fs_err::read_link(it.path().join("cwd")).ok());
    folders.filter(|it| it.starts_with(machine.0.dir())).count()
}

#[test]
fn sixty_four_launchers_share_the_slots_and_give_the_plain_objects() {
    let machine = Machine::new();
    // Under `-v` a compile runs whole. There the script counts how many run beside it.
    let counting = "#!/bin/sh\ncase $* in *-v*) ;; *) exec /usr/bin/gcc \"$@\" ;; esac\n\
        touch running/$$; ls running | wc -l >>counts; /usr/bin/gcc \"$@\" 2>/dev/null; rm running/$$\n";
    machine.0.write("bin/gcc", counting);
    let script = "chmod +x bin/gcc; mkdir running
        for n in $(seq 64); do
            echo \"int f() { return $((n % 16)); }\" >$n.c
            specnix cc ~/bin/gcc -c $n.c $([ $n -le 48 ] || echo -v) &
        done; wait";
    assert_counts(
        &machine.cached_with("", "-j2", script),
        "compiles",
        [48, 0, 16],
    );
    machine.run(
        "",
        "for n in $(seq 64); do gcc -c $n.c -o plain.o; cmp $n.o plain.o; done",
    );
    let counts = machine.0.read("counts");
    assert!(
        counts.lines().all(|it| ["1", "2"].contains(&it)),
        "{counts}"
    );
    assert_eq!(processes(&machine), 0);
}

#[test]
fn a_kill_at_any_of_a_hundred_moments_leaves_no_process_and_no_wrong_object() {
    let (machine, mut random) = (Machine::new(), fastrand::Rng::with_seed(16));
    machine.check_out("one");
    let nvcc = "nvcc -arch=sm_80 -I../include -c ../src/k.cu -o a.o";
    let mut killed = 0;
    for (compile, rounds) in [(GCC, 94), (nvcc, 6)] {
        let began = std::time::Instant::now();
        machine.run("one/build", &format!("specnix cc {compile}"));
        let span = began.elapsed();
        for round in 0..rounds {
            machine.0.write(
                "one/include/factor.h",
                format!("#define FACTOR {}\n", round + 3),
            );
            let mut launcher = machine.shell("one/build", &format!("exec specnix cc {compile}"));
            let mut launcher = launcher.stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(span.mul_f64(random.f64()));
            launcher.kill().unwrap();
            killed += usize::from(!launcher.wait().unwrap().success());
            wait_until(|| processes(&machine) == 0);
            let fresh = match compile {
                GCC => GCC.to_owned(),
                _ => format!("SPECNIX_STORE=~/fresh{round} specnix cc {nvcc}"),
            };
            machine.run(
                "one/build",
                &format!("specnix cc {compile}; mv a.o resumed.o; {fresh}; cmp a.o resumed.o"),
            );
        }
    }
    assert!(killed > 10, "{killed}");
}

#[test]
fn a_header_that_is_edited_during_a_compile_leaves_no_entry_even_if_it_is_put_back() {
    let machine = Machine::new();
    machine.check_out("one");
    // The script has looked at the header by the time it waits, and waits again when it is done.
    let pausing = "#!/bin/sh\ntest -e ../include/factor.h\nwait_for() { while kill -0 $1 2>/dev/null; do :; done; }\n\
        read -r first second <../pids\nkill $first 2>/dev/null; wait_for $first\n/usr/bin/g++ \"$@\"\n\
        kill $second 2>/dev/null; wait_for $second\n";
    machine.0.write("bin/g++", pausing);
    let compile = "specnix cc ~/bin/g++ -I../include -c ../src/a.cpp -o a.o";
    let script = format!(
        "chmod +x ~/bin/g++
        edit() {{ trap \"echo '#define FACTOR $1' >../include/factor.h; exit\" TERM; touch ~/$1; while sleep 0.05; do :; done; }}
        edit 3 & first=$!; edit 2 & echo $first $! >../pids
        until [ -e ~/2 -a -e ~/3 ]; do sleep 0.05; done
        {compile}; wait"
    );
    assert_reason(
        &machine.cached("one/build", &script),
        "factor.h changed while it was being compiled",
    );
    assert_counts(&machine.cached("one/build", compile), "compiles", [1, 0, 0]);
    machine.run(
        "one/build",
        &format!("mv a.o cached.o; {GCC}; cmp a.o cached.o"),
    );
}

#[test]
fn a_toolkit_that_is_upgraded_in_place_is_a_miss() {
    let machine = Machine::new();
    machine.check_out("one");
    let toolkit = CUDA.parent().unwrap().display();
    machine.run(
        "",
        &format!(
            "cp -rs {toolkit} cuda; cp --remove-destination {toolkit}/bin/{{nvcc,ptxas}} cuda/bin"
        ),
    );
    let compile = "specnix cc ~/cuda/bin/nvcc -arch=sm_80 -I../include -c ../src/k.cu";
    assert_counts(
        &machine.cached("one/build", &format!("{compile}; {compile}; {compile}")),
        "compiles",
        [1, 2, 0],
    );
    // One byte of the header's padding changes, and neither the size nor the time.
    let upgrade = "touch -r cuda/bin/ptxas time; printf x | dd of=cuda/bin/ptxas bs=1 seek=15 conv=notrunc; touch -r time cuda/bin/ptxas";
    machine.run("", upgrade);
    let report = machine.cached("one/build", compile);
    assert_counts(&report, "device_compiles", [1, 0, 0]);
    assert_reason(&report, "cuda/bin/ptxas changed");
}

#[test]
fn a_damaged_entry_an_unusable_store_and_a_cache_that_is_down_cost_only_time() {
    let machine = Machine::new();
    machine.check_out("one");
    machine.run(
        "one/build",
        &format!("{GCC}; mv a.o plain.o; specnix cc {GCC}"),
    );
    let twice = format!("for _ in 1 2; do rm -f a.o; specnix cc {GCC}; cmp a.o plain.o; done");
    let closed = format!("127.0.0.1:{}", free_port());
    let full = "mkdir ~/small; exec unshare -Urm bash -ec 'mount -t tmpfs -o size=16k none ~/small; SPECNIX_STORE=~/small bash -ec \"$0\"' \"$TWICE\"";
    for (script, said) in [
        (
            format!("find ~/store/cache -type f -exec truncate -s 20 {{}} +; {twice}"),
            "",
        ),
        (
            format!("export SPECNIX_STORE=/dev/null/store; {twice}"),
            "compiling without the cache",
        ),
        (full.to_owned(), "compiling without the cache"),
        (
            format!("specnix cached --store ~/new --cache http://{closed} -- bash -ec \"$TWICE\""),
            "going on without the cache",
        ),
    ] {
        let ran = Ran::of(machine.shell("one/build", &script).env("TWICE", &twice)).succeeded();
        assert!(
            said.is_empty() || ran.stderr.matches(said).count() == 1,
            "{script}: {}",
            ran.stderr
        );
    }
}

#[test]
fn where_compiles_cannot_be_watched_they_run_plainly_and_it_is_said_once() {
    let machine = Machine::new();
    machine.check_out("one");
    let script = format!(
        "strace -fqq -o /dev/null -e trace=seccomp -e inject=seccomp:error=EBUSY specnix cached -- sh -ec '{GCC}; {GCC}'"
    );
    let said = machine
        .run("one/build", &script)
        .said(&["2 ran whole"])
        .stderr;
    assert_eq!(said.matches("cannot be watched").count(), 1, "{said}");
}

#[test]
fn a_plain_user_needs_no_namespace() {
    let machine = Machine::new();
    machine.check_out("one");
    machine.run(
        "",
        &format!("cp {} .; chmod -R a+rwX .", env!("CARGO_BIN_EXE_specnix")),
    );
    let refusing = "strace -fqq -o /dev/null -e trace=unshare -e inject=unshare:error=EPERM";
    let script = format!("{refusing} ~/specnix cached -- sh -ec '{GCC}; {GCC}'");
    let mut command = machine.shell("one/build", &script);
    without_root(&mut command);
    Ran::of(&mut command)
        .succeeded()
        .said(&["reused 1 of 2 compiles"]);
}

/// As under `docker exec`, where the leader of the session is outside.
#[test]
fn it_works_in_a_container_that_was_entered_from_outside() {
    let machine = Machine::new();
    machine.check_out("one");
    let script = format!("unshare -Urpf --mount-proc specnix cc {GCC}");
    assert_eq!(machine.run("one/build", &script).stderr, "");
    assert_counts(&machine.cached("one/build", GCC), "compiles", [0, 1, 0]);
}
