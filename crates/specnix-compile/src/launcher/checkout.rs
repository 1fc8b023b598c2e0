//! Spells a checkout's paths from the working folder, so that its place stays out of keys and objects.
//!
//! No hit rests on this being complete: a path that is left as it was only costs a miss elsewhere.

use std::path::{Component, Path, PathBuf};

use crate::driver::Command;

/// Options that take a path in the same word. A longer one comes before any that begins it.
const TAKE_A_PATH: [&str; 17] = [
    "--dependency-output=",
    "--dependency-target-name=",
    "--include-path=",
    "--output-file=",
    "--pre-include=",
    "--system-include=",
    "-I=",
    "-I",
    "-L",
    "-MF",
    "-MQ",
    "-MT",
    "-idirafter",
    "-iquote",
    "-isystem=",
    "-isystem",
    "-o",
];
/// Options whose next word is text, though it may look like a path.
const TAKE_TEXT: [&str; 6] = [
    "-D",
    "-B",
    "-ccbin",
    "--compiler-bindir",
    "--sysroot",
    "-isysroot",
];
/// With these, a path in the output is used later, from another folder, or the user maps paths.
const NEED_TRUE_PATHS: [&str; 9] = [
    "-coverage",
    "-emit-pch",
    "-fmodule",
    "-fprofile-",
    "-ftest-coverage",
    "-gsplit-dwarf",
    "-header",
    "-prefix-map",
    "compilation-dir",
];

/// The folder that holds a compile's working folder, source and object, its git repository and
/// `CMake`'s source folder, as far as those share more than `/`.
#[derive(Debug)]
pub(super) struct Checkout {
    pub(super) top: PathBuf,
    cwd: PathBuf,
    /// The top as the command spells it, which may be through a link.
    spelled: PathBuf,
    /// Each path of the command, as the compiler gets it and as it was given.
    paths: Vec<(String, String)>,
}

impl Checkout {
    pub(super) fn of(cwd: &Path, command: &Command) -> Self {
        let files = [&command.source, &command.output].map(|it| Some(cwd.join(it.as_ref()?)));
        let folders = (files.each_ref()).map(|it| it.as_ref()?.parent()?.canonicalize().ok());
        let source = files[0].as_deref().unwrap_or(cwd);
        let home = std::env::home_dir();
        let mut above = cwd.ancestors().filter(|it| Some(*it) != home.as_deref());
        let repository = above
            .find(|it| it.join(".git").exists())
            .map(Path::to_owned);
        let mut top = cwd;
        let known = folders
            .into_iter()
            .chain([repository, cwd.ancestors().find_map(cmake_source)]);
        for folder in known.flatten() {
            let common = top.ancestors().find(|it| folder.starts_with(it));
            top = common.filter(|it| it.parent().is_some()).unwrap_or(top);
        }
        let is_top = |it: &&Path| it.canonicalize().is_ok_and(|it| it == top);
        let spelled = source
            .ancestors()
            .filter(is_top)
            .last()
            .unwrap_or(top)
            .to_owned();
        Self {
            top: top.to_owned(),
            cwd: cwd.to_owned(),
            spelled,
            paths: Vec::new(),
        }
    }

    /// The working folder within it.
    pub(super) fn place(&self) -> String {
        let place = self.cwd.strip_prefix(&self.top).unwrap_or(&self.cwd);
        place.display().to_string()
    }

    /// Whether a command may be given relative paths.
    pub(super) fn is_movable(&self, args: &[String]) -> bool {
        let mut options = args
            .iter()
            .filter(|it| !it.starts_with("-I") && !it.starts_with("-D"));
        let needs_true_paths = |arg: &String| {
            (arg.starts_with('-') || arg.ends_with("-header"))
                && NEED_TRUE_PATHS.iter().any(|it| arg.contains(it))
        };
        self.top.parent().is_some() && !options.any(needs_true_paths)
    }

    /// Rewrites the arguments that are paths in the checkout.
    pub(super) fn make_relative(&mut self, args: &mut [String]) {
        let mut is_text = false;
        for arg in args {
            let option = TAKE_A_PATH.iter().find(|it| arg.starts_with(**it));
            let (option, path) = arg.split_at(option.map_or(0, |it| it.len()));
            let is_path =
                !is_text && !path.is_empty() && !path.starts_with('-') && !path.contains(',');
            is_text = TAKE_TEXT.contains(&arg.as_str());
            if is_path {
                let relative = self.relative(path).unwrap_or_else(|| path.to_owned());
                let rewritten = format!("{option}{relative}");
                // A header may be found beside the file that includes it.
                if Path::new(path).is_file() {
                    self.paths
                        .push((folder_of(&relative).into(), folder_of(path).into()));
                }
                self.paths.push((relative, path.to_owned()));
                *arg = rewritten;
            }
        }
    }

