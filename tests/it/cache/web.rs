//! A plain web server over a folder, on loopback, which may be far away.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// `tiny_http` can leave a connection waiting when many open at once, so this speaks HTTP itself.
pub(super) struct Web {
    address: SocketAddr,
    site: Arc<Site>,
}

struct Site {
    folder: PathBuf,
    latency: Duration,
    under_way: AtomicUsize,
    /// Each request's path, and whether it came while no other was under way.
    requests: Mutex<Vec<(String, bool)>>,
}

impl Web {
    pub(super) fn over(folder: &Path, latency: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Arc::new(Site {
            folder: folder.to_owned(),
            latency,
            under_way: AtomicUsize::new(0),
            requests: Mutex::default(),
        });
        let (address, shared) = (listener.local_addr().unwrap(), site.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = shared.clone();
                thread::spawn(move || site.answer(&stream));
            }
        });
        Self { address, site }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(super) fn take_requests(&self) -> Vec<(String, bool)> {
        std::mem::take(&mut self.site.requests.lock().unwrap())
    }
}

impl Site {
    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        let path = head.split(' ').nth(1).unwrap_or("/");
        let is_alone = self.under_way.fetch_add(1, Ordering::SeqCst) == 0;
        (self.requests.lock().unwrap()).push((path.to_owned(), is_alone));
        thread::sleep(self.latency);
        let file = fs_err::read(self.folder.join(&path[1..]));
        let (status, body) = file.map_or((404, Vec::new()), |bytes| (200, bytes));
        self.under_way.fetch_sub(1, Ordering::SeqCst);
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
        )?;
        stream.write_all(&body)
    }
}
