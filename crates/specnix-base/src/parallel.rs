//! Makes many requests side by side, so that they share their round trips.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// How many requests are under way at once.
pub const REQUESTS_AT_ONCE: usize = 16;

/// Works on up to [`REQUESTS_AT_ONCE`] items at a time. The results are in the items' order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = indexes.map_while(|index| Some((index, work(items.get(index)?))));
        done.collect::<Vec<_>>()
    };
    let mut done: Vec<_> = thread::scope(|scope| {
        let workers = (0..REQUESTS_AT_ONCE.min(items.len())).map(|_| scope.spawn(take_turns));
        let workers: Vec<_> = workers.collect();
        let ended = workers.into_iter().map(thread::ScopedJoinHandle::join);
        ended
            .flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
