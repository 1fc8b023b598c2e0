//! A project's mirrors change nothing for other projects, and read nothing else of the user's.

use super::archive::Archive;
use crate::support::small_spec;

#[test]
fn an_index_from_one_projects_mirror_is_not_used_by_another() {
    let archive = Archive::with(&[]);
    archive.publish_conda(&["cuda-nvtx 12.6.77 h0_0"]);
    let spec = small_spec("a", "BuildRequires: cuda-nvtx-12-6", "touch file");
    archive.project(&[("a", &spec)]).run(&["lock"]).succeeded();

    for repository in ["conda-forge", "debian"] {
        let other = archive.project(&[("a", &spec)]);
        let named = format!("\n{repository} = ");
        other.edit(
            "specnix.toml",
            &named,
            &format!("{named}'http://127.0.0.1:1' # "),
        );
        other.run(&["lock", "--offline"]).failed_with(&["offline"]);
    }
}

#[test]
fn a_projects_folder_mirror_gives_no_file_from_outside_it() {
    let archive = Archive::with(&[]);
    archive.write(
        "pypi/simple/x/index.html",
        b"<a href='../../packages/x-1.tar.gz'>x</a>",
    );
    archive.write("home/packages/x-1.tar.gz", b"private");
    let [index, home] =
        ["pypi", "home"].map(|it| format!("'file://{}'", archive.path(it).display()));
    let lock = |addresses: &str| {
        let project =
            archive.project(&[("a", &small_spec("a", "Source0: x-1.tar.gz", "touch file"))]);
        let source = "sources = { Source0 = 'x' }\n[sources.x]\npypi = 'x'\nversion = '1'\nfile = 'x-1.tar.gz'";
        project.edit("specnix.toml", "[mirrors]", &format!("{source}\n[mirrors]"));
        project.edit("specnix.toml", &index, &format!("[{addresses}]"));
        project.run(&["lock"])
    };
    lock(&format!("{home}, {index}")).failed_with(&["its one address"]);
    std::os::unix::fs::symlink(archive.path("home/packages"), archive.path("pypi/packages"))
        .unwrap();
    lock(&index).failed_with(&["through no link"]);
    fs_err::remove_file(archive.path("pypi/packages")).unwrap();
    archive.write("pypi/packages/x-1.tar.gz", b"public");
    lock(&index).succeeded();
}

#[test]
fn nor_does_it_give_a_wheels_metadata_through_a_link() {
    let archive = Archive::with(&[]);
    archive.publish_conda(&["python 3.13.1 h0_0_cp313"]);
    let file = "packages/x-1-py3-none-any.whl";
    archive.write(
        "pypi/simple/x/index.html",
        format!("<a href='../../{file}'>").as_bytes(),
    );
    archive.write(&format!("home/{file}"), b"private");
    std::os::unix::fs::symlink(archive.path("home/packages"), archive.path("pypi/packages"))
        .unwrap();
    let spec = small_spec("a", "BuildRequires: cpython(3.13) pypi(x)", "touch file");
    let locked = archive.project(&[("a", &spec)]).run(&["lock"]);
    locked.failed_with(&["through no link"]);
}
