//! Many clients at once, on a server that is killed under them.

use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use super::paths::{Sample, pull};
use super::{Client, Served};

const CLIENTS: u64 = 64;
const KILLS: u64 = 3;
const MOST_MEMORY: u64 = 256_000_000;

/// Each client pushes its paths, and after each pulls one that was acknowledged to any client.
///
/// `large` is pushed and pulled meanwhile by one more. Returns the servers' peak memory.
fn crowd(paths_each: u64, large: &Sample) -> u64 {
    let folder = tempfile::tempdir().unwrap();
    let start = || Served::start(&mut Served::command(folder.path()));
    let server = RwLock::new(Some(start()));
    let (acknowledged, broken) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
    let insist = |work: &dyn Fn(Client) -> io::Result<()>| loop {
        let client = server.read().unwrap().as_ref().unwrap().client();
        if work(client).is_ok() {
            break;
        }
        assert!(
            broken.fetch_add(1, SeqCst) < 10_000,
            "the server stays down"
        );
    };
    let mut peak = 0;
    let (progress, pushes) = mpsc::channel();

    thread::scope(|scope| {
        scope.spawn(|| {
            insist(&|client| large.push(client));
            acknowledged.lock().unwrap().push(large.info.clone());
        });
        for number in 0..CLIENTS {
            let (progress, acknowledged, insist) = (progress.clone(), &acknowledged, &insist);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(number);
                for _ in 0..paths_each {
                    let sample = Sample::new(random.u64(..), 8 * random.usize(1..100_000), 1);
                    insist(&|client| sample.push(client));
                    let mut all = acknowledged.lock().unwrap();
                    all.push(sample.info);
                    let small = all.iter().filter(|info| **info != large.info);
                    let other = random.choice(small.collect::<Vec<_>>()).unwrap().clone();
                    drop(all);
                    progress.send(()).ok();
                    insist(&|client| pull(&other, client));
                }
            });
        }
        for _ in 0..KILLS {
            for _ in 0..CLIENTS * paths_each / (KILLS + 2) {
                pushes.recv_timeout(Duration::from_mins(5)).unwrap();
            }
            let mut server = server.write().unwrap();
            let old = server.take().unwrap();
            // So that each kill finds an upload half done.
            let mut unfinished = old.client().begin_put("specnix/1/files/half", 10).unwrap();
            unfinished.write_all(b"half").unwrap();
            peak = old.peak_memory().max(peak);
            drop(old);
            *server = Some(start());
        }
    });

    let server = server.into_inner().unwrap().unwrap();
    let acknowledged = acknowledged.into_inner().unwrap();
    assert_eq!(acknowledged.len() as u64, CLIENTS * paths_each + 1);
    assert!(broken.into_inner() > 0, "no kill met a request");
    for info in &acknowledged {
        pull(info, server.client()).unwrap();
    }
    server.client().get("specnix/1/files/half").is(404, "");
    assert_eq!(
        fs_err::read_dir(folder.path().join(".incoming"))
            .unwrap()
            .count(),
        0
    );
    server.peak_memory().max(peak)
}

#[test]
fn nothing_acknowledged_is_lost_or_damaged_when_the_server_is_killed() {
    let peak = crowd(4, &Sample::new(0, 8 << 20, 4));
    assert!(peak < MOST_MEMORY, "{peak}");
}

#[test]
#[ignore = "writes 5 GB, and takes a minute of CPU"]
#[expect(clippy::print_stdout, reason = "the figure is for the docs")]
fn memory_stays_low_with_a_path_of_four_gigabytes() {
    let peak = crowd(20, &Sample::new(0, 16 << 20, 257));
    println!("the server's peak memory: {} MB", peak / 1_000_000);
    assert!(peak < MOST_MEMORY);
}