    fn relative(&self, path: &str) -> Option<String> {
        let within = |top| Path::new(path).strip_prefix(top).ok();
        let mut rest = within(&self.top)
            .or_else(|| within(&self.spelled))?
            .components()
            .peekable();
        let mut place = self
            .cwd
            .strip_prefix(&self.top)
            .ok()?
            .components()
            .peekable();
        while place.next_if(|it| rest.peek() == Some(it)).is_some() {
            rest.next();
        }
        let relative: PathBuf = place.map(|_| Component::ParentDir).chain(rest).collect();
        Some(match relative.to_str()? {
            "" => ".".into(),
            name if name.starts_with(['-', '@', '=', '$']) => format!("./{name}"),
            name => name.into(),
        })
    }

    /// Gives a depfile the names that the build knows its files by.
    pub(super) fn restore(&self, depfile: &str) -> String {
        let escaped = |path: &str| {
            path.replace(' ', "\\ ")
                .replace('#', "\\#")
                .replace('$', "$$")
        };
        let paths = self.paths.iter().filter(|(seen, _)| !seen.starts_with('/'));
        let paths: Vec<_> = paths
            .map(|(seen, given)| (escaped(seen), escaped(given)))
            .collect();
        let restored = |word: &str| {
            let name = word.trim_end_matches([':', ' ', '\n']);
            let plain = name.strip_prefix("./").unwrap_or(name);
            let matches = paths.iter().filter_map(|(seen, given)| {
                let rest = match seen
                    .strip_prefix("./")
                    .unwrap_or(seen)
                    .trim_end_matches('/')
                {
                    "." => format!("/{plain}"),
                    seen => plain.strip_prefix(seen)?.to_owned(),
                };
                (rest.is_empty() || rest.starts_with('/')).then_some((rest, seen != given, given))
            });
            match matches.min_by_key(|(rest, was_rewritten, _)| (rest.len(), *was_rewritten)) {
                Some((rest, true, given))
                    if !["", "\\"].contains(&name) && !name.starts_with('/') =>
                {
                    format!(
                        "{}{rest}{}",
                        given.trim_end_matches('/'),
                        &word[name.len()..]
                    )
                }
                _ => word.to_owned(),
            }
        };
        let mut is_escaped = false;
        let words = depfile.split_inclusive(|it| {
            let ends = it == '\n' || (it == ' ' && !is_escaped);
            is_escaped = it == '\\';
            ends
        });
        words.map(restored).collect()
    }
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// The source folder of a build folder of `CMake`'s.
fn cmake_source(folder: &Path) -> Option<PathBuf> {
    const KEY: &str = "\nCMAKE_HOME_DIRECTORY:INTERNAL=";
    let cache = std::fs::read(folder.join("CMakeCache.txt")).ok()?;
    let value = &cache[memchr::memmem::find(&cache, KEY.as_bytes())? + KEY.len()..];
    let value = value.split(|byte| *byte == b'\n').next()?;
    Path::new(str::from_utf8(value).ok()?).canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocated(line: &str) -> (Checkout, String) {
        let mut checkout = Checkout {
            top: "/a b/p".into(),
            cwd: "/a b/p/build".into(),
            spelled: "/link".into(),
            paths: Vec::new(),
        };
        let mut args = shlex::split(&line.replace("TOP", "/a\\ b/p")).unwrap();
        checkout.make_relative(&mut args);
        (checkout, args.join(" "))
    }

    #[test]
    fn paths_of_the_checkout_become_relative_and_text_stays() {
        let line = "-ITOP/include -isystem /link/ext -ITOP/build -I/usr/x -DA=TOP -D TOP -c TOP/k.cu -o TOP/build/-k.o";
        let expected =
            "-I../include -isystem ../ext -I. -I/usr/x -DA=/a b/p -D /a b/p -c ../k.cu -o ./-k.o";
        assert_eq!(relocated(line).1, expected);
    }

    #[test]
    fn a_depfile_names_files_as_the_command_did() {
        let (checkout, _) = relocated("-ITOP/include -ITOP/build -Iown -c TOP/k.c -o k.o");
        let written =
            "k.o: ../k.c ../include/a\\ b.h \\\n made.h own/c.h /usr/s.h\n../include/a\\ b.h:\n";
        let expected = "k.o: T/k.c T/include/a\\ b.h \\\n T/build/made.h own/c.h /usr/s.h\nT/include/a\\ b.h:\n";
        assert_eq!(checkout.restore(written), expected.replace('T', "/a\\ b/p"));
    }
}
