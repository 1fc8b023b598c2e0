//! Runs tasks side by side, each after those that it needs. It knows nothing of what they do.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::thread;

/// How many tasks may go on without a slot. Each holds a thread and a few descriptors.
const MOST_WITHOUT_SLOT: usize = 64;

/// What a task mostly waits for. Each lane has its own number of slots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Network,
    Processor,
    Builders,
}

/// A piece of work, known by its place in a list.
#[derive(Debug, Clone)]
pub(super) struct Task {
    pub(super) needs: Vec<usize>,
    pub(super) lane: Lane,
    /// Of the tasks that are ready, the heaviest starts first, so that it does not end last.
    pub(super) weight: u64,
}

/// How many tasks each lane runs at once.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slots {
    pub(super) network: NonZeroUsize,
    pub(super) processor: NonZeroUsize,
    pub(super) builders: NonZeroUsize,
}

/// Runs every task. After a failure it starts no more, calls `cancel`, waits for those that are
/// running, and returns that first failure.
///
/// `work` gets a task's number, and a function with which it may give up its slot before it ends.
pub(super) fn run<E: Send>(
    tasks: &[Task],
    slots: Slots,
    work: impl Fn(usize, &dyn Fn()) -> Result<(), E> + Sync,
    cancel: impl Fn(),
) -> Result<(), E> {
    let mut queue = Queue::new(tasks, slots);
    let (report, reports) = mpsc::channel();
    thread::scope(|scope| {
        let mut left = tasks.len();
        while left > 0 {
            while let Some(task) = queue.start() {
                let (report, work) = (report.clone(), &work);
                scope.spawn(move || {
                    let send = |result| {
                        let sent = report.send((task, result));
                        sent.expect("the receiver outlives the scope");
                    };
                    let work = AssertUnwindSafe(|| work(task, &|| send(None)));
                    send(Some(panic::catch_unwind(work)));
                });
            }
            match reports.recv().expect("a sender is kept") {
                (task, None) => queue.free_slot(task),
                (task, Some(Ok(Ok(())))) => {
                    queue.finish(task);
                    left -= 1;
                }
                (_, Some(failed)) => {
                    cancel();
                    return failed.unwrap_or_else(|panic| panic::resume_unwind(panic));
                }
            }
        }
        Ok(())
    })
}

struct Queue<'a> {
    tasks: &'a [Task],
    unmet: Vec<usize>,
    dependants: Vec<Vec<usize>>,
    lanes: [LaneState; 3],
    without_slot: BTreeSet<usize>,
}

struct LaneState {
    free: usize,
    ready: BinaryHeap<(u64, Reverse<usize>)>,
}

impl<'a> Queue<'a> {
    fn new(tasks: &'a [Task], slots: Slots) -> Self {
        let mut queue = Self {
            tasks,
            unmet: tasks.iter().map(|task| task.needs.len()).collect(),
            dependants: vec![Vec::new(); tasks.len()],
            lanes: [slots.network, slots.processor, slots.builders].map(|slots| LaneState {
                free: slots.get(),
                ready: BinaryHeap::new(),
            }),
            without_slot: BTreeSet::new(),
        };
        for (index, task) in tasks.iter().enumerate() {
            for &need in &task.needs {
                queue.dependants[need].push(index);
            }
            queue.offer(index);
        }
        queue
    }

    fn offer(&mut self, index: usize) {
        if self.unmet[index] == 0 {
            let task = &self.tasks[index];
            self.lanes[task.lane as usize]
                .ready
                .push((task.weight, Reverse(index)));
        }
    }

    fn start(&mut self) -> Option<usize> {
        let mut open = self.lanes.iter_mut().filter(|lane| lane.free > 0);
        open.find_map(|lane| {
            let (_, Reverse(index)) = lane.ready.pop()?;
            lane.free -= 1;
            Some(index)
        })
    }

    fn free_slot(&mut self, index: usize) {
        if self.without_slot.len() < MOST_WITHOUT_SLOT && self.without_slot.insert(index) {
            self.lanes[self.tasks[index].lane as usize].free += 1;
        }
    }

