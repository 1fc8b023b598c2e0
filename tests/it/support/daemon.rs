//! Somebody else's server, on loopback, for the time of one test.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::wait_until;

pub(crate) struct Daemon {
    process: Child,
    pub(crate) port: u16,
}

impl Daemon {
    /// Runs the command that `for_port` gives, and waits until it listens.
    pub(crate) fn start(for_port: impl Fn(u16) -> Command) -> Self {
        // Another test may take the port first, and the server then ends.
        for _ in 0..3 {
            let free = TcpListener::bind("127.0.0.1:0").unwrap();
            let port = free.local_addr().unwrap().port();
            drop(free);
            let mut command = for_port(port);
            let spawned = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
            let mut daemon = Self {
                process: spawned.unwrap_or_else(|error| panic!("{command:?}: {error}")),
                port,
            };
            let mut has_ended = || daemon.process.try_wait().unwrap().is_some();
            wait_until(|| has_ended() || TcpStream::connect(("127.0.0.1", port)).is_ok());
            if !has_ended() {
                return daemon;
            }
        }
        panic!("{:?} does not stay up", for_port(0));
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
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
