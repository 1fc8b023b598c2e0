//! Whatever a cluster does, the build ends with the right bytes.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use specnix_base::lock;
use specnix_compile::shipping::{REPORT, Report, decode, encode};
use specnix_sandbox::Exit;
use tonic::Status;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::stand_in::{INSTANCE, Server, Settings, Task, api};
use super::{Buildbox, COMPILES, build_on, count};
use crate::support::case::Case;
use crate::support::{free_port, nonce, shell, wait_until};

const SMALL: &str =
    "echo 'int a;' >a.c; gcc -c a.c; cp a.o b.o; SPECNIX_COMPILE=whole gcc -c a.c; cmp a.o b.o";

#[derive(Debug, Clone, Copy)]
enum Harm {
    Preempt,
    KillWorker,
    KillForMemory,
    EmptyStorage,
    LoseOutputs,
    Restart,
    DamageReport,
    NameAnotherReport,
}

/// Does each harm once, in a seeded order and at seeded moments.
struct Saboteur {
    rng: fastrand::Rng,
    left: Vec<Harm>,
    last_report: Option<api::Digest>,
}

impl Saboteur {
    fn new(seed: u64) -> Self {
        use Harm::{DamageReport, EmptyStorage, KillForMemory, KillWorker};
        let mut left = vec![DamageReport, EmptyStorage, KillForMemory, KillWorker];
        left.extend([
            Harm::LoseOutputs,
            Harm::NameAnotherReport,
            Harm::Preempt,
            Harm::Restart,
        ]);
        let mut rng = fastrand::Rng::with_seed(seed);
        rng.shuffle(&mut left);
        Self {
            rng,
            left,
            last_report: None,
        }
    }

    fn run(this: &Mutex<Self>, server: &Server, task: &Task) -> Result<api::ActionResult, Status> {
        let mut result = server.run(task)?;
        let mut this = lock(this);
        let Some(at) = result.output_files.iter().position(|it| it.path == REPORT) else {
            return Ok(result);
        };
        let digest = &mut result.output_files[at].digest;
        let earlier = std::mem::replace(&mut this.last_report, digest.clone());
        // A step that is harmed three times in a row would end the cluster's part.
        let harm = (earlier.is_some() && this.rng.u8(..4) > 0).then(|| this.left.pop());
        let Some(harm) = harm.flatten() else {
            return Ok(result);
        };
        this.last_report = None;
        match harm {
            Harm::Preempt => return Err(Status::unavailable("the worker was preempted")),
            Harm::KillWorker => (result.exit_code, result.output_files) = (137, Vec::new()),
            Harm::KillForMemory => {
                let mut report: Report = decode(&server.blob(digest.as_ref())?)?;
                report.finished.exit = Exit::Signal(9);
                *digest = Some(server.add(&encode(&report)?));
            }
            Harm::EmptyStorage => lock(&server.blobs).clear(),
            Harm::LoseOutputs => {
                let is_text = |blob: &[u8]| blob.starts_with(b"# ");
                lock(&server.blobs).retain(|_, blob| !is_text(blob));
            }
            Harm::Restart => lock(&server.operations).clear(),
            Harm::DamageReport => {
                let hash = digest.clone().unwrap().hash;
                lock(&server.blobs).insert(hash, b"other bytes"[..].into());
            }
            Harm::NameAnotherReport => *digest = earlier,
        }
        Ok(result)
    }
}

fn address(port: u16) -> String {
    format!("grpc://127.0.0.1:{port}/{INSTANCE}")
}

#[test]
fn a_strict_and_spiteful_server_costs_only_time() {
    let (case, saboteur) = (Case::cuda("12.6"), Arc::new(Mutex::new(Saboteur::new(19))));
    let settings = Settings {
        largest_batch: 20_000,
        compresses: true,
        cuts_streams: true,
        ..Settings::default()
    };
    let own = Arc::clone(&saboteur);
    let worker = move |server: &_, task: &_| Some(Saboteur::run(&own, server, task));
    let (server, port) = Server::start(settings, Box::new(worker));
    case.write(COMPILES);
    let report = build_on(&case, &address(port), &[]);
    assert_eq!(report["device_compiles"]["run"], 2, "{}", case.why());
    assert!(count(&report, "lost") >= 3, "{report}");
    assert!(lock(&saboteur).left.len() < 5, "{report}");
    server.clean();
}

/// The processes below one, to any depth.
fn descendants(pid: u32) -> Vec<u32> {
    let lists = glob::glob(&format!("/proc/{pid}/task/*/children")).unwrap();
    let lists = lists.filter_map(|file| fs_err::read_to_string(file.ok()?).ok());
    let lists: Vec<_> = lists.collect();
    let children = lists.iter().flat_map(|it| it.split_whitespace());
    let children = children.map(|it| it.parse().unwrap());
    children
        .flat_map(|it| [vec![it], descendants(it)].concat())
        .collect()
}

