//! A written spec that asks for a Python and for wheels.

use specnix_base::digest::Digest;
use tar::EntryType::{Directory, Regular, Symlink};

use crate::support::nix::Nix;
use crate::support::packages::wheel;
use crate::support::{Project, small_spec};

#[test]
fn wheels_are_installed_alike_under_both_executors() {
    let points =
        "[console_scripts]\r\nby-point = tool:Main.run [x]\r\n[other]\r\nnot-this = tool:x\r\n";
    let module = "class Main:\n def run(): import moved, é; print(__file__)";
    let bytes = wheel(&[
        (Regular, "tool.py", 0o600, module),
        (Regular, "é/__init__.py", 0o755, ""),
        (Directory, "empty/", 0o755, ""),
        (Symlink, "link", 0o777, "/etc/passwd"),
        (Regular, "tool-1.data/platlib/moved.py", 0o644, ""),
        (
            Regular,
            "tool-1.data/scripts/by-script",
            0o644,
            "#!python\nprint(1 + 1)",
        ),
        (Regular, "tool-1.data/headers/tool.h", 0o644, ""),
        (Regular, "tool-1.data/data/share/tool", 0o644, ""),
        (Regular, "tool-1.dist-info/METADATA", 0o644, "Name: tool\n"),
        (Regular, "tool-1.dist-info/entry_points.txt", 0o644, points),
    ]);
    let install = "exec >said; by-point; by-script; [ ! -e /usr/bin/not-this ]
        python3 -c 'import sys, sysconfig, ssl, sqlite3; print(sys.version[:4], sysconfig.get_path(\"include\"))'
        cd /usr/lib/cpython; ls include/python/tool.h share/tool
        find site-packages -mindepth 1 \\( -type l -o -type d -empty -o -type f -perm -100 \\)";
    let spec = small_spec("a", "BuildRequires: cpython(3.13) pypi(tool) >= 1", install);
    let project = Project::of_specs(&[("a", &spec)]);
    project.copy("derivations/templates/flake.nix", "flake.nix");
    let file = "packages/tool-1-py3-none-any.whl";
    project.write(&format!("index/{file}"), &bytes);
    let link = format!("<a href=../../{file}#sha256={}>", Digest::of(bytes));
    project.write("index/simple/tool/index.html", link);
    let index = url::Url::from_file_path(project.path("index")).unwrap();
    let manifest = project.read("specnix.toml") + &format!("[mirrors]\npypi = '{index}'\n");
    project.write("specnix.toml", manifest);

    project.run(&["lock", "--results"]).succeeded();
    let report = project.build(&["a"]);
    assert_eq!(
        project.read("result/share/a/said"),
        "/usr/lib/cpython/site-packages/tool.py\n2\n3.13 /usr/lib/cpython/include/python\n\
         include/python/tool.h\nshare/tool\nsite-packages/é/__init__.py\n"
    );
    let nix = Nix::new();
    nix.fetch(&project, "a");
    nix.assert_same_payloads(&project, &report["targets"][0]);
}
