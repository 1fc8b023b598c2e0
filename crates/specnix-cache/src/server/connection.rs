//! Connections that end when they are idle.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep};

pub(super) struct Listener {
    socket: TcpListener,
    longest_idle: Duration,
}

pub(super) struct Connection {
    stream: TcpStream,
    activity: Activity,
    longest_idle: Duration,
    /// Only sending puts it off, so a request that never ends does not.
    deadline: Pin<Box<Sleep>>,
}

/// Whether the server is at work on an answer for a connection.
#[derive(Debug, Clone, Default)]
pub(super) struct Activity(Arc<AtomicBool>);

/// While this lives, the client waits for the server, so its connection is not idle.
pub(super) struct Answering(Arc<AtomicBool>);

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
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "small answers may be delayed");
        }
        let connection = Connection {
            stream,
            activity: Activity::default(),
            longest_idle: self.longest_idle,
            deadline: Box::pin(tokio::time::sleep(self.longest_idle)),
        };
        (connection, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

impl Connected<IncomingStream<'_, Listener>> for Activity {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().activity.clone()
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

impl Activity {
    pub(super) fn answering(&self) -> Answering {
        self.0.store(true, Ordering::Relaxed);
        Answering(Arc::clone(&self.0))
    }
}

impl Connection {
    /// Fails at the deadline, unless the server is at work on an answer.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        if self.activity.0.load(Ordering::Relaxed) {
            return Poll::Pending;
        }
        ready!(self.deadline.as_mut().poll(context));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncWrite for Connection {
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let sent = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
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
        let slow_and_large = async |ConnectInfo(activity): ConnectInfo<Activity>| {
            let _answering = activity.answering();
            tokio::time::sleep(2 * IDLE).await;
            let pieces = std::iter::repeat_with(|| io::Result::Ok(vec![0; 1 << 20]));
            axum::body::Body::from_stream(futures_util::stream::iter(pieces))
        };
        let router = axum::Router::new().fallback(slow_and_large);
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.spawn(async move {
            let service = router.into_make_service_with_connect_info::<Activity>();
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
