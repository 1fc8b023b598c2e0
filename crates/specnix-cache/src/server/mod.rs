//! Serves a binary cache over HTTP, to specnix and to Nix.
//!
//! `contents` checks and keeps what is uploaded, and `usage` says what goes when it is full.
//! `routes` speaks HTTP. The server holds no signing key, so clients need not trust it, and it
//! speaks no TLS, which is a proxy's job.

mod connection;
mod contents;
mod download;
mod metrics;
mod refusal;
mod routes;
mod status;
mod tokens;
mod upload;
mod usage;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use contents::Contents;
use metrics::Metrics;
use miette::Diagnostic;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use specnix_base::lock;
pub use tokens::{TokenError, Tokens};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, Semaphore};
use upload::UploadFolder;

use crate::Storage;

/// How long running requests may take once the server is told to stop.
const GRACE: Duration = Duration::from_secs(30);
/// Longer than clients keep an unused connection, and as long as Nix lets a download stall.
const LONGEST_IDLE: Duration = Duration::from_mins(5);

/// How to serve.
#[derive(Debug)]
pub struct Settings {
    /// Those who may read. If there are none, anyone may who can connect.
    pub readers: Tokens,
    /// Whether that is allowed beyond loopback.
    pub open_reading: bool,
    /// Those who may write, and so also read. If there are none, nobody may.
    pub writers: Tokens,
    /// The bytes beyond which the least recently used files are removed.
    pub capacity: Option<u64>,
    /// The most bytes that one file may have.
    pub largest_upload: u64,
}

/// Something that the server's operator may want to know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// It takes requests at this address.
    Listening(SocketAddr),
    /// It has answered a request, with the reason if that is an error other than "not found".
    Answered {
        /// The method and the path.
        request: &'a str,
        /// The HTTP status.
        status: u16,
        /// What the client was told.
        reason: Option<&'a str>,
    },
    /// It has removed a file to stay within its capacity.
    Evicted(&'a str),
    /// It takes no more connections, and finishes the requests that are running.
    Stopping,
}

/// A server that could not start.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// The address cannot be had.
    #[error("cannot listen on {address}")]
    #[diagnostic(help("choose a free port with --listen, such as 127.0.0.1:8081"))]
    Listen {
        /// The address.
        address: String,
        /// Why not.
        source: io::Error,
    },
    /// Other machines could read without a token, and nobody asked for that.
    #[error("anyone who can reach {0} could read the cache, with the sources in it")]
    #[diagnostic(help(
        "give readers a token with --read-token-file FILE, or allow it with --open-reading"
    ))]
    OpenReading(SocketAddr),
    /// The folder or bucket cannot be used.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Storage(#[from] crate::Error),
    /// The system refused a thread or a signal handler.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What all requests share.
struct Server {
    settings: Settings,
    contents: Contents,
    metrics: Mutex<Metrics>,
    upload_folder: UploadFolder,
    /// These bound the memory that uploads take.
    receiving: Semaphore,
    checking_large: Semaphore,
    checking_small: Semaphore,
    events: Box<dyn Fn(Event<'_>) + Send + Sync>,
}

/// Serves a folder or a bucket until the process gets SIGTERM or SIGINT.
pub fn serve(
    storage: Storage,
    address: &str,
    mut settings: Settings,
    events: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<(), Error> {
    let cannot_listen = |source| Error::Listen {
        address: address.to_owned(),
        source,
    };
    let addresses: Vec<_> = address.to_socket_addrs().map_err(cannot_listen)?.collect();
    let is_reachable = |it: &&SocketAddr| !it.ip().to_canonical().is_loopback();
    if let Some(reachable) = addresses.iter().find(is_reachable)
        && settings.readers.is_empty()
        && !settings.open_reading
    {
        return Err(Error::OpenReading(*reachable));
    }
    let listener = TcpListener::bind(&*addresses).map_err(cannot_listen)?;
    // Each client holds a socket and a file, and the usual soft limit is only 1,024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::debug!(%error, "the limit on open files stays");
    }

    settings.largest_upload = (settings.largest_upload).min(settings.capacity.unwrap_or(u64::MAX));
    let writable = !settings.writers.is_empty();
    let server = Arc::new(Server {
        upload_folder: UploadFolder::open(storage.folder().filter(|_| writable))?,
        contents: Contents::open(storage, settings.capacity, writable)?,
        settings,
        metrics: Mutex::default(),
        receiving: Semaphore::new(upload::MOST_AT_ONCE),
        checking_large: Semaphore::new(upload::MOST_CHECKS_AT_ONCE),
        checking_small: Semaphore::new(upload::MOST_CHECKS_AT_ONCE),
        events: Box::new(events),
    });
    server.make_room()?;

    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(run(listener, &server));
    // What is still running has not been acknowledged.
    runtime.shutdown_timeout(Duration::from_secs(1));
    Ok(ended?)
}

async fn run(listener: TcpListener, server: &Arc<Server>) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    (server.events)(Event::Listening(listener.local_addr()?));

    let stop = Arc::new(Notify::new());
    let serving = axum::serve(
        connection::Listener::new(listener, LONGEST_IDLE)?,
        routes::router(server).into_make_service_with_connect_info::<connection::Activity>(),
    );
    let serving = serving.with_graceful_shutdown(Arc::clone(&stop).notified_owned());
    let grace_ended = async {
        signalled().await;
        stop.notify_one();
        (server.events)(Event::Stopping);
        tokio::time::timeout(GRACE, signalled()).await.ok();
    };
    tokio::select! {
        ended = serving => ended,
        () = grace_ended => Ok(()),
    }
}

impl Server {
    /// Removes the least recently used files, until the rest fits.
    fn make_room(&self) -> Result<(), crate::Error> {
        self.contents.make_room(&|name, size| {
            lock(&self.metrics).evicted(size);
            (self.events)(Event::Evicted(name));
        })
    }

    /// Runs work that waits for the disk or the bucket.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let server = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || work(&server)).await;
        done.expect("a request's work does not panic")
    }
}
