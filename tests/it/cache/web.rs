//! A plain web server over a folder, on loopback, which may be far away or behind a login page.

use std::io::{self, BufRead, BufReader, Read, Write};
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

/// Given a method and a path, the status with which a login page answers in the site's place.
/// A 503 asks for a pause of three seconds.
type Login = dyn Fn(&str, &str) -> Option<u16> + Send + Sync;

struct Site {
    login: Box<Login>,
    folder: PathBuf,
    latency: Duration,
    under_way: AtomicUsize,
    /// Each request's path, and whether it came while no other was under way.
    requests: Mutex<Vec<(String, bool)>>,
}

impl Web {
    pub(super) fn over(folder: &Path, latency: Duration) -> Self {
        Self::start(folder, latency, Box::new(|_, _| None))
    }

    pub(super) fn behind(
        folder: &Path,
        login: impl Fn(&str, &str) -> Option<u16> + Send + Sync + 'static,
    ) -> Self {
        Self::start(folder, Duration::ZERO, Box::new(login))
    }

    fn start(folder: &Path, latency: Duration, login: Box<Login>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Arc::new(Site {
            folder: folder.to_owned(),
            latency,
            login,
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
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let mut words = head.iter().flat_map(|line| line.split(' '));
        let (method, path) = (words.next().unwrap_or(""), words.next().unwrap_or("/"));
        let length = words.skip_while(|word| *word != "content-length:").nth(1);
        let mut sent = vec![0; length.map_or(0, |it| it.parse().unwrap())];
        reader.read_exact(&mut sent)?;
        let is_alone = self.under_way.fetch_add(1, Ordering::SeqCst) == 0;
        (self.requests.lock().unwrap()).push((path.to_owned(), is_alone));
        thread::sleep(self.latency);
        let file = self.folder.join(&path[1..]);
        let login = (path == "/login").then_some(200);
        let (status, body) = match login.or_else(|| (self.login)(method, path)) {
            Some(status) => (status, b"<html>Please sign in</html>".to_vec()),
            None if method == "PUT" => (
                201,
                specnix_base::draft::write(&file, sent).map(|()| vec![])?,
            ),
            None => fs_err::read(file).map_or((404, Vec::new()), |bytes| (200, bytes)),
        };
        self.under_way.fetch_sub(1, Ordering::SeqCst);
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nConnection: close\r\nLocation: /login\r\nRetry-After: 3\r\n\
             Content-Length: {length}\r\n\r\n"
        )?;
        stream.write_all(if method == "HEAD" { &[] } else { &body })
    }
}
