//! What supplies a tag, and when that is a replacement.

use specnix_manifest::Readable;
use specnix_resolve::sources::{Content, Request, Sources};
use specnix_spec::Source;

use super::{Project, assert_holds};
use crate::support::told;

const URL: &str = "https://a.test/hello-1.0.tar.gz";

fn supplier(sources: &Sources, name: &str) -> String {
    match sources.files[name].whole().unwrap() {
        Content::Local(local) => local.path.clone(),
        Content::Remote(remote) => remote.to_string(),
    }
}

#[test]
fn a_file_is_found_beside_the_spec_before_the_sources_folder() {
    let project = Project::new(Some("hello.c"), "");
    for place in ["SOURCES/hello.c", "SPECS/hello.c"] {
        project.write(place, "");
        let sources = project.choose().unwrap();
        assert_eq!(supplier(&sources, "hello.c"), place);
        assert_eq!(sources.replacements, []);
    }
}

#[test]
fn the_fix_for_a_missing_patch_works_and_exact_sources_refuses_it() {
    let mut project = Project::new(None, "");
    let location = "fp16.patch".to_owned();
    project
        .spec
        .patches
        .insert(0, Source { location, line: 20 });
    let message = told(&project.choose().unwrap_err());
    assert_holds(&message, "SPECS/hello.spec:20: Patch0 names `fp16.patch`");
    assert_holds(&message, "sources.Patch0 = \"stand-in\"");

    let entry = message.split_once("[sources.stand-in]").unwrap().1;
    project.write("<a file of the project>", "");
    project.supply("Patch0", entry.split_once("and in the target").unwrap().0);
    assert_eq!(
        project.choose().unwrap().replacements[0].to_string(),
        "Patch0 (fp16.patch) is replaced by <a file of the project>: <the reason>"
    );
    let refusal = told(&project.choose_exactly().unwrap_err());
    assert_holds(&refusal, "--exact-sources refuses [sources.stand-in]");
}

#[test]
fn a_replacement_must_be_stated_and_lapses_when_the_spec_moves_on() {
    let mut project = Project::new(Some(URL), "");
    project.write("tree/hello.c", "");
    project.supply("source", "path = 'tree'");
    assert_holds(
        &told(&project.choose().unwrap_err()),
        &format!("replaces = \"{URL}\""),
    );

    project.supply(
        "SOURCE0",
        &format!("path = 'tree'\nreplaces = ['x', '{URL}']\nwhy = 'w'"),
    );
    assert_eq!(project.choose().unwrap().replacements[0].replaces, URL);

    project.spec.sources.get_mut(&0).unwrap().location = URL.replace("1.0", "1.1");
    let message = told(&project.choose().unwrap_err());
    assert_holds(
        &message,
        "1.1.tar.gz`, but [sources.stand-in] replaces `x` or",
    );
}

#[test]
fn a_local_copy_of_a_url_is_shown_as_a_replacement() {
    let project = Project::new(Some(URL), "");
    project.write("SPECS/hello-1.0.tar.gz", "");
    assert_eq!(
        project.choose().unwrap().replacements[0].with,
        ["SPECS/hello-1.0.tar.gz"]
    );
    let exact = project.choose_exactly().unwrap();
    assert_eq!(supplier(&exact, "hello-1.0.tar.gz"), format!("url {URL}"));
}

#[test]
fn a_bare_name_may_be_located_unless_the_file_is_there_or_is_another() {
    let mut project = Project::new(Some("hello.tar.gz"), "");
    project.write("tree/other.tar.gz", "");
    project.supply("Source0", "path = 'tree/other.tar.gz'");
    assert_holds(&told(&project.choose().unwrap_err()), "does not say why");
    project.supply("Source0", "path = 'tree'");
    assert_eq!(project.choose_exactly().unwrap().replacements, []);
    project.write("SPECS/hello.tar.gz", "");
    assert_holds(&told(&project.choose().unwrap_err()), "does not say why");
}

#[test]
fn a_binding_that_fits_nothing_is_an_error() {
    let mut project = Project::new(Some(URL), "");
    project.supply("Source10", "path = 'tree'");
    assert_holds(&told(&project.choose().unwrap_err()), "use one of: Source0");
    project.target.sources = [("Source0".into(), "typo".into())].into();
    assert_holds(
        &told(&project.choose().unwrap_err()),
        "[sources.typo], which the manifest does not have",
    );
}

#[test]
fn a_file_outside_the_project_is_an_error_even_behind_a_link() {
    let project = Project::new(Some("hello.c"), "");
    project.write("SOURCES/hello.c", "");
    let inner = Request {
        project_dir: &project.folder.path().join("SPECS"),
        spec_path: "hello.spec".as_ref(),
        readable: &Readable::default().with_project(&project.source_dirs[0]),
        ..project.request()
    };
    assert_holds(
        &told(&Sources::choose(&inner).unwrap_err()),
        "outside the project",
    );
    let standalone = Sources::choose(&Request {
        readable: &project.readable,
        ..inner
    });
    assert_eq!(
        supplier(&standalone.unwrap(), "hello.c"),
        "../SOURCES/hello.c"
    );

    std::os::unix::fs::symlink("../SOURCES/hello.c", inner.project_dir.join("hello.c")).unwrap();
    assert_holds(
        &told(&Sources::choose(&inner).unwrap_err()),
        "outside the project",
    );
    assert_eq!(
        supplier(&project.choose().unwrap(), "hello.c"),
        "SOURCES/hello.c"
    );
}

#[test]
fn a_tree_is_packed_under_the_folder_that_setup_enters() {
    for (prep, top) in [
        ("%setup -q", "hello-1.0"),
        ("%autosetup -p1 -S git -n 'my src'", "my src"),
        ("%setup -qnsrc/sub -a 1", "src"),
        ("%setup -n src -qc", "."),
        ("%setup -q # -n 'rpm#s'", "rpm#s"),
        ("tar xf v1.tar.gz", "v1"),
    ] {
        let mut project = Project::new(Some("v1.tar.gz"), prep);
        project.write("tree/hello.c", "");
        project.supply("Source0", "path = 'tree'");
        assert_eq!(
            project.choose().unwrap().files["v1.tar.gz"].top,
            top,
            "{prep}"
        );
    }
}
