//! What a sandboxed process can and cannot do. The host's shell stands in for a build.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use specnix_sandbox::{Error, Exit, Mount, Request, Root, Running, Streams};

const OUTPUT_LIMIT: u64 = 1 << 20;

fn shell(script: &str) -> Request {
    let mut request = Request::new(Root::HostUsr, "/bin/bash");
    request.args = vec!["-ec".into(), script.into()];
    request.env.insert("PATH".into(), "/usr/bin:/bin".into());
    request
}

#[track_caller]
fn stdout(request: &Request) -> String {
    let captured = request.capture(OUTPUT_LIMIT).unwrap();
    let stderr = String::from_utf8_lossy(&captured.stderr);
    assert_eq!(captured.finished.exit, Exit::Code(0), "{stderr}");
    String::from_utf8(captured.stdout).unwrap()
}

fn spawn_piped(request: &Request) -> Running {
    let streams = Streams {
        stdin: Stdio::null(),
        stdout: Stdio::piped(),
        stderr: Stdio::inherit(),
    };
    request.spawn(streams).unwrap()
}

/// The host's programs on top of these layers.
fn layered(layers: Vec<std::path::PathBuf>, script: &str) -> Request {
    let mut request = shell(script);
    request.root = Root::Layers(layers);
    let tools = ["/bin", "/lib", "/lib64", "/usr"];
    request.mounts = tools.map(|path| Mount::read_only(path, path)).into();
    request
}

#[test]
fn identity_is_fixed_and_unprivileged() {
    let script = "id -u; id -g; uname -n; umask; echo $$
        grep -E '^(CapEff|CapPrm|NoNewPrivs|SigBlk)' /proc/self/status";
    let none = "0000000000000000";
    assert_eq!(
        stdout(&shell(script)),
        format!(
            "1000\n1000\nlocalhost\n0022\n2\nSigBlk:\t{none}\nCapPrm:\t{none}\nCapEff:\t{none}\nNoNewPrivs:\t1\n"
        )
    );
}

#[test]
fn nothing_of_the_caller_is_inherited() {
    assert_eq!(stdout(&Request::new(Root::HostUsr, "/usr/bin/env")), "");
    // A duplicate made this way stays open across `exec`. Descriptor 3 is the listing itself.
    let _open = rustix::io::dup(std::io::stderr()).unwrap();
    assert_eq!(stdout(&shell("echo /proc/self/fd/* | tr -dc 0-9")), "0123");
    assert_eq!(stdout(&shell("echo /proc/[0-9]*")), "/proc/2\n");
    assert_eq!(stdout(&shell("(: </dev/tty) || echo none")), "none\n");
}

#[test]
fn the_hosts_files_are_out_of_sight() {
    let private = tempfile::NamedTempFile::new().unwrap();
    let mut request = shell("test ! -e \"$FILE\"; echo /* /tmp/*; echo /dev/*");
    request
        .env
        .insert("FILE".into(), private.path().display().to_string());
    assert_eq!(
        stdout(&request),
        "/bin /dev /etc /lib /lib64 /proc /sbin /tmp /usr /tmp/*\n\
         /dev/fd /dev/full /dev/null /dev/ptmx /dev/pts /dev/random /dev/shm /dev/stderr \
         /dev/stdin /dev/stdout /dev/tty /dev/urandom /dev/zero\n"
    );
}

#[test]
fn a_listener_on_the_hosts_loopback_cannot_be_reached() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let script =
        format!("(: >/dev/tcp/127.0.0.1/{port}) 2>&1 || grep -o '^ *[a-z0-9]*:' /proc/net/dev");
    let printed = stdout(&shell(&script));
    // "Refused" and not "unreachable": the sandbox's own loopback is up.
    assert!(printed.contains("Connection refused"), "{printed}");
    assert!(printed.contains(" lo:"), "{printed}");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn only_writable_mounts_and_temporary_folders_can_be_changed() {
    let [input, output] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs_err::write(input.path().join("file"), "before").unwrap();
    let mut request = shell(
        "mount -o remount,rw,bind /in || true
        for path in /in/file /in/new /out/nested /new /dev/new /out/new /tmp/new /dev/shm/new; do
            if echo after >$path; then echo $path; fi
        done
        grep -E ' /(proc|dev/null|usr) ' /proc/self/mountinfo | cut -d' ' -f6 | cut -c1-2",
    );
    request.mounts = vec![
        Mount::read_only(input.path().join("file"), "/out/nested"),
        Mount::read_only(input.path(), "/in"),
        Mount::writable(output.path(), "/out"),
    ];
    assert_eq!(
        stdout(&request),
        "/out/new\n/tmp/new\n/dev/shm/new\nro\nro\nro\n"
    );
    assert_eq!(fs_err::read(input.path().join("file")).unwrap(), b"before");
    assert_eq!(fs_err::read(output.path().join("new")).unwrap(), b"after\n");
}

