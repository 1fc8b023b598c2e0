//! Notices a script that has stopped printing, and says what it is running.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use specnix_base::lock;
use specnix_compile::protocol::CLIENT_COMMAND;
use specnix_sandbox::Processes;

/// The first report comes after this long, and each further one after twice the silence.
const PATIENCE: Duration = Duration::from_mins(1);
const MOST_NAMED: usize = 3;
const WIDEST_COMMAND: usize = 60;

/// When a script last gave a sign of life.
pub(super) struct Silence(Mutex<Instant>);

impl Silence {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub(super) fn end(&self) {
        *lock(&self.0) = Instant::now();
    }

    /// Tells `report` of each long silence while `work` runs. With a time limit, one comes before that.
    pub(super) fn watch<T>(
        &self,
        processes: Processes,
        limit: Option<Duration>,
        report: impl Fn(Duration, &str) + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        let patience = limit.map_or(PATIENCE, |limit| PATIENCE.min(limit / 2));
        let (working, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut due = patience;
                while ended.recv_timeout(patience / 8) == Err(RecvTimeoutError::Timeout) {
                    let lasted = lock(&self.0).elapsed();
                    if lasted < patience {
                        due = patience;
                    } else if lasted >= due {
                        report(lasted, &summary(processes.innermost()));
                        due *= 2;
                    }
                }
            });
            let _working = working;
            work()
        })
    }
}

fn summary(commands: Vec<Vec<String>>) -> String {
    let mut named: Vec<_> = commands.into_iter().map(|it| shorten(&it)).collect();
    named.sort();
    let more = named.len().saturating_sub(MOST_NAMED);
    named.truncate(MOST_NAMED);
    named.extend((more > 0).then(|| format!("and {more} more")));
    named.join(", ")
}

/// A compiler's caller stands for the compiler, whose source says more than its options.
fn shorten(words: &[String]) -> String {
    let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let client = words.iter().position(|it| it == CLIENT_COMMAND);
    let (program, args) = match client.and_then(|at| words[at..].get(2..)?.split_first()) {
        Some((compiler, args)) => {
            let is_source = |it: &&String| {
                let ending = it.rsplit_once('.').map(|it| it.1);
                matches!(ending, Some("c" | "cc" | "cpp" | "cxx" | "cu" | "hip"))
            };
            let source = args.iter().rfind(is_source).map(|it| name(it));
            (compiler, Vec::from_iter(source))
        }
        None => (&words[0], words[1..].to_vec()),
    };
    let line = [vec![name(program)], args].concat().join(" ");
    format!("`{line:.WIDEST_COMMAND$}`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compile_is_named_by_its_source_and_a_crowd_is_counted() {
        let compile =
            "/run/ld.so /run/specnix __compile nvcc /usr/bin/nvcc -c ../src/k.cu -o k.cu.o";
        let lines = [compile, "/usr/bin/sleep 9", "x", "y", "z"];
        let commands = lines.map(|line| line.split(' ').map(Into::into).collect());
        let expected = "`nvcc k.cu`, `sleep 9`, `x`, and 2 more";
        assert_eq!(summary(commands.into()), expected);
    }
}
