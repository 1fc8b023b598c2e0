//! Finds the repositories that `%prep` clones, and the commit that it wants of each.
//!
//! `git checkout NAME` is read as naming a commit. `git init` with `git fetch` is not seen as a
//! clone, and a clone that is moved to another folder is lost from sight.

use std::path::{Path, PathBuf};

use specnix_base::path::enter;

use super::names::repository_name;
use super::shell::Command;

/// Options of `git` and of its `clone`, `fetch` and `checkout` whose value is the next word.
const TAKE_VALUES: [&str; 15] = [
    "-C",
    "-c",
    "-b",
    "-B",
    "-j",
    "-o",
    "--branch",
    "--config",
    "--depth",
    "--filter",
    "--jobs",
    "--origin",
    "--reference",
    "--revision",
    "--shallow-since",
];

/// A `git clone` in `%prep`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitClone {
    /// The repository.
    pub url: String,
    /// What `%prep` ends up at: the last commit that it checks out, else its branch, else `HEAD`.
    pub rev: String,
    /// The branch or tag that it clones, if it says one.
    pub branch: Option<String>,
    /// The line of the spec.
    pub line: usize,
}

/// A clone, while the script is being followed.
struct Followed {
    clone: GitClone,
    folder: PathBuf,
    fetched: Option<String>,
}

/// What the shell computes is left out here, and is refused as not pinned during the build.
pub(super) fn find(commands: &[Command]) -> Vec<GitClone> {
    let mut clones = Vec::new();
    let (mut folder, mut outer) = (PathBuf::from("/build"), Vec::new());
    for command in commands {
        let words: Vec<_> = command.words.iter().map(String::as_str).collect();
        match words[..] {
            ["%setup" | "%autosetup", ..] => folder = PathBuf::from("/build/top"),
            ["cd", .., to] => folder = enter(&folder, to),
            ["pushd", to] => {
                let inner = enter(&folder, to);
                outer.push(std::mem::replace(&mut folder, inner));
            }
            ["("] => outer.push(folder.clone()),
            ["popd" | ")"] => folder = outer.pop().unwrap_or(folder),
            ["git", ref arguments @ ..] => follow(arguments, &folder, command.line, &mut clones),
            _ => {}
        }
    }
    clones.into_iter().map(|followed| followed.clone).collect()
}

fn follow(arguments: &[&str], folder: &Path, line: usize, clones: &mut Vec<Followed>) {
    let value_of = |names: &[&str]| {
        let mut words = arguments.iter().enumerate();
        words.find_map(|(at, word)| match word.split_once('=') {
            Some((name, value)) => names.contains(&name).then_some(value),
            None if names.contains(word) => arguments.get(at + 1).copied(),
            None => None,
        })
    };
    let folder = enter(folder, value_of(&["-C"]).unwrap_or("."));
    let operands = operands(arguments);
    if operands.iter().take(2).any(|it| it.contains(['$', '`'])) {
        return;
    }
    if let ["clone", url, ref place @ ..] = operands[..]
        && (url.contains("://") || url.contains('@'))
    {
        let branch = value_of(&["-b", "--branch", "--revision"]);
        let named = repository_name(url);
        clones.push(Followed {
            clone: GitClone {
                url: url.to_owned(),
                rev: branch.unwrap_or("HEAD").to_owned(),
                branch: branch.map(str::to_owned),
                line,
            },
            folder: enter(&folder, place.first().unwrap_or(&named)),
            fetched: None,
        });
    }
    let Some(here) = clones.iter_mut().rfind(|clone| clone.folder == folder) else {
        return;
    };
    match operands[..] {
        ["fetch", _, .., rev] => here.fetched = rev.split(':').next().map(str::to_owned),
        ["reset" | "checkout" | "switch", rev] if !arguments.contains(&"--") => {
            let moved_to = match rev {
                "HEAD" | "." => None,
                "FETCH_HEAD" => here.fetched.as_deref(),
                _ => Some(rev.trim_start_matches("origin/")),
            };
            here.clone.rev = moved_to.unwrap_or(&here.clone.rev).to_owned();
        }
        _ => {}
    }
}

/// The words that are neither options nor their values.
fn operands<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if TAKE_VALUES.contains(word) {
            words.next();
        } else if !word.starts_with('-') {
            operands.push(*word);
        }
    }
    operands
}

#[cfg(test)]
mod tests {
    use specnix_spec::Line;

    use super::super::shell::commands;
    use super::*;

    fn found(script: &str) -> Vec<String> {
        let lines = script.lines().zip(1..);
        let lines: Vec<_> = lines
            .map(|(text, number)| Line {
                text: text.into(),
                number,
            })
            .collect();
        let clones = find(&commands(&lines)).into_iter();
        clones
            .map(|clone| format!("{}: {}#{}", clone.line, clone.url, clone.rev))
            .collect()
    }

    #[test]
    fn the_commit_is_the_one_that_the_script_ends_at() {
        let clone = "%setup -T -c -n a\ngit clone --depth 1 -n -b main https://a.test/a.git .\n";
        for (rest, rev) in [
            ("", "main"),
            (
                "git fetch --depth 1 origin abc1\ngit reset --hard abc1",
                "abc1",
            ),
            (
                "git fetch origin tag v1 2>&1 && git checkout -q FETCH_HEAD",
                "v1",
            ),
            (
                "git checkout -b work origin/next >/dev/null # not abc2",
                "next",
            ),
            (
                "git checkout -- file; git checkout .; git checkout $(cat id)",
                "main",
            ),
            (
                "(cd sub; git checkout abc3)\nif true; then git checkout 'v 2'; fi",
                "v 2",
            ),
        ] {
            let expected = format!("2: https://a.test/a.git#{rev}");
            assert_eq!(found(&format!("{clone}{rest}")), [expected], "{rest}");
        }
    }

    #[test]
    fn each_of_several_clones_gets_its_own_commit() {
        let script = "A=1 git clone \\\n  --branch=v1 https://a.test/a.git\n\
                      git -c x=y clone https://a.test/b deps/b\n\
                      git clone https://a.test/c\n\
                      pushd deps/b\ngit checkout b1\ncd ../../a\ngit checkout a1\npopd";
        let expected = [
            "1: https://a.test/a.git#a1",
            "3: https://a.test/b#b1",
            "4: https://a.test/c#HEAD",
        ];
        assert_eq!(found(script), expected);
    }

    #[test]
    fn comments_text_and_local_clones_need_no_pin() {
        let script = "# git clone https://a.test/a\necho 'x; git clone https://a.test/a'\n\
                      git clone ../a b\ngit clone $BASE/a.git";
        assert_eq!(found(script), [""; 0]);
    }
}
