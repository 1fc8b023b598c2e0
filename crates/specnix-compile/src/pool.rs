//! The job slots and the memory that the compiles of all sandboxes share.

use std::path::Path;
use std::sync::Mutex;

use super::{Rank, WaitQueue, lock};

/// For control groups of version 2 and 1: the controller's name, its mount, and the limit's file.
const CGROUPS: [(&str, &str, &str); 2] = [
    ("", "/sys/fs/cgroup", "memory.max"),
    ("memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
];

/// Admits jobs while slots and memory last.
#[derive(Debug)]
pub struct Pool {
    slots: usize,
    memory: u64,
    state: Mutex<State>,
    queue: WaitQueue,
}

#[derive(Debug, Default)]
struct State {
    running: usize,
    memory: u64,
}

/// A slot and its share of the memory, given back when dropped.
#[derive(Debug)]
pub struct Slot<'a> {
    pool: &'a Pool,
    memory: u64,
}

impl Pool {
    /// A pool with the memory that is free now.
    pub(super) fn of_this_machine(slots: usize) -> Self {
        Self::new(slots, available_memory())
    }

    /// A pool with this much memory, in bytes.
    pub fn new(slots: usize, memory: u64) -> Self {
        Self {
            slots: slots.max(1),
            memory,
            state: Mutex::default(),
            queue: WaitQueue::default(),
        }
    }

    /// Waits for a slot, or until `stopped`. A job that needs more than all the memory runs alone.
    ///
    /// Small jobs do not overtake a large one, which they could keep waiting for ever.
    pub fn take(&self, rank: Rank, memory: u64, stopped: impl Fn() -> bool) -> Option<Slot<'_>> {
        let memory = memory.min(self.memory);
        let place = self.queue.join(rank);
        loop {
            let mut state = lock(&self.state);
            let fits = state.running < self.slots && memory <= self.memory - state.memory;
            if fits && place.is_first() {
                state.running += 1;
                state.memory += memory;
                return Some(Slot { pool: self, memory });
            }
            drop(state);
            WaitQueue::wait();
            if stopped() {
                return None;
            }
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.running -= 1;
        state.memory -= self.memory;
        self.pool.queue.wake_first();
    }
}

/// The memory that is free now, within the limits of this process's control groups.
pub(super) fn available_memory() -> u64 {
    memory_within(|path| fs_err::read_to_string(path).unwrap_or_default())
}

fn memory_within(read: impl Fn(&Path) -> String) -> u64 {
    let free = read(Path::new("/proc/meminfo")).lines().find_map(|line| {
        let kilobytes = line.strip_prefix("MemAvailable:")?.trim_end_matches("kB");
        Some(kilobytes.trim().parse::<u64>().ok()? * 1024)
    });
    let groups = read(Path::new("/proc/self/cgroup"));
    let limits = CGROUPS.into_iter().flat_map(|(controller, mount, file)| {
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
            (controllers.split(',').any(|it| it == controller)).then_some(group)
        });
        // A container has its own group at the top of the mount.
        let folders = Path::new(group.unwrap_or_default()).ancestors();
        folders.map(move |folder| Path::new(mount).join(folder).join(file))
    });
    let limits = limits.filter_map(|file| read(&file).trim().parse().ok());
    limits.chain(free).min().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;
    use std::thread;
    use std::time::Duration;

    use super::*;

    fn most_at_once(pool: &Pool, memory: u64) -> usize {
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        thread::scope(|scope| {
            for job in 0..16 {
                let (running, most) = (&running, &most);
                scope.spawn(move || {
                    let _slot = pool.take((job, 0), memory, || false).unwrap();
                    most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                    thread::sleep(Duration::from_millis(2));
                    running.fetch_sub(1, SeqCst);
                });
            }
        });
        most.into_inner()
    }

    #[test]
    fn slots_and_memory_both_bound_what_runs_at_once() {
        let pool = Pool::new(4, 450);
        assert!(most_at_once(&pool, 1) <= 4);
        assert!(most_at_once(&pool, 200) <= 2);
        assert_eq!(most_at_once(&pool, 9000), 1);
    }

    #[test]
    fn the_least_limit_of_either_kind_of_control_group_counts() {
        for (groups, file, expected) in [
            ("0::/a/b", "a/memory.max", 500),
            (
                "4:cpu,memory:/a/b\n0::/",
                "memory/a/b/memory.limit_in_bytes",
                500,
            ),
            ("4:memory:/docker/c", "memory/memory.limit_in_bytes", 500),
            ("0::/a/b", "c/memory.max", 2048),
        ] {
            let read = |path: &Path| match path.to_str().unwrap() {
                "/proc/meminfo" => "MemAvailable:   2 kB".into(),
                "/proc/self/cgroup" => groups.to_owned(),
                path if path == format!("/sys/fs/cgroup/{file}") => "500\n".into(),
                _ => "max".into(),
            };
            assert_eq!(memory_within(read), expected, "{file}");
        }
    }

    #[test]
    fn jobs_that_fit_run_together_and_a_stopped_waiter_leaves_the_queue() {
        let pool = Pool::new(4, 450);
        let take = |job, memory| pool.take((job, 0), memory, || true);
        let held = [take(0, 200), take(1, 200)];
        assert!(held.iter().all(Option::is_some));
        assert!(take(2, 200).is_none());
        assert!(take(3, 50).is_some());
    }
}
