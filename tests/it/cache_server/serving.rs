//! The server's daily work: Nix as a client, the size cap, its pages, and stopping.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use specnix_cache::{Claim, Object, Record, RecordSet, SecretKey, Topic};

use super::paths::{Sample, pull};
use super::{Answer, Served, WRITE_TOKEN};
use crate::cache::seaweed::{CREDENTIALS, Seaweed};
use crate::support::nix::Nix;

#[test]
fn nix_copies_to_and_from_it_with_tokens_from_netrc() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Served::command(folder.path().join("cache"));
    let server = Served::start(command.env("SPECNIX_READ_TOKEN", "may-read"));
    let run = |nix: &Nix, token: &str, arguments: &[&str]| {
        let netrc = folder.path().join("netrc");
        fs_err::write(
            &netrc,
            format!("machine 127.0.0.1 login nix password {token}\n"),
        )
        .unwrap();
        let mut command = Command::new("nix");
        command.args(arguments).arg("--netrc-file").arg(netrc);
        nix.around(command)
    };
    for compression in ["xz", "zstd", "none"] {
        let (sender, receiver, file) = (Nix::new(), Nix::new(), folder.path().join("file"));
        let content = compression.repeat(100_000);
        fs_err::write(&file, &content).unwrap();
        let added = run(&sender, "", &["store", "add-path", file.to_str().unwrap()]).succeeded();
        let (path, url) = (added.stdout.trim(), server.url());
        let to = format!("{url}?compression={compression}");
        run(&sender, "may-read", &["copy", "--to", &to, path]).failed_with(&["403"]);
        run(&sender, WRITE_TOKEN, &["copy", "--to", &to, path]).succeeded();
        run(&receiver, "wrong", &["copy", "--from", &url, path]).failed_with(&["401"]);
        run(&receiver, "may-read", &["copy", "--from", &url, path]).succeeded();
        assert!(fs_err::read_to_string(receiver.real(&path.into())).unwrap() == content);
    }
}

#[test]
fn answers_have_nixs_content_types_and_the_headers_that_http_asks_for() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(&mut Served::command(folder.path()));
    let (client, sample) = (server.client(), Sample::small(1));
    sample.push(client).unwrap();
    let (narinfo, archive) = (sample.info.object(), &sample.info.url);
    for (request, status, header) in [
        ("GET /nix-cache-info", 200, ": text/x-nix-cache-info\r"),
        (&format!("GET /{narinfo}"), 200, ": text/x-nix-narinfo\r"),
        (
            &format!("GET /{archive}?a=b"),
            206,
            ": application/x-nix-nar\r",
        ),
        (&format!("HEAD /{archive}"), 200, "accept-ranges: bytes"),
        ("GET /realisations/sha256:00!out.doi", 404, ""),
        ("DELETE /nix-cache-info", 405, "allow: GET, HEAD, PUT"),
    ] {
        let answer = Answer::on(client.begin(request, "Range: bytes=1-\r\n").unwrap());
        let Answer {
            status: found,
            head,
            ..
        } = answer.unwrap();
        assert!(
            found == status && head.contains(header),
            "{request}: {head}"
        );
    }
}

#[test]
fn one_connection_gets_heads_parts_and_whole_files_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(&mut Served::command(folder.path()));
    let sample = Sample::new(1, 3_000_000, 3);
    sample.push(server.client()).unwrap();
    let (name, archive) = (&sample.info.url, sample.archive());
    let mut stream = server.client().begin(&format!("HEAD /{name}"), "").unwrap();
    assert_eq!(
        Answer::on(stream.try_clone().unwrap()).unwrap().length,
        archive.len() as u64
    );
    for (range, status, part) in [
        ("5-9", 206, &archive[5..10]),
        ("99999999-", 200, &archive[..]),
        ("4500000-", 206, &archive[4_500_000..]),
    ] {
        write!(
            stream,
            "GET /{name} HTTP/1.1\r\nHost: a\r\nRange: bytes={range}\r\n\r\n"
        )
        .unwrap();
        let (answer, mut body) = (Answer::on(stream.try_clone().unwrap()).unwrap(), Vec::new());
        assert_eq!(answer.status, status);
        answer.copy_to(&mut body).unwrap();
        assert!(body == part, "{range}");
    }
}

