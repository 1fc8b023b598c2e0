//! Somebody else's server, on loopback, for the time of one test.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{free_port, wait_until};

/// A server's script may first have to download it.
const LONGEST_START: Duration = Duration::from_mins(20);

pub(crate) struct Daemon {
    process: Child,
    pub(crate) port: u16,
}

impl Daemon {
    /// Runs the command that `for_port` gives, and waits until it listens.
    pub(crate) fn start(for_port: impl Fn(u16) -> Command) -> Self {
        // Another test may take the port first, and the server then ends.
        let attempt = || {
            let port = free_port();
            Self::start_at(port, for_port(port))
        };
        let started = attempt().or_else(|_| attempt()).or_else(|_| attempt());
        started.unwrap_or_else(|said| panic!("{said}"))
    }

    /// The same for one port. The error holds what the server printed.
    pub(crate) fn start_at(port: u16, mut command: Command) -> Result<Self, String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        command.stdout(Stdio::null()).stderr(log.reopen().unwrap());
        let spawned = command.spawn();
        let process = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (mut daemon, start) = (Self { process, port }, Instant::now());
        loop {
            let listens = daemon.listens();
            if daemon.process.try_wait().unwrap().is_some() || start.elapsed() > LONGEST_START {
                daemon.process.kill().unwrap();
                let said = fs_err::read_to_string(log.path()).unwrap();
                return Err(format!("{command:?} does not come up:\n{said}"));
            } else if listens {
                return Ok(daemon);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Kills it, and waits until its port is free.
    pub(crate) fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        wait_until(|| !self.listens());
    }

    fn listens(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }
}

impl Drop for Daemon {
    /// It is asked, so that it takes its children along.
    fn drop(&mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&self.process), Signal::TERM).ok();
            self.process.wait().ok();
        }
    }
}
