//! `specnix eval`: agreement with real rpm, messages, limits and confinement.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, Ran, repository};

const TAGS: &str = "Name: n\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\n";

/// A folder with `a.spec`: the usual tags, a description on line 6, and then `body`.
fn with_spec(body: &str) -> Project {
    let folder = Project::plain();
    folder.write("a.spec", format!("{TAGS}%description\n{body}\n"));
    folder
}

fn eval(folder: &Project, arguments: &[&str]) -> Ran {
    let mut command = folder.command(&[&["eval"], arguments].concat());
    Ran::of(command.env("SECRET", "swordfish"))
}

fn expand(folder: &Project, text: &str) -> String {
    let ran = eval(folder, &["a.spec", "--expand", text]).succeeded();
    ran.stdout.trim_end().into()
}

/// The fields that both programs give, with dependencies as sets and blank script lines dropped.
fn comparable(answer: &Value) -> Value {
    if answer.get("error").is_some() {
        return json!("rejected");
    }
    let set = |list: &Value| -> BTreeSet<String> { serde_json::from_value(list.clone()).unwrap() };
    let package = |p: &Value| {
        json!([
            p["name"],
            p["arch"],
            p["summary"],
            p["license"],
            set(&p["requires"]),
            set(&p["provides"])
        ])
    };
    let script = |name: &str| -> Vec<&str> {
        let lines = answer["sections"][name]
            .as_str()
            .unwrap_or_default()
            .lines();
        lines
            .map(str::trim_end)
            .filter(|line| !line.is_empty())
            .collect()
    };
    json!({
        "label": [answer["name"], answer["version"], answer["release"]],
        "epoch": answer["epoch"].to_string().trim_matches('"'),
        "build_requires": set(&answer["build_requires"]),
        "files": [answer["sources"], answer["patches"]],
        "packages": answer["packages"].as_array().unwrap().iter().map(package).collect::<Vec<_>>(),
        "scripts": (["prep", "build", "install", "check"].map(script)),
    })
}