#[test]
fn a_real_server_may_lose_its_workers_its_life_and_its_storage() {
    let (case, mut cluster) = (Case::cuda("12.6"), Buildbox::start());
    let (address, mut rng) = (cluster.address(), fastrand::Rng::with_seed(7));
    case.write(COMPILES);
    let report = thread::scope(|scope| {
        let build = scope.spawn(|| build_on(&case, &address, &[]));
        for harm in [Harm::KillWorker, Harm::Restart, Harm::EmptyStorage] {
            let is_step = |pid: &u32| {
                let line = fs_err::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
                line.ends_with(b"__step\0")
            };
            // The moment is counted in steps, so that it comes on a machine of any speed.
            let (mut seen, moment) = (std::collections::BTreeSet::new(), rng.usize(4..16));
            while seen.len() < moment && !build.is_finished() {
                seen.extend(
                    descendants(cluster.server.pid())
                        .into_iter()
                        .filter(is_step),
                );
                thread::sleep(Duration::from_millis(10));
            }
            if let Harm::KillWorker = harm {
                for pid in descendants(cluster.server.pid())
                    .into_iter()
                    .filter(is_step)
                {
                    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL).ok();
                }
                continue;
            }
            cluster.server.kill();
            if let Harm::EmptyStorage = harm {
                wait_until(|| specnix_store::remove_tree(cluster.storage.path()).is_ok());
            }
            cluster.restart();
        }
        build.join().unwrap()
    });
    assert_eq!(report["device_compiles"]["run"], 2, "{}", case.why());
    assert!(count(&report, "lost") > 0, "{report}");
}

#[test]
fn a_cluster_that_is_down_or_runs_nothing_is_named_once_and_ctrl_c_cancels() {
    let case = Case::gcc();
    let (server, port) = Server::start(Settings::default(), Box::new(|_, _| None));

    for (address, why) in [
        (address(free_port()), "Connection refused"),
        (
            address(port) + "?queue-timeout=1",
            "it has run no step for 1 s",
        ),
    ] {
        case.write(&SMALL.replace("int a", &format!("int a{}", nonce())));
        let ran = (case.project).run(&["build", "--json", &case.name, "--builders", &address]);
        assert_eq!(
            ran.stderr.matches("warning: the builder grpc://").count(),
            1
        );
        let report = ran.said(&[why]).json();
        assert_eq!((count(&report, "compiles"), count(&report, "lost")), (0, 1));
    }
    assert_eq!(lock(&server.cancelled).len(), 1);

    case.write("for n in 1 2; do echo \"int f$n;\" >$n.c; done; gcc -c 1.c & gcc -c 2.c");
    let mut build = (case.project).command(&["build", &case.name, "--builders", &address(port)]);
    let mut build = build.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| lock(&server.operations).len() == 3);
    kill_process(Pid::from_child(&build), Signal::INT).unwrap();
    assert_eq!(build.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(lock(&server.cancelled).len(), 3);
    server.clean();
}

#[test]
fn a_cluster_gets_its_own_certificate_headers_and_properties_and_nobody_else_does() {
    let case = Case::gcc();
    let make = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem
        for it in server client; do
            openssl req -x509 $key -subj /CN=$it -CA ca.pem -CAkey ca.key -keyout $it.key -out $it.pem \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
        done";
    shell(&case.project, make);
    let read = |name| case.project.read(name);
    let tls = ServerTlsConfig::new()
        .identity(Identity::from_pem(read("server.pem"), read("server.key")))
        .client_ca_root(Certificate::from_pem(read("ca.pem")));
    let settings = Settings {
        token: Some("Bearer secret"),
        tls: Some(tls),
        ..Settings::default()
    };
    let worker = |server: &Server, task: &Task| {
        let properties = &task.action.platform.as_ref().unwrap().properties;
        assert_eq!(
            (&*properties[0].name, &*properties[0].value),
            ("Pool", "big one")
        );
        Some(server.run(task))
    };
    let (server, port) = Server::start(settings, Box::new(worker));
    case.project
        .write("headers", "Authorization: Bearer secret\r\n");
    let own = "ca=ca.pem&cert=client.pem&key=client.key&property.Pool=big%20one";
    let secure = format!("grpcs://127.0.0.1:{port}/{INSTANCE}?{own}");
    let build = |list: &str| {
        case.write(&SMALL.replace("int a", &format!("int a{}", nonce())));
        let options = [
            "--json",
            "--builders",
            list,
            "--provenance",
            "statement.json",
        ];
        let ran = (case.project).run(&[&["build", &case.name], &options[..]].concat());
        assert!(
            ![&ran.stdout, &ran.stderr]
                .iter()
                .any(|it| it.contains("secret"))
        );
        ran
    };
    assert_eq!(
        count(
            &build(&format!("{secure}&headers=headers")).json(),
            "compiles"
        ),
        1
    );
    let said = ["Unauthenticated: who are you?", "?headers=FILE"];
    assert_eq!(count(&build(&secure).said(&said).json(), "compiles"), 0);

    // This one refuses a call that carries a token, and is first in line for the step.
    let (other, port) = Server::start(Settings::default(), Box::new(|it, task| Some(it.run(task))));
    let report = build(&format!(
        "{} - - 200 9; {secure}&headers=headers",
        address(port)
    ))
    .json();
    assert_eq!((count(&report, "compiles"), count(&report, "lost")), (1, 0));
    [server, other].iter().for_each(Server::clean);
}