    fn finish(&mut self, index: usize) {
        if !self.without_slot.remove(&index) {
            self.lanes[self.tasks[index].lane as usize].free += 1;
        }
        for dependant in std::mem::take(&mut self.dependants[index]) {
            self.unmet[dependant] -= 1;
            self.offer(dependant);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, Mutex};

    use super::*;

    fn slots(network: usize, processor: usize) -> Slots {
        Slots {
            network: network.try_into().unwrap(),
            processor: processor.try_into().unwrap(),
            builders: NonZeroUsize::MIN,
        }
    }

    fn task(lane: Lane, weight: u64, needs: &[usize]) -> Task {
        let needs = needs.to_vec();
        Task {
            needs,
            lane,
            weight,
        }
    }

    #[test]
    fn random_graphs_run_each_task_once_in_order_and_within_their_slots() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let tasks: Vec<_> = (0..30)
                .map(|index| Task {
                    needs: (0..index).filter(|_| random.u8(..10) == 0).collect(),
                    lane: [Lane::Network, Lane::Processor][random.usize(..2)],
                    weight: random.u64(..5),
                })
                .collect();
            let mut queue = Queue::new(&tasks, slots(3, 2));
            let (mut running, mut done) = (Vec::new(), Vec::new());
            for _ in &tasks {
                while let Some(index) = queue.start() {
                    assert!(tasks[index].needs.iter().all(|need| done.contains(need)));
                    running.push(index);
                }
                let busy = |lane| running.iter().filter(|&&at| tasks[at].lane == lane).count();
                assert!(busy(Lane::Network) <= 3 && busy(Lane::Processor) <= 2);
                let index = running.swap_remove(random.usize(..running.len()));
                queue.finish(index);
                done.push(index);
            }
            done.sort_unstable();
            assert!(done.into_iter().eq(0..30), "seed {seed}");
        }
    }

    #[test]
    fn the_heaviest_ready_task_starts_first() {
        let tasks = [1, 9, 5].map(|weight| task(Lane::Network, weight, &[]));
        let order = Mutex::new(Vec::new());
        let note = |index, _: &dyn Fn()| {
            order
                .lock()
                .map(|mut order| order.push(index))
                .map_err(drop)
        };
        run(&tasks, slots(1, 1), note, || ()).unwrap();
        assert_eq!(order.into_inner().unwrap(), [1, 2, 0]);
    }

    #[test]
    fn a_task_that_frees_its_slot_lets_others_start_but_not_those_that_need_it() {
        let tasks = [(9, &[][..]), (5, &[0]), (1, &[])];
        let tasks = tasks.map(|(weight, needs)| task(Lane::Processor, weight, needs));
        let mut queue = Queue::new(&tasks, slots(1, 1));
        assert_eq!([queue.start(), queue.start()], [Some(0), None]);
        queue.free_slot(0);
        assert_eq!(queue.start(), Some(2));
        queue.finish(0);
        assert_eq!(queue.start(), None);
        queue.finish(2);
        assert_eq!(queue.start(), Some(1));
    }

    #[test]
    fn a_failure_cancels_what_is_running_and_starts_nothing_more() {
        let tasks = [&[][..], &[], &[0], &[]].map(|needs| task(Lane::Processor, 0, needs));
        let cancelled = Barrier::new(2);
        let started = Mutex::new(Vec::new());
        let work = |index, _: &dyn Fn()| {
            started.lock().unwrap().push(index);
            if index == 0 {
                cancelled.wait();
            }
            Err(index)
        };
        let result = run(&tasks, slots(1, 2), work, || {
            cancelled.wait();
        });
        assert_eq!(result, Err(1));
        assert_eq!(started.into_inner().unwrap().len(), 2);
    }

    #[test]
    #[should_panic(expected = "a bug in a step")]
    fn a_panic_is_passed_on_and_does_not_hang() {
        let tasks = [task(Lane::Processor, 0, &[])];
        run::<()>(&tasks, slots(1, 1), |_, _| panic!("a bug in a step"), || ()).ok();
    }
}
