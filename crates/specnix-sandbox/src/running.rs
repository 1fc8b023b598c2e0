//! Starts a sandbox and waits for it.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::action::Action;
use super::report::{Message, Report};
use super::{Error, Finished, Processes, Request, Root, child, setup};

/// The standard streams of a sandboxed process: the only descriptors that it inherits.
#[derive(Debug)]
pub struct Streams {
    /// Standard input.
    pub stdin: Stdio,
    /// Standard output.
    pub stdout: Stdio,
    /// Standard error.
    pub stderr: Stdio,
}

/// A started sandbox. All its processes die when this is dropped, or when this process dies.
#[derive(Debug)]
pub struct Running {
    /// The pipe to standard input, if one was asked for.
    pub stdin: Option<ChildStdin>,
    /// The pipe from standard output, if one was asked for.
    pub stdout: Option<ChildStdout>,
    /// The pipe from standard error, if one was asked for.
    pub stderr: Option<ChildStderr>,
    child: Child,
    /// The sandbox reports here, and ends when this end closes. Unlike a parent-death signal,
    /// that follows the whole process and not the thread that forked.
    lifeline: Arc<UnixStream>,
    actions: Arc<[Action]>,
}

/// Ends a sandbox from any thread.
#[derive(Debug, Clone)]
pub struct Stopper(Arc<UnixStream>);

/// A finished sandbox and what it printed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Captured {
    /// How it ended.
    pub finished: Finished,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

impl Streams {
    /// No input, and both outputs into one pipe, whose other end is returned.
    pub fn with_one_pipe() -> io::Result<(Self, io::PipeReader)> {
        let (reader, writer) = io::pipe()?;
        let streams = Self {
            stdin: Stdio::null(),
            stdout: writer.try_clone()?.into(),
            stderr: writer.into(),
        };
        Ok((streams, reader))
    }
}

impl Request {
    /// Starts the process. A failure to set the sandbox up is reported by [`Running::wait`].
    pub fn spawn(&self, streams: Streams) -> Result<Running, Error> {
        Running::start(
            setup::actions(self, None)?.into(),
            self.limits.time,
            streams,
        )
    }

    /// Runs the process with no input, and collects at most `limit` bytes of each output stream.
    ///
    /// A process that prints more is stopped, with [`Error::TooMuchOutput`].
    pub fn capture(&self, limit: u64) -> Result<Captured, Error> {
        let mut running = self.spawn(Streams {
            stdin: Stdio::null(),
            stdout: Stdio::piped(),
            stderr: Stdio::piped(),
        })?;
        let stopper = running.stopper();
        let stdout = running.stdout.take().expect("a pipe was asked for");
        let stderr = running.stderr.take().expect("a pipe was asked for");
        let (stdout, stderr) = thread::scope(|scope| {
            let stderr = scope.spawn(|| read_at_most(stderr, limit, &stopper));
            let stdout = read_at_most(stdout, limit, &stopper);
            (stdout, stderr.join().expect("reading does not panic"))
        });
        Ok(Captured {
            finished: running.wait()?,
            stdout: stdout?,
            stderr: stderr?,
        })
    }
}

/// Checks that this machine allows sandboxes, with layers on the file system of an empty folder.
pub fn probe(empty_folder: &Path) -> Result<(), Error> {
    let root = Root::Layers(vec![empty_folder.to_owned()]);
    match Request::new(root, "/no-program").capture(0) {
        // Running the program is the last action, so all the others have worked.
        Err(Error::NotStarted { .. }) => Ok(()),
        result => result.map(drop),
    }
}

fn read_at_most(pipe: impl Read, limit: u64, stopper: &Stopper) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let mut pipe = pipe.take(limit.saturating_add(1));
    pipe.read_to_end(&mut bytes).map_err(Error::Process)?;
    if pipe.limit() == 0 {
        stopper.stop();
        return Err(Error::TooMuchOutput { limit });
    }
    Ok(bytes)
}

impl Running {
    pub(super) fn start(
        actions: Arc<[Action]>,
        time: Option<Duration>,
        streams: Streams,
    ) -> Result<Self, Error> {
        let (lifeline, far_end) = UnixStream::pair().map_err(Error::Process)?;
        let mut child = child::command(Arc::clone(&actions), time, far_end.into())
            .stdin(streams.stdin)
            .stdout(streams.stdout)
            .stderr(streams.stderr)
            .spawn()
            .map_err(Error::Process)?;
        Ok(Self {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child,
            lifeline: Arc::new(lifeline),
            actions,
        })
    }

    /// A handle that ends this sandbox.
    pub fn stopper(&self) -> Stopper {
        Stopper(Arc::clone(&self.lifeline))
    }

    /// A handle that tells what runs in this sandbox.
    pub fn processes(&self) -> Processes {
        Processes(self.child.id())
    }

    /// Waits until the program has ended and every process that it left has been killed.
    pub fn wait(mut self) -> Result<Finished, Error> {
        self.stdin = None;
        let mut message = Message::default();
        match (&*self.lifeline).read_exact(message.as_flattened_mut()) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(Error::Vanished),
            Err(error) => Err(Error::Process(error)),
            Ok(()) => match Report::decode(message).ok_or(Error::Vanished)? {
                Report::Finished(finished) => Ok(finished),
                Report::Failed { action, errno } => Err(Error::of(&self.actions[action], errno)),
            },
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stopper().stop();
        // Waiting fails only if there is nothing left to wait for.
        self.child.wait().ok();
    }
}

impl Stopper {
    /// Kills every process of the sandbox, if any is left.
    pub fn stop(&self) {
        // This fails only if the other end is already gone.
        self.0.shutdown(Shutdown::Write).ok();
    }
}