#[test]
fn the_least_recently_used_path_goes_whole_and_the_order_outlives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let start = |cap| Served::start(Served::command(folder.path()).args(["--max-size", cap]));
    let samples = [0, 1, 2, 3].map(Sample::small);
    let held = || {
        samples.each_ref().map(|Sample { info, .. }| {
            let [narinfo, archive] = [&info.object(), &info.url].map(ToString::to_string);
            let is_held = folder.path().join(narinfo).exists();
            assert_eq!(folder.path().join(archive).exists(), is_held);
            is_held
        })
    };
    let server = start("350kB");
    for sample in &samples[..3] {
        sample.push(server.client()).unwrap();
    }
    pull(&samples[0].info, server.client()).unwrap();
    samples[3].push(server.client()).unwrap();
    assert_eq!(held(), [true, false, true, true]);
    server
        .client()
        .get("metrics")
        .is(200, "\nspecnix_cache_evicted_files_total 2\n");

    pull(&samples[2].info, server.client()).unwrap();
    drop(server);
    let _server = start("150kB");
    assert_eq!(held(), [false, false, true, false]);
}

#[test]
fn a_bucket_is_served_and_capped_as_a_folder_is() {
    let s3 = Seaweed::start();
    let start = || {
        let mut command = Served::command(s3.url("served"));
        Served::start(command.envs(CREDENTIALS).args(["--max-size", "12MB"]))
    };
    // The second goes to the bucket in several parts.
    let [small, large, next] =
        [(1, 1), (2, 9), (3, 2)].map(|(seed, times)| Sample::new(seed, 1 << 20, times));
    let server = start();
    for sample in [&small, &large] {
        sample.push(server.client()).unwrap();
    }
    drop(server);
    let server = start();
    let client = server.client();
    for sample in [&large, &small] {
        pull(&sample.info, client).unwrap();
    }
    next.push(client).unwrap();
    for gone in [&large.info.object(), &large.info.url] {
        client.get(&gone.to_string()).is(404, "");
    }
    for sample in [&small, &next] {
        pull(&sample.info, client).unwrap();
    }
}

#[test]
fn the_page_lists_targets_as_text_and_the_metrics_count_hits() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(&mut Served::command(folder.path()));
    let (client, sample, gone) = (server.client(), Sample::small(1), Sample::small(2));
    sample.push(client).unwrap();
    let key = SecretKey::generate("team-1").unwrap();
    let target = |name: &str, of: &Sample| {
        let claim = Claim::Target {
            name: name.into(),
            arches: vec!["sm_80".into(), "sm_90a".into()],
            view: of.info.path.to_string(),
            bytes: 2_500_000,
        };
        Record::sign(claim, &key)
    };
    let targets = RecordSet::from_iter([target("<b>gemm", &sample), target("evicted", &gone)]);
    client
        .put(
            &Object::Records(Topic::Targets).to_string(),
            targets.to_string(),
        )
        .is(201, "");
    for looked_up in [&sample, &sample, &sample, &gone] {
        client.get(&looked_up.info.object().to_string());
    }

    let page = client.get("").is(200, ">75%<");
    for cell in ["&lt;b&gt;gemm", "sm_80, sm_90a", "2.50 MB", "team-1"] {
        assert!(page.contains(&format!(">{cell}<")), "{cell}: {page}");
    }
    assert!(!page.contains("evicted"));
    let metrics = client
        .get("metrics")
        .is(200, "# TYPE specnix_cache_files gauge\n");
    for sample in [
        r#"specnix_cache_hits_total{kind="narinfo"} 3"#,
        r#"specnix_cache_misses_total{kind="narinfo"} 1"#,
        r#"specnix_cache_requests_total{method="PUT",kind="archive",code="201"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == sample), "{metrics}");
    }
}

#[test]
fn when_told_to_stop_it_finishes_the_running_upload() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_specnix"));
    command
        .args(["cache", "serve", "--listen", "127.0.0.1:0", "--dir"])
        .arg(folder.path());
    command.env("SPECNIX_WRITE_TOKEN", WRITE_TOKEN);
    let mut server = Served::start(command.stderr(Stdio::piped()));
    let sample = Sample::small(1);
    let (name, archive) = (sample.info.url.to_string(), sample.archive());
    let headers = format!(
        "Content-Length: {}\r\nExpect: 100-continue\r\n",
        archive.len()
    );
    let mut stream = server
        .client()
        .begin(&format!("PUT /{name}"), &headers)
        .unwrap();
    let mut asked = BufReader::new(&stream).lines().map(Result::unwrap);
    assert!(asked.next().unwrap().contains("100 Continue"));

    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    let mut said = BufReader::new(server.child.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().starts_with("stopping"));
    stream.write_all(&archive).unwrap();
    Answer::on(stream).unwrap().is(201, "");
    assert!(server.child.wait().unwrap().success());
    assert!(fs_err::read(folder.path().join(name)).unwrap() == archive);
}
