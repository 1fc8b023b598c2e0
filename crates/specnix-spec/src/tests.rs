//! Seeded properties of the evaluator, and what only the library shows.

use fastrand::Rng;

use super::*;

const TAGS: &str = "Name: n\nVersion: 1\nRelease: 1\n";

/// Pieces that are likely to meet in ways that nobody planned.
const PIECES: &str = "%|%%|%{|%[|%(|{|}|(|)|[|]|\\|\n|\n|\n| | |?|!|:|-|*|#|\"|a|b|é|1|0|%a|%{?a:|\
    %define a|%global b |%undefine a|%define b(x:) |%{expand:|%{quote:|%{shrink:|%{dirname:|%dnl|\
    \n%if |\n%else\n|\n%endif\n|\n%elif |\n%build\n|\n%prep\n|\n%setup |\n%package |\n%files |\
    \nRequires: | or | >= |\nSource1: |\nBuildArch: noarch\n|\n%changelog\n* Mon Jan |&&|v\"";

/// A host that refuses every command and file.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("this evaluation has no shell and no files")]
struct Isolated;

impl Host for Isolated {
    fn shell(&mut self, _command: &str, _files: &[SourceFile]) -> Result<ShellOutput, HostError> {
        Err(Box::new(Self))
    }

    fn read(&mut self, _path: &str) -> Result<Vec<u8>, HostError> {
        Err(Box::new(Self))
    }
}

fn jumble(rng: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split('|').collect();
    (0..rng.usize(..25))
        .map(|_| pieces[rng.usize(..pieces.len())])
        .collect()
}

fn bare() -> Options {
    Options {
        profile: Profile::None,
        ..Options::default()
    }
}

fn run(body: &str, options: &Options) -> Result<Spec, Error> {
    let file = SpecFile::new("a.spec", format!("{TAGS}{body}"));
    evaluate(&file, options, &mut Isolated).map(|evaluated| evaluated.spec)
}

fn expand(text: &str) -> String {
    macros::Expander::new(&mut Isolated).expand(text).unwrap()
}

#[test]
fn any_text_gives_a_result_or_an_error_with_a_line_and_the_same_with_crlf() {
    let mut rng = Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..1000 {
        let body = format!("%build\n{}", jumble(&mut rng));
        let [plain, crlf] =
            [body.clone(), body.replace('\n', "\r\n")].map(|text| run(&text, &bare()));
        assert_eq!(format!("{plain:?}"), format!("{crlf:?}"), "{body}");
        match plain {
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.line().is_some(), "{error} for {body}"),
        }
    }
    assert!((100..900).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn doubling_each_percent_sign_protects_any_text() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..1000 {
        let text = jumble(&mut rng);
        assert_eq!(expand(&text.replace('%', "%%")), text);
    }
}

#[test]
fn arithmetic_matches_rusts() {
    fn tree(rng: &mut Rng, depth: u32) -> (String, i32) {
        if depth == 0 {
            let number = rng.i32(-50..50);
            return (number.to_string(), number);
        }
        let ((left, a), (right, b)) = (tree(rng, depth - 1), tree(rng, depth - 1));
        match rng.u8(..5) {
            0 => (
                format!("({left} + {right} * 3)"),
                a.wrapping_add(b.wrapping_mul(3)),
            ),
            1 => (
                format!("({left} - {right} - 1)"),
                a.wrapping_sub(b).wrapping_sub(1),
            ),
            2 => (format!("{left} * {right}"), a.wrapping_mul(b)),
            3 => (format!("({left} < {right} ? {left} : {right})"), a.min(b)),
            _ => (format!("({left} || {right})"), if a == 0 { b } else { a }),
        }
    }
    let mut rng = Rng::with_seed(3);
    for _ in 0..300 {
        let (text, value) = tree(&mut rng, 3);
        assert_eq!(expand(&format!("%[{text}]")), value.to_string(), "{text}");
    }
}

#[test]
fn a_printed_requirement_parses_to_itself() {
    fn tree(rng: &mut Rng, depth: u32) -> Requirement {
        if depth == 0 || rng.bool() {
            return Requirement::Plain {
                name: rng
                    .choice(["a", "cmake(b)", "c(d)(64bit)", "or"])
                    .unwrap()
                    .into(),
                bound: rng
                    .bool()
                    .then(|| (Comparison::LessOrEqual, "1:2~a-3".into())),
            };
        }
        let shapes = [
            (Operator::And, 3),
            (Operator::Or, 2),
            (Operator::If, 3),
            (Operator::Without, 2),
        ];
        let (operator, count) = rng.choice(shapes).unwrap();
        let operands = (0..count).map(|_| tree(rng, depth - 1)).collect();
        Requirement::Rich { operator, operands }
    }
    let mut rng = Rng::with_seed(4);
    for _ in 0..500 {
        let requirement = tree(&mut rng, 3);
        assert_eq!(
            Requirement::parse(&requirement.to_string()),
            Ok(requirement)
        );
    }
}

#[test]
fn an_override_beats_the_spec_and_is_recorded_only_if_read() {
    let mut options = bare();
    options.overrides = [("arches", "90"), ("unread", "x")]
        .map(|(a, b)| (a.into(), b.into()))
        .into();
    let body = "%global arches 52\n%global unread y\n%undefine arches\n%build\nmake %{arches}\n";
    let spec = run(body, &options).unwrap();
    assert_eq!(
        spec.scripts[&Section::Build].last().unwrap().text,
        "make 90"
    );
    assert_eq!(Vec::from_iter(spec.used_overrides), ["arches"]);
}

#[test]
fn lines_keep_their_numbers_and_files_their_directives() {
    let body = "License: MIT\n%define two a\\\nb\n%conf\n%two\nc \\\n%if 0\nd \\\n%endif\ne\n\
        %files -f list\n# none\n%license %{name}\n";
    let spec = run(body, &bare()).unwrap();
    let numbered = |lines: &[Line]| -> Vec<String> {
        lines
            .iter()
            .map(|line| format!("{} {}", line.number, line.text))
            .collect()
    };
    assert_eq!(
        numbered(&spec.scripts[&Section::Conf]),
        ["8 a", "8 b", "9 c \\", "13 e"]
    );
    let files = spec.packages[0].files.as_ref().unwrap();
    assert_eq!(files.lists, ["list"]);
    assert_eq!(numbered(&files.lines), ["16 %license n"]);
}

#[test]
fn arch_tags_give_a_verdict() {
    for (tags, allowed) in [
        ("ExclusiveArch: aarch64 x86_64", true),
        ("ExclusiveArch: %{arm}", false),
        ("ExclusiveArch: aarch64\nExclusiveArch: x86_64", true),
        ("BuildArch: noarch\nExclusiveArch: x86_64", true),
        ("BuildArch: noarch\nExcludeArch: x86_64", false),
        ("ExcludeArch: s390x", true),
        ("ExclusiveOS: darwin", false),
    ] {
        assert_eq!(
            run(tags, &bare()).unwrap().unsupported_arch.is_none(),
            allowed,
            "{tags}"
        );
    }
}
