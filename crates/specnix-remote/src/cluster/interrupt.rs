//! Holds Ctrl-C back until what was sent to a cluster is cancelled, or it would run for nobody.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

const LONGEST_DELAY: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

static HAS_COME: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// An operation that must be cancelled. After a signal, its thread goes no further than its end.
pub(super) struct Running;

impl Running {
    pub(super) fn start() -> Self {
        static LISTENING: Once = Once::new();
        LISTENING.call_once(|| match Signals::new([SIGINT, SIGTERM]) {
            Ok(signals) => drop(thread::spawn(|| end_at_signal(signals))),
            Err(error) => tracing::debug!(%error, "cannot listen for signals"),
        });
        wait_for_the_end();
        RUNNING.fetch_add(1, Ordering::SeqCst);
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::SeqCst);
        wait_for_the_end();
    }
}

pub(super) fn has_come() -> bool {
    HAS_COME.load(Ordering::SeqCst)
}

fn wait_for_the_end() {
    while has_come() {
        thread::park();
    }
}

fn end_at_signal(mut signals: Signals) {
    let signal = signals.forever().next().unwrap_or(SIGINT);
    HAS_COME.store(true, Ordering::SeqCst);
    let came = Instant::now();
    while RUNNING.load(Ordering::SeqCst) > 0 && came.elapsed() < LONGEST_DELAY {
        thread::sleep(POLL_INTERVAL);
    }
    signal_hook::low_level::emulate_default_handler(signal).ok();
}
