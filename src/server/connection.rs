//! Connections that send files straight from the kernel's page cache, and end when they are idle.
//!
//! hyper knows only bodies in memory, which costs two copies of every byte. So the body of a file
//! is made of slices of one placeholder, which hyper passes on untouched. The connection knows them
//! by their address, and has the kernel send as many bytes of the file in their place.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep};

/// It is never read, and so takes no memory.
static PLACEHOLDER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 4 << 20]);

type Parts = VecDeque<(File, Range<u64>)>;

pub(super) struct Listener {
    socket: TcpListener,
    longest_idle: Duration,
}

pub(super) struct Connection {
    stream: TcpStream,
    outbox: Outbox,
    longest_idle: Duration,
    /// Only sending puts it off, so a request that never ends does not.
    deadline: Pin<Box<Sleep>>,
}

/// What a connection has yet to send.
#[derive(Debug, Clone, Default)]
pub(super) struct Outbox(Arc<Owed>);

#[derive(Debug, Default)]
struct Owed {
    /// The parts of files, in the order of their responses.
    parts: Mutex<Parts>,
    is_answering: AtomicBool,
}

/// While this lives, the client waits for the server, so its connection is not idle.
pub(super) struct Answering(Arc<Owed>);

impl Listener {
    pub(super) fn new(socket: std::net::TcpListener, longest_idle: Duration) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: TcpListener::from_std(socket)?,
            longest_idle,
        })
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, peer) = axum::serve::Listener::accept(&mut self.socket).await;
        // Or a small body would wait until its header is acknowledged.
        stream.set_nodelay(true).ok();
        let connection = Connection {
            stream,
            outbox: Outbox::default(),
            longest_idle: self.longest_idle,
            deadline: Box::pin(tokio::time::sleep(self.longest_idle)),
        };
        (connection, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

impl Connected<IncomingStream<'_, Listener>> for Outbox {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().outbox.clone()
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.is_answering.store(false, Ordering::Relaxed);
    }
}

impl Outbox {
    pub(super) fn answering(&self) -> Answering {
        self.0.is_answering.store(true, Ordering::Relaxed);
        Answering(Arc::clone(&self.0))
    }

    /// A body for this connection that is a part of a file. Its response must state the length.
    pub(super) fn body(self, file: File, part: Range<u64>) -> Body {
        let mut left = usize::try_from(part.end - part.start).unwrap_or(usize::MAX);
        // It is queued only once the body is asked for, which that of a HEAD request never is.
        let mut unqueued = Some((file, part));
        let slices = std::iter::from_fn(move || {
            let length = Some(left.min(PLACEHOLDER.len())).filter(|length| *length > 0)?;
            left -= length;
            self.parts().extend(unqueued.take());
            Some(Ok::<_, Infallible>(Bytes::from_static(
                &PLACEHOLDER[..length],
            )))
        });
        Body::from_stream(futures_util::stream::iter(slices))
    }

    fn parts(&self) -> MutexGuard<'_, Parts> {
        self.0.parts.lock().expect("no holder panics")
    }

    fn send(&self, socket: &TcpStream, most: usize) -> io::Result<usize> {
        let mut parts = self.parts();
        let (file, part) = parts.front_mut().ok_or(ErrorKind::NotFound)?;
        let sent = rustix::fs::sendfile(socket, file, Some(&mut part.start), most)?;
        if part.is_empty() {
            parts.pop_front();
        }
        if sent == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(sent)
    }
}

fn is_placeholder(bytes: &[u8]) -> bool {
    !bytes.is_empty() && PLACEHOLDER.as_ptr_range().contains(&bytes.as_ptr())
}

impl Connection {
    /// Fails at the deadline, unless the server is at work on an answer.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        if self.outbox.0.is_answering.load(Ordering::Relaxed) {
            return Poll::Pending;
        }
        ready!(self.deadline.as_mut().poll(context));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }

    fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let place = slices.iter().position(|slice| is_placeholder(slice));
        let plain = &slices[..place.unwrap_or(slices.len())];
        let Some(place) = place.filter(|_| plain.iter().all(|slice| slice.is_empty())) else {
            return Pin::new(&mut self.stream).poll_write_vectored(context, plain);
        };
        loop {
            ready!(self.stream.poll_write_ready(context))?;
            let attempt = || self.outbox.send(&self.stream, slices[place].len());
            match self.stream.try_io(Interest::WRITABLE, attempt) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

impl AsyncWrite for Connection {
    fn is_write_vectored(&self) -> bool {
        // If not, hyper would copy the placeholder into a buffer of its own.
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let sent = self.poll_send(context, slices);
        if sent.is_ready() {
            let later = Instant::now() + self.longest_idle;
            self.deadline.as_mut().reset(later);
        }
        // Also after a success: hyper reads again only when it is woken, as by the deadline.
        let timed_out = self.wait(context);
        if sent.is_ready() { sent } else { timed_out }
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.stream).poll_read(context, buffer) {
            Poll::Pending => self.wait(context),
            read @ Poll::Ready(_) => read,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use axum::extract::ConnectInfo;

    use super::*;

    #[test]
    fn a_client_that_keeps_the_server_waiting_is_dropped_and_one_that_waits_for_it_is_not() {
        const IDLE: Duration = Duration::from_millis(300);
        const LARGE: u64 = 1 << 30;
        let slow_and_large = async |ConnectInfo(outbox): ConnectInfo<Outbox>| {
            let _answering = outbox.answering();
            tokio::time::sleep(2 * IDLE).await;
            let file = tempfile::tempfile().unwrap();
            file.set_len(LARGE).unwrap();
            ([("content-length", LARGE)], outbox.body(file, 0..LARGE))
        };
        let router = axum::Router::new().fallback(slow_and_large);
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.spawn(async move {
            let service = router.into_make_service_with_connect_info::<Outbox>();
            axum::serve(Listener::new(socket, IDLE)?, service).await
        });

        let requests = [
            "",
            "GET / HT",
            "HEAD / HTTP/1.1\r\n\r\n",
            "GET / HTTP/1.1\r\n\r\n",
        ];
        let clients = requests.map(|request| {
            let mut client = std::net::TcpStream::connect(address).unwrap();
            client.set_read_timeout(Some(100 * IDLE)).unwrap();
            client.write_all(request.as_bytes()).unwrap();
            client
        });
        std::thread::sleep(10 * IDLE);
        let [silent, unfinished, served, not_reading] =
            clients.map(|client| io::copy(&mut client.take(LARGE), &mut io::sink()).unwrap());
        assert_eq!((silent, unfinished), (0, 0));
        assert!(served > 0 && (1..LARGE).contains(&not_reading));
    }
}