/// Evaluates each case of a file as `save` writes it, and compares with rpm's recorded answer.
fn assert_agrees_with_rpm(topic: &str, save: fn(String) -> String) {
    let data = repository("tests/data/specs").join(topic);
    let cases = fs_err::read_to_string(data.with_extension("cases")).unwrap();
    let recorded = fs_err::read_to_string(data.with_extension("jsonl")).unwrap();
    let folder = Project::plain();
    let mut names = Vec::new();
    for case in cases.split("\n#: ").skip(1) {
        let (title, body) = case.split_once('\n').unwrap();
        let tags = if body.contains("Name:") { "" } else { TAGS };
        folder.write(title, save(format!("{tags}{body}")));
        names.push(title);
    }
    let run = eval(
        &folder,
        &[&["--json", "--profile", "none"], names.as_slice()].concat(),
    );
    assert_eq!(run.stdout.lines().count(), names.len(), "{}", run.stderr);
    assert_eq!(recorded.lines().count(), names.len());
    let mut differences = Vec::new();
    for (got, expected) in run.stdout.lines().zip(recorded.lines()) {
        let [got, expected] =
            [got, expected].map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert_eq!(got["file"], expected["case"]);
        assert_eq!(
            expected.get("error").is_some(),
            topic == "rejected",
            "{expected}"
        );
        if comparable(&got) != comparable(&expected) {
            differences.push(format!("specnix: {got}\nrpm:     {expected}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn macros_expand_as_in_rpm() {
    assert_agrees_with_rpm("macros", |text| text);
}

#[test]
fn tags_and_sections_are_read_as_in_rpm() {
    assert_agrees_with_rpm("sections", |text| text);
}

#[test]
fn what_rpm_rejects_is_rejected() {
    assert_agrees_with_rpm("rejected", |text| text);
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    for topic in ["macros", "sections"] {
        assert_agrees_with_rpm(topic, |text| {
            format!("\u{feff}{}", text.replace('\n', "\r\n"))
        });
    }
}

#[test]
fn other_encodings_are_named() {
    let folder = Project::plain();
    let utf16: Vec<u8> = TAGS.encode_utf16().flat_map(u16::to_le_bytes).collect();
    folder.write("wide.spec", utf16);
    eval(&folder, &["wide.spec"]).failed_with(&["wide.spec", "UTF-16", "save it as UTF-8"]);
    folder.write("latin.spec", b"# caf\xe9\nName: n\nSummary: caf\xe9\n");
    eval(&folder, &["latin.spec"]).failed_with(&["latin.spec:3", "not valid UTF-8"]);
}

#[test]
fn options_act_as_rpms_do() {
    let folder = with_spec("%bcond a 0\n%bcond b 1\n%package x\nExcludeArch: aarch64");
    folder.write("own.macros", "# a comment\n%own one \\\ntwo\n%gone 1\n");
    let text = "%{with a}%{with b} %own %{?gone}. %given %_isa";
    let options =
        "a.spec --with a --without b --macros own.macros --undefine gone --target aarch64";
    let mut args: Vec<_> = options.split(' ').collect();
    args.extend(["--define", "given a b", "--expand", text]);
    let run = eval(&folder, &args);
    assert_eq!(run.stdout, "10 one \ntwo . a b (aarch-64)\n");
    run.succeeded()
        .said(&["`ExcludeArch: aarch64` rules out aarch64"]);
    let wrong = eval(&folder, &["a.spec", "--define", "a=1"]);
    assert_eq!(wrong.said(&["a name, a space and a body"]).code, Some(2));
}

#[test]
fn an_error_shows_the_use_and_the_definition_of_its_macro() {
    let folder = with_spec("%define half() %[%1 / 0]\n\n\n\n%build\necho %{half 4}");
    let parts = [
        "a.spec:12",
        "divides by zero",
        "echo %{half 4}",
        "a.spec:7: `%half` is defined here",
    ];
    eval(&folder, &["a.spec"]).failed_with(&parts);
}

#[test]
fn a_failing_command_warns_that_flags_became_empty() {
    let folder = with_spec("%global optflags %(echo \"%{optflags} | sed 's|-g||')");
    let run = eval(&folder, &["a.spec", "--expand", "[%optflags]"]);
    assert_eq!(run.stdout, "[]\n");
    run.succeeded().said(&[
        "a.spec:7",
        "the flags in `%optflags` became empty",
        "unexpected EOF",
    ]);
}

#[test]
fn only_real_undefined_macros_are_warned_of() {
    let script = "%build\n# %old\nprintf '%s' $(date +%Y) ${x%yyy} %%{plain}\nmake \\\n  %{flags}";
    let run = eval(&with_spec(script), &["a.spec"]);
    let run = run.succeeded().said(&["a.spec:11: `%flags` is undefined"]);
    assert_eq!(
        run.stderr.matches("is undefined").count(),
        1,
        "{}",
        run.stderr
    );
}

#[test]
fn includes_come_from_beside_the_spec_or_from_sources() {
    let folder = Project::plain();
    let body =
        "Source1: b.inc\n%include a.inc\n%include %{SOURCE1}\n%{load:%{_sourcedir}/c.macros}\n";
    folder.write("SPECS/a.spec", format!("{TAGS}{body}"));
    folder.write("SPECS/a.inc", "%global a 1\r\n");
    folder.write("SOURCES/b.inc", "%global b 2");
    folder.write("SOURCES/c.macros", "%c 3\n");
    assert_eq!(
        eval(&folder, &["SPECS/a.spec", "--expand", "%a%b%c"]).stdout,
        "123\n"
    );

    folder.write("secret", "%global a swordfish\n");
    let secret = folder.path("secret");
    std::os::unix::fs::symlink(&secret, folder.path("SPECS/link")).unwrap();
    for path in ["../secret", "link", secret.to_str().unwrap()] {
        folder.write("SPECS/a.spec", format!("{TAGS}%include {path}\n"));
        eval(&folder, &["SPECS/a.spec"]).failed_with(&["a.spec:6", "beside the spec"]);
    }
}

#[test]
fn commands_and_lua_cannot_reach_the_users_files_or_environment() {
    let folder = with_spec("");
    folder.write("secret", "swordfish");
    let dir = folder.dir().display();
    for text in [
        format!("%(cat {dir}/secret secret; echo x >{dir}/written; echo $SECRET)"),
        format!("%{{lua:print(io.popen('cat {dir}/secret; echo x >{dir}/written'):read('a'))}}"),
        format!("%{{lua:return io.open('{dir}/secret') or io.open('{dir}/written', 'w') or ''}}"),
        format!("%{{lua:os.remove('{dir}/secret') posix.unlink('{dir}/secret')}}"),
        "%{lua:return dofile or loadfile or debug or package or os.getenv('SECRET') or ''}".into(),
        "%{getenv:SECRET}".into(),
    ] {
        assert_eq!(expand(&folder, &text), "", "{text}");
    }
    assert!(folder.path("secret").exists());
    assert!(!folder.path("written").exists());
}

#[test]
fn commands_have_no_network() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let text = format!("%( (: </dev/tcp/127.0.0.1/{port}) && echo open || echo closed)");
    assert_eq!(expand(&with_spec(""), &text), "closed");
}

#[test]
fn the_clock_is_fixed() {
    let text = "%(date +%%F) %(date -d 2020-02-03 +%%F) %{lua:print(os.date('%F'), os.time())}";
    assert_eq!(
        expand(&with_spec(""), text),
        "2025-01-01 2020-02-03 2025-01-01\t1735689600"
    );
}

#[test]
fn runaway_text_stops_at_a_limit() {
    let doubling = |seed: &str| {
        let steps = (1..40).map(|i| format!("%define m{i} %m{0}%m{0}\n", i - 1));
        format!("%define m0 {seed}\n{}%m39", steps.collect::<String>())
    };
    for (body, message) in [
        ("%define a %a\n%a".into(), "macros nest more than 64 deep"),
        (
            "%define a %{lua:print(macros.a)}\n%a".into(),
            "nest more than 64 deep",
        ),
        (
            format!("%if {}1", "(".repeat(100_000)),
            "expressions nest more than 64 deep",
        ),
        (
            "%include a.spec".into(),
            "included files nest more than 64 deep",
        ),
        (doubling(&"x".repeat(1000)), "more than 128 MiB"),
        (doubling("%{nil}"), "more than 128 MiB"),
        ("#".repeat(17 << 20), "larger than 16 MiB"),
        (
            "%{lua:print(('x'):rep(1 << 30))}".into(),
            "more than 64 MiB",
        ),
        ("%(yes)".into(), "printed more"),
    ] {
        eval(&with_spec(&body), &["a.spec"]).failed_with(&[message]);
    }
}

#[test]
fn endless_lua_stops_even_where_no_hook_runs() {
    let folder = with_spec("%{lua:while true do pcall(function() while true do end end) end}");
    let matching = "%{lua:string.find(('a'):rep(9999), ('.-'):rep(30) .. 'b')}";
    folder.write("b.spec", matching);
    let parts = [
        "a.spec:7: Lua ran for more than 5 seconds",
        "b.spec:1: Lua ran for more",
    ];
    eval(&folder, &["a.spec", "b.spec"]).failed_with(&parts);
}

#[test]
fn an_endless_command_stops() {
    let run = eval(&with_spec("%(while :; do sleep 1; done)"), &["a.spec"]);
    run.failed_with(&["a.spec:7", "more than 10 seconds"]);
}
