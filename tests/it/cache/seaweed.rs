//! A real S3 server on loopback: `SeaweedFS`, pinned from conda-forge.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStoreExt, PutResult};
use specnix_build::{Event, Executor, Settings};
use specnix_cache::{Object, Storage};
use specnix_fetch::{Addresses, Download, Fetcher, Origin, PackageFormat};
use specnix_manifest::{CacheSetting, Config, Mirrors};
use specnix_plan::Graph;
use specnix_store::Store;
use tempfile::TempDir;

use crate::support::shared_store;

/// The variables that let a client write. Anyone may read.
pub(crate) const CREDENTIALS: [(&str, &str); 2] = [
    ("AWS_ACCESS_KEY_ID", "writer"),
    ("AWS_SECRET_ACCESS_KEY", "the-writers-secret"),
];

const IDENTITIES: &str = r#"{"identities": [
  {"name": "anonymous", "actions": ["Read", "List"]},
  {"name": "writer", "actions": ["Admin", "Read", "Write", "List"],
   "credentials": [{"accessKey": "writer", "secretKey": "the-writers-secret"}]}]}"#;

/// It is killed when this is dropped.
pub(crate) struct Seaweed {
    child: Child,
    port: u16,
    _folder: TempDir,
}

impl Seaweed {
    /// Starts it, and waits until the bucket `team` promptly does all that a cache asks of it.
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs_err::write(folder.path().join("s3.json"), IDENTITIES).unwrap();
        let mut command = Command::new(program());
        command
            .args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"])
            .args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256"])
            .args(["-volume.max=32", "-volume.minFreeSpace=0"])
            .args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"])
            .args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
        let free = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|listener| listener.local_addr().unwrap().port());
        for (part, ports) in ["s3", "filer", "master", "volume"]
            .iter()
            .zip(ports.chunks(2))
        {
            command.arg(format!("-{part}.port={}", ports[0]));
            command.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        let log = folder.path().join("log");
        command.current_dir(folder.path()).stdout(Stdio::null());
        command.stderr(std::fs::File::create(&log).unwrap());
        let mut seaweed = Self {
            child: command.spawn().unwrap(),
            port: ports[0],
            _folder: folder,
        };
        // The filer takes a file without credentials, and a folder below `buckets` is a bucket.
        let open = |url: String| Storage::open(&CacheSetting::at(url.parse().unwrap())).unwrap();
        let filer = open(format!("http://127.0.0.1:{}/buckets/team/ready", ports[2]));
        // A small file needs no volume, and a new server makes none for its first 15 seconds.
        let large = vec![b'x'; 5 << 20];
        let bucket = open(seaweed.url("ready"));
        let (deadline, mut prompt_rounds) = (Instant::now() + Duration::from_mins(5), 0);
        // Its parts come up one by one, and each makes a request wait until it has.
        while prompt_rounds < 3 {
            let has_ended = seaweed.child.try_wait().unwrap().is_some();
            let log = || fs_err::read_to_string(&log).unwrap();
            assert!(!has_ended && Instant::now() < deadline, "{}", log());
            let start = Instant::now();
            let works = filer.write(&Object::CacheInfo, &large).is_ok()
                && seaweed.put("ready/nar/a.nar", &large).is_ok()
                && bucket.list().is_ok_and(|files| files.len() == 2)
                && bucket.read(&Object::Nar("a.nar".into())).is_ok();
            if works && start.elapsed() < Duration::from_secs(10) {
                prompt_rounds += 1;
            } else {
                prompt_rounds = 0;
                std::thread::sleep(Duration::from_millis(250));
            }
        }
        seaweed
    }

    /// Writes any bytes to the bucket, with a signed request.
    pub(crate) fn put(&self, name: &str, bytes: &[u8]) -> object_store::Result<PutResult> {
        let bucket = AmazonS3Builder::new()
            .with_endpoint(format!("http://127.0.0.1:{}", self.port))
            .with_allow_http(true)
            .with_bucket_name("team")
            .with_access_key_id(CREDENTIALS[0].1)
            .with_secret_access_key(CREDENTIALS[1].1)
            .build()?;
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(bucket.put(&name.into(), bytes.to_vec().into()))
    }

    /// The cache below this prefix of the bucket.
    pub(crate) fn url(&self, prefix: &str) -> String {
        format!("s3://team/{prefix}?endpoint=http://127.0.0.1:{}", self.port)
    }

    /// The same cache for a client that speaks no S3, as Debian's Nix does not.
    pub(super) fn web_url(&self, prefix: &str) -> String {
        format!("http://127.0.0.1:{}/team/{prefix}", self.port)
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn program() -> PathBuf {
    let package = Download {
        origin: Origin::Repository {
            repository: "conda-forge".into(),
            path: "linux-64/seaweedfs-4.18-hfc2019e_0.conda".into(),
        },
        size: 76_619_538,
        sha256: ("9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288".parse())
            .unwrap(),
    };
    // No tool step runs, so busybox is never asked for.
    let mut graph = Graph::new(package.clone());
    let goal = graph.add_package("seaweedfs-4.18", PackageFormat::Conda, package);
    let store = Store::open(shared_store()).unwrap();
    let addresses = Addresses::new(&Config::load().unwrap().mirrors, &Mirrors::default());
    let fetcher = Fetcher::new(addresses, false);
    let executor = Executor::new(&store, &fetcher, Settings::new("."), &|_: Event<'_>| {});
    let built = executor.build(&graph, std::slice::from_ref(&goal)).unwrap();
    store.real_path(&built.outputs[&goal].path).join("bin/weed")
}
