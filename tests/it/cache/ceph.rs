//! A real Ceph on loopback, from Debian.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::seaweed::CREDENTIALS;
use crate::support::daemon::Daemon;
use crate::support::{Ran, Scratch, free_port, repository};

/// Has the bucket `team`. Anyone may read it, and write below `open/`.
pub(super) struct Ceph {
    gateway: Daemon,
    _data: Scratch,
}

impl Ceph {
    pub(super) fn start() -> Self {
        let data = Scratch::new();
        let gateway = Daemon::start(|port| {
            let mut command = Command::new(repository("tests/tools/ceph.sh"));
            command.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("ceph"));
            command.arg(data.path().join(port.to_string()));
            command.args([port, free_port()].map(|it| it.to_string()));
            command.envs(CREDENTIALS);
            command
        });
        let ceph = Self {
            gateway,
            _data: data,
        };
        let allow = |action: &str, place: &str| {
            let resource = format!("arn:aws:s3:::team{place}");
            json!({"Effect": "Allow", "Principal": "*", "Action": action, "Resource": resource})
        };
        let statements = [
            allow("s3:ListBucket", ""),
            allow("s3:GetObject", "/*"),
            allow("s3:PutObject", "/open/*"),
        ];
        let policy = json!({"Version": "2012-10-17", "Statement": statements});
        ceph.put("/team", "");
        ceph.put("/team?policy=", &policy.to_string());
        ceph
    }

    fn put(&self, path: &str, body: &str) {
        let login = CREDENTIALS.map(|(_, value)| value).join(":");
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "-X", "PUT"])
            .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &login])
            .args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(["--data-binary", body, &self.gateway.url(path)]);
        Ran::of(&mut curl).succeeded();
    }

    /// The cache below this prefix of the bucket.
    pub(super) fn url(&self, prefix: &str) -> String {
        format!("s3://team/{prefix}?endpoint={}", self.gateway.url(""))
    }

    /// The same cache for a client that speaks no S3.
    pub(super) fn web_url(&self, prefix: &str) -> String {
        self.gateway.url(&format!("/team/{prefix}"))
    }
}

impl Drop for Ceph {
    /// It runs under `unshare`, which does not end when it is asked to.
    fn drop(&mut self) {
        self.gateway.kill();
    }
}
