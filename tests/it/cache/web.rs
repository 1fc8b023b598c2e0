//! A plain web server over a folder, on loopback, which may be far away.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tiny_http::{Response, Server};

pub(super) struct Web {
    server: Arc<Server>,
    /// Each request's path, and whether it came while no other was under way.
    requests: Arc<Mutex<Vec<(String, bool)>>>,
}

impl Web {
    pub(super) fn over(folder: &Path, latency: Duration) -> Self {
        let web = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            requests: Arc::default(),
        };
        let (server, requests) = (web.server.clone(), web.requests.clone());
        let (folder, under_way) = (folder.to_owned(), Arc::new(AtomicUsize::new(0)));
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let is_alone = under_way.fetch_add(1, Ordering::SeqCst) == 0;
                (requests.lock().unwrap()).push((request.url().to_owned(), is_alone));
                let (file, under_way) = (folder.join(&request.url()[1..]), under_way.clone());
                thread::spawn(move || {
                    thread::sleep(latency);
                    let answer = match std::fs::File::open(file) {
                        Ok(file) => Response::from_file(file).boxed(),
                        Err(_) => Response::empty(404).boxed(),
                    };
                    under_way.fetch_sub(1, Ordering::SeqCst);
                    request.respond(answer).ok();
                });
            }
        });
        web
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub(super) fn take_requests(&self) -> Vec<(String, bool)> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
