//! Connections that send files straight from the kernel's page cache.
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
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes};
use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::{TcpListener, TcpStream};

/// It is never read, and so takes no memory.
static PLACEHOLDER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 4 << 20]);

type Parts = VecDeque<(File, Range<u64>)>;

pub(super) struct Listener(TcpListener);

pub(super) struct Connection {
    stream: TcpStream,
    outbox: Outbox,
}

/// The parts of files that a connection has yet to send, in the order of their responses.
#[derive(Debug, Clone, Default)]
pub(super) struct Outbox(Arc<Mutex<Parts>>);

impl Listener {
    pub(super) fn new(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener).map(Self)
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, peer) = axum::serve::Listener::accept(&mut self.0).await;
        // Or a small body would wait until its header is acknowledged.
        stream.set_nodelay(true).ok();
        let outbox = Outbox::default();
        (Connection { stream, outbox }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl Connected<IncomingStream<'_, Listener>> for Outbox {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().outbox.clone()
    }
}

impl Outbox {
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
        self.0.lock().expect("no holder panics")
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
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}
