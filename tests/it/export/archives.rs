//! `export oci` and `export tar`

use serde_json::Value;

use super::{demo, export, printed};
use crate::support::{Project, small_spec};

#[test]
fn the_program_starts_in_the_unpacked_image() {
    let project = demo("");
    export(&project, &["oci", "demo"]);
    let inspect = |how: &str| -> Value {
        let told = printed(
            &project,
            &format!("skopeo --tmpdir \"$PWD\" inspect --config {how}:demo.oci.tar"),
        );
        serde_json::from_str(&told).unwrap()
    };
    let config = inspect("oci-archive");
    assert_eq!(config["rootfs"], inspect("docker-archive")["rootfs"]);
    let history = config["history"].as_array().unwrap();
    let roles: Vec<_> = history.iter().map(|it| &it["created_by"]).collect();
    assert_eq!(
        roles,
        ["base", "vendor libraries", "payload", "links and users"]
    );

    let env = config["config"]["Env"].as_array().unwrap();
    let env: Vec<_> = env.iter().map(|it| it.as_str().unwrap()).collect();
    let script = format!(
        "mkdir image; tar -xf demo.oci.tar -C image
         umoci unpack --rootless --image image:latest bundle
         env -i {} $(PATH=/usr/sbin:$PATH command -v chroot) bundle/rootfs sh -c 'demo; stat -c %a /tmp'
         ls bundle/rootfs/usr/lib/debug/usr/bin bundle/rootfs/usr/bin/gcc 2>/dev/null || true",
        env.join(" ")
    );
    assert_eq!(printed(&project, &script), "hello.\n1777\n");
}

#[test]
fn the_archive_needs_no_store() {
    let project = demo("");
    let ran = project.run(&["export", "tar", "demo", "--with", "loud"]);
    ran.succeeded()
        .said(&["the machine that runs it must have: libc.so.6\n"]);
    let script = "tar -xf demo.tar.gz; mv demo moved; moved/bin/demo
                  find moved -type l -printf '%P %l\n' | grep -v build-id | sort; find moved -xtype l";
    let expected = "hello LOUDLY.\nlib/libdemo.so.1 libdemo.so.1.0\nlib64 lib\n";
    assert_eq!(printed(&project, script), expected);
}

#[test]
fn a_cuda_image_looks_for_the_driver_where_kubernetes_mounts_it() {
    let needs = "BuildRequires: cuda-cudart-12-6\nRequires: cuda-cudart-12-6";
    let project = Project::of_specs(&[("it", &small_spec("it", needs, "touch a"))]);
    export(&project, &["oci", "it"]);
    let script = "skopeo --tmpdir \"$PWD\" inspect --config oci-archive:it.oci.tar | grep LD_LIB";
    let told = printed(&project, script);
    assert!(told.contains(":/usr/local/nvidia/lib64\""), "{told}");
}
