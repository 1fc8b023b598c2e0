//! Folders, results and the page.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use fs_err as fs;
use fs_err::os::unix::fs::symlink;
use serde_json::Value;

use crate::support::{Project, small_spec};

/// Each finding as `file cause`.
fn findings(project: &Project, a: &str, b: &str) -> Vec<String> {
    let ran = project
        .run(&["diff", "--json", a, b])
        .failed_with(&["differ"]);
    let json: Value = serde_json::from_str(&ran.stdout).unwrap();
    let line = |it: &Value| {
        ["file", "cause"]
            .map(|key| it[key].as_str().unwrap())
            .join(" ")
    };
    json["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn modes_links_kinds_and_missing_files_count() {
    let project = Project::empty();
    for (side, mode) in [("a", 0o644), ("b", 0o755)] {
        project.write(&format!("{side}/same"), "same");
        project.write(&format!("{side}/script"), "exit");
        let script = project.path(&format!("{side}/script"));
        fs::set_permissions(script, Permissions::from_mode(mode)).unwrap();
        project.write(&format!("secret-{side}"), side);
        symlink(
            format!("../secret-{side}"),
            project.path(&format!("{side}/link")),
        )
        .unwrap();
    }
    project.write("a/kind", "");
    fs::create_dir(project.path("b/kind")).unwrap();
    project.write("a/gone/deep/file", "");
    project.write("b/new", "");

    let expected = [
        "gone missing",
        "kind kind",
        "link link",
        "new missing",
        "script mode",
    ];
    assert_eq!(findings(&project, "a", "b"), expected);
    assert_eq!(findings(&project, "a", "b/same"), [" kind"]);
    project
        .run(&["diff", "a", "a"])
        .succeeded()
        .said(&["identical"]);
    project.run(&["diff", "a/same", "b/same"]).succeeded();
    project
        .run(&["diff", "a", "absent"])
        .failed_with(&["absent"]);
}

#[test]
fn two_results_are_compared_through_their_links_into_the_store() {
    let spec = small_spec("viewed", "", "echo same >same\necho %{word} >word");
    let project = Project::of_specs(&[("viewed", &spec)]);
    for word in ["one", "two"] {
        project.build(&["viewed", "--define", &format!("word {word}"), "-o", word]);
    }
    assert_eq!(
        findings(&project, "one", "two"),
        ["share/viewed/word unknown"]
    );
}

#[test]
fn names_and_contents_stay_text_in_the_page_and_the_terminal() {
    let project = Project::empty();
    let name = "<img src=x onerror=alert(1)>\x1b[2J";
    project.write(&format!("a/{name}"), "</pre><script>one</script>");
    project.write(&format!("b/{name}"), "</pre><script>two</script>");
    let ran = project.run(&["diff", "a", "b", "--html", "page.html"]);
    let text = ran.failed_with(&["differ"]).stdout;
    assert!(
        text.contains("\\u{1b}[2J") && !text.contains('\x1b'),
        "{text}"
    );

    let page = project.read("page.html");
    assert!(page.contains("&lt;img src=x") && page.contains("&lt;script&gt;two"));
    for markup in ["<img", "<script", "<link", "://"] {
        assert!(!page.contains(markup), "{markup}");
    }
}

#[test]
fn a_debug_file_and_its_links_do_not_drown_a_changed_function() {
    let script = "echo 'int answer(void) { return %{answer}; }' >answer.c\n\
                  gcc -O1 -g -shared -fPIC -Wl,--build-id -o libanswer.so answer.c && rm answer.c";
    let spec = small_spec("answer", "BuildRequires: gcc", script);
    let spec = spec.replace("%install", "%prep\n%setup -q -c -T\n%build\n%install");
    let project = Project::of_specs(&[("answer", &spec)]);
    for answer in ["42", "43"] {
        project.build(&[
            "answer",
            "--define",
            &format!("answer {answer}"),
            "-o",
            answer,
        ]);
    }
    assert!(project.path("42/lib/debug/.build-id").exists());
    assert_eq!(
        findings(&project, "42", "43"),
        ["share/answer/libanswer.so unknown"]
    );
}