#[test]
fn a_mount_point_is_not_created_through_a_link() {
    let [outer, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    symlink(elsewhere.path(), outer.path().join("link")).unwrap();
    let mut request = shell("true");
    request.mounts = vec![
        Mount::writable(outer.path(), "/outer"),
        Mount::read_only(outer.path(), "/outer/link/inner"),
    ];
    let error = request.capture(OUTPUT_LIMIT).unwrap_err().to_string();
    assert_eq!(
        error,
        "the sandbox could not create the mount point /outer/link"
    );
    assert!(!elsewhere.path().join("inner").exists());
}

#[test]
fn any_number_of_layers_stack_in_order_from_any_folder() {
    let folder = tempfile::Builder::new()
        .prefix("a b,c:é\\")
        .tempdir()
        .unwrap();
    let layer = |number: usize| {
        let layer = folder.path().join(number.to_string());
        fs_err::create_dir_all(layer.join("files")).unwrap();
        fs_err::write(layer.join(format!("files/{number}")), "").unwrap();
        fs_err::write(layer.join("top"), number.to_string()).unwrap();
        layer
    };
    let layers: Vec<_> = (0..620).map(layer).collect();
    for count in [1, 499, 500, 620] {
        let mut layers = layers[..count].to_vec();
        layers.push(layers[0].clone());
        let request = layered(layers, "set /files/*; echo $# $(</top)");
        assert_eq!(stdout(&request), format!("{count} 0\n"));
    }
}

#[test]
fn exits_signals_and_limits_are_told_apart() {
    let exit = |request: &Request| request.capture(OUTPUT_LIMIT).unwrap().finished.exit;
    assert_eq!(exit(&shell("exit 137")), Exit::Code(137));
    assert_eq!(exit(&shell("kill -9 $$")), Exit::Signal(9));

    let mut slow = shell("sleep 600 & sleep 600");
    slow.limits.time = Some(Duration::from_millis(50));
    assert_eq!(exit(&slow), Exit::TimedOut);

    let mut greedy = shell("dd if=/dev/zero of=/dev/null bs=200M count=1");
    let usage = greedy.capture(OUTPUT_LIMIT).unwrap().finished.usage;
    assert!(
        usage.peak_memory >= 200 << 20 && !usage.cpu.is_zero(),
        "{usage:?}"
    );
    greedy.limits.address_space = Some(100 << 20);
    assert_eq!(exit(&greedy), Exit::Code(1));

    let endless = shell("yes").capture(1000);
    assert!(matches!(endless, Err(Error::TooMuchOutput { limit: 1000 })));
}

#[test]
fn orphans_are_reaped_and_leftovers_are_killed() {
    let script = "orphan=$(true & echo $!); while test -e /proc/$orphan; do sleep 0.01; done
        sleep 600 & echo done";
    assert_eq!(stdout(&shell(script)), "done\n");
}

#[test]
fn a_sandbox_outlives_the_thread_that_started_it_but_not_its_handle() {
    let request = shell("sleep 0.2; echo alive; sleep 600 & sleep 600");
    let mut running = std::thread::spawn(move || spawn_piped(&request))
        .join()
        .unwrap();
    let mut pipe = BufReader::new(running.stdout.take().unwrap());
    let mut printed = String::new();
    pipe.read_line(&mut printed).unwrap();
    drop(running);
    // The pipe ends only when both sleepers are dead.
    pipe.read_to_string(&mut printed).unwrap();
    assert_eq!(printed, "alive\n");
}

#[test]
fn bad_requests_name_what_is_wrong() {
    let error = |request: &Request| request.capture(OUTPUT_LIMIT).unwrap_err().to_string();
    assert_eq!(
        error(&Request::new(Root::Empty, "/bin/sh")),
        "the sandbox could not run /bin/sh"
    );
    assert!(error(&shell("a\0b")).contains("NUL byte"));
    for target in ["relative", "/", "/a/../b"] {
        let mut request = shell("true");
        request.mounts = vec![Mount::read_only(Path::new("/usr"), target)];
        assert!(error(&request).starts_with(&format!("cannot mount at `{target}`")));
    }
}
