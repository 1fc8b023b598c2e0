//! An HTTP server on loopback that can misbehave.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// One answer to a request.
#[derive(Clone)]
pub(crate) enum Reply {
    Body(Vec<u8>),
    Status(u16),
    /// Says that there are too many requests, and asks for a pause of so many seconds.
    Busy(u64),
    Redirect(String),
    /// Promises these bytes, sends half, and hangs up.
    Cut(Vec<u8>),
    /// Promises these bytes, sends half, and waits for the client to hang up.
    Stall(Vec<u8>),
    /// Sends a byte now and then, until the client hangs up.
    Trickle,
    /// Sends bytes until the client hangs up.
    Endless,
}

#[derive(Default)]
struct State {
    replies: BTreeMap<String, Vec<Reply>>,
    requests: Vec<String>,
}

pub(crate) struct Server {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || answer(&stream, &state));
            }
        });
        Self { port, state }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Answers requests for a path with these replies in turn, and then with the last for ever.
    pub(crate) fn reply(&self, path: &str, replies: &[Reply]) {
        self.state
            .lock()
            .unwrap()
            .replies
            .insert(path.to_owned(), replies.to_vec());
    }

    pub(crate) fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.reply(path, &[Reply::Body(body.into())]);
    }

    /// The head of each request since the last call.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
    let head = head.join("\n");
    let reply = {
        let mut state = state.lock().unwrap();
        state.requests.push(head.clone());
        let path = head.split([' ', '?']).nth(1).unwrap_or_default();
        match state.replies.get_mut(&path.replace("%2B", "+")) {
            Some(replies) if replies.len() > 1 => replies.remove(0),
            Some(replies) => replies[0].clone(),
            None => Reply::Status(404),
        }
    };
    let (status, header) = match &reply {
        Reply::Status(status) => (*status, "Content-Length: 0".to_owned()),
        Reply::Busy(seconds) => (429, format!("Content-Length: 0\r\nRetry-After: {seconds}")),
        Reply::Redirect(to) => (302, format!("Location: {to}")),
        Reply::Endless | Reply::Trickle => (200, "Server: endless".to_owned()),
        Reply::Body(body) | Reply::Cut(body) | Reply::Stall(body) => {
            (200, format!("Content-Length: {}", body.len()))
        }
    };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nConnection: close\r\n{header}\r\n\r\n"
    )?;
    match &reply {
        Reply::Body(body) => stream.write_all(body)?,
        Reply::Cut(body) | Reply::Stall(body) => stream.write_all(&body[..body.len() / 2])?,
        Reply::Endless => loop {
            stream.write_all(&[0; 8192])?;
        },
        Reply::Trickle => loop {
            stream.write_all(&[0])?;
            std::thread::sleep(std::time::Duration::from_millis(200));
        },
        Reply::Status(_) | Reply::Busy(_) | Reply::Redirect(_) => {}
    }
    if matches!(reply, Reply::Stall(_)) {
        lines.next();
    }
    Ok(())
}
