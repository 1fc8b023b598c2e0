//! Follows a project's `CMake` files as far as that goes without running anything.
//!
//! A branch whose condition is known is taken or skipped. Any other is read as one that *may* run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::outline::Outline;
use super::syntax::{self, Argument, Command};
use super::variables::{UNKNOWN, Variables, known};
use super::{Error, LISTS_FILE, condition};

/// These bound a project that calls or includes itself, or loops for long.
const MOST_COMMANDS: usize = 500_000;
const DEEPEST: usize = 100;

/// What holds in every build.
const GIVEN: [(&str, &str); 8] = [
    ("CMAKE_BUILD_TYPE", "Release"),
    ("CMAKE_CROSSCOMPILING", "OFF"),
    ("CMAKE_HOST_SYSTEM_NAME", "Linux"),
    ("CMAKE_SYSTEM_NAME", "Linux"),
    ("CMAKE_SYSTEM_PROCESSOR", "x86_64"),
    ("LINUX", "1"),
    ("PROJECT_IS_TOP_LEVEL", "1"),
    ("UNIX", "1"),
];
/// The starts of the commands that leave a result in a variable that they name.
const COMPUTING: [&str; 10] = [
    "check_", "cmake_", "execute_", "file", "find_", "get_", "list", "math", "string", "try_",
];
/// Stands for the project's folder in variables, which thus never hold the machine's path.
const TOP: &str = "/source";

pub(super) struct Reader<'a> {
    top: &'a Path,
    /// The project's sources. No other file is read.
    files: &'a BTreeSet<PathBuf>,
    variables: Variables,
    functions: BTreeMap<String, Rc<Function>>,
    outline: Outline,
    finders_read: BTreeSet<String>,
    commands_read: usize,
    depth: usize,
}

/// The parameters and the body of a function or a macro.
type Function = (Vec<String>, Vec<Command>);

/// Whether `return()` has surely ended the file or function.
type HasReturned = bool;

impl<'a> Reader<'a> {
    /// Reads the project in `top`, as configured with these arguments.
    pub(super) fn read(
        top: &'a Path,
        files: &'a BTreeSet<PathBuf>,
        options: &[String],
    ) -> Result<Outline, Error> {
        let mut reader = Self {
            top,
            files,
            variables: Variables::default(),
            functions: BTreeMap::new(),
            outline: Outline::default(),
            finders_read: BTreeSet::new(),
            commands_read: 0,
            depth: 0,
        };
        for (name, value) in GIVEN
            .into_iter()
            .chain([("CMAKE_SOURCE_DIR", TOP), ("CMAKE_HOME_DIRECTORY", TOP)])
        {
            reader.variables.set(name, value);
        }
        let settings = options.iter().map(|it| it.trim_start_matches("-D"));
        for (name, value) in settings.filter_map(|it| it.split_once('=')) {
            let name = name.split_once(':').map_or(name, |it| it.0);
            reader.variables.set(name, value);
            reader.outline.note("set", &[name, value], &[], true);
        }
        reader.folder(TOP, true)?;
        Ok(reader.outline)
    }

    fn folder(&mut self, folder: &str, is_sure: bool) -> Result<(), Error> {
        let outer = self.value("CMAKE_CURRENT_SOURCE_DIR");
        self.variables.set("CMAKE_CURRENT_SOURCE_DIR", folder);
        self.file(&format!("{folder}/{LISTS_FILE}"), is_sure)?;
        self.variables.set("CMAKE_CURRENT_SOURCE_DIR", &outer);
        Ok(())
    }

    fn file(&mut self, name: &str, is_sure: bool) -> Result<(), Error> {
        let Some(path) = self.real(name) else {
            return Ok(());
        };
        let commands = match syntax::parse(&specnix_base::text::decode(fs_err::read(&path)?)) {
            Ok(commands) => commands,
            Err(_) if !is_sure => return Ok(()),
            Err((line, problem)) => {
                let file = path.display().to_string();
                return Err(Error::Syntax {
                    file,
                    line,
                    problem,
                });
            }
        };
        let outer = self.value("CMAKE_CURRENT_LIST_DIR");
        let folder = name.rsplit_once('/').map_or(TOP, |it| it.0);
        self.variables.set("CMAKE_CURRENT_LIST_DIR", folder);
        self.block(&commands, is_sure)?;
        self.variables.set("CMAKE_CURRENT_LIST_DIR", &outer);
        Ok(())
    }

    /// The source file that a path below [`TOP`] stands for.
    fn real(&self, name: &str) -> Option<PathBuf> {
        let path = self.top.join(Path::new(name).strip_prefix(TOP).ok()?);
        let real = path.canonicalize().ok()?;
        (self.files.contains(&real) && real.is_file()).then_some(real)
    }

    fn value(&self, name: &str) -> String {
        self.variables.get(name).unwrap_or_default().to_owned()
    }

    fn block(&mut self, mut rest: &[Command], is_sure: bool) -> Result<HasReturned, Error> {
        let mut has_returned = false;
        self.depth += 1;
        while let [first, after @ ..] = rest
            && !has_returned
            && self.depth < DEEPEST
            && self.commands_read < MOST_COMMANDS
        {
            self.commands_read += 1;
            let expanded = self.variables.expand(&first.arguments);
            let words = texts(&expanded);
            let has_body = ["if", "foreach", "while", "function", "macro"].contains(&&*first.name);
            let end = if has_body { body_length(rest) } else { 0 };
            let body = &after[..end];
            match (first.name.as_str(), &words[..]) {
                ("if", _) => has_returned = self.branches(&rest[..=end], is_sure)?,
                ("foreach", [variable, items @ ..]) => self.each(variable, items, body, is_sure)?,
                ("while", _) => drop(self.block(body, false)?),
                ("function" | "macro", [name, parameters @ ..]) => {
                    let parameters = parameters.iter().map(|it| (*it).to_owned()).collect();
                    let function = Rc::new((parameters, body.to_vec()));
                    self.functions.insert(name.to_lowercase(), function);
                }
                ("return", _) => has_returned = true,
                (name, words) => {
                    self.outline
                        .note(name, words, &texts(&first.arguments), is_sure);
                    self.assign(name, words, is_sure);
                    self.follow(name, words, is_sure)?;
                }
            }
            rest = &after[end..];
        }
        self.depth -= 1;
        Ok(has_returned)
    }

    /// Reads an `if` with its `elseif`s and its `else`.
    fn branches(&mut self, mut rest: &[Command], is_sure: bool) -> Result<HasReturned, Error> {
        let mut is_decided = true;
        while let [head, after @ ..] = rest {
            let mut depth = 0;
            let is_next = |it: &Command| {
                depth += i32::from(it.name == "if") - i32::from(it.name == "endif");
                depth == 0 && matches!(&*it.name, "else" | "elseif")
            };
            let (body, next) =
                after.split_at(after.iter().position(is_next).unwrap_or(after.len()));
            let holds = match &*head.name {
                "else" => Some(true),
                _ => condition::evaluate(&self.variables.expand(&head.arguments), &self.variables),
            };
            match holds {
                Some(true) => return Ok(self.block(body, is_sure && is_decided)? && is_decided),
                Some(false) => {}
                None => {
                    is_decided = false;
                    self.block(body, false)?;
                }
            }
            rest = next;
        }
        Ok(false)
    }

    fn each(
        &mut self,
        variable: &str,
        items: &[&str],
        body: &[Command],
        is_sure: bool,
    ) -> Result<(), Error> {
        let list = match items {
            ["IN", "LISTS", lists @ ..] => lists.iter().map(|it| self.value(it) + ";").collect(),
            ["IN", "ITEMS", items @ ..] => items.join(";"),
            ["RANGE" | "IN", ..] => UNKNOWN.to_owned(),
            _ => items.join(";"),
        };
        for item in list.split(';').filter(|it| !it.is_empty()) {
            self.variables.set(variable, item);
            self.block(body, is_sure && known(item).is_some())?;
        }
        Ok(())
    }

    /// Keeps track of the variables that a command sets.
    fn assign(&mut self, name: &str, words: &[&str], is_sure: bool) {
        let (variable, value) = match (name, words) {
            ("set", [variable, rest @ ..]) => {
                let end = rest
                    .iter()
                    .position(|it| ["CACHE", "PARENT_SCOPE"].contains(it));
                let is_default = rest.contains(&"CACHE") && !rest.contains(&"FORCE");
                if is_default && self.variables.is_set(variable) {
                    return;
                }
                self.outline
                    .switches
                    .extend(is_default.then(|| (*variable).to_owned()));
                (*variable, rest[..end.unwrap_or(rest.len())].join(";"))
            }
            ("unset", [variable]) => (*variable, String::new()),
            ("option" | "cmake_dependent_option", [variable, rest @ ..]) => {
                if !self.variables.is_set(variable) {
                    let default = rest.get(1).unwrap_or(&"OFF");
                    // Wherever it is read, it has been declared.
                    self.variables.set(variable, default);
                    self.outline.switches.insert((*variable).to_owned());
                }
                return;
            }
            ("project", [project, ..]) => {
                let folder = self.value("CMAKE_CURRENT_SOURCE_DIR");
                self.variables.set("PROJECT_SOURCE_DIR", &folder);
                self.variables
                    .set(&format!("{project}_SOURCE_DIR"), &folder);
                ("PROJECT_NAME", (*project).to_owned())
            }
            ("include", ["CTest"]) if !self.variables.is_set("BUILD_TESTING") => {
                ("BUILD_TESTING", "ON".to_owned())
            }
            ("list", ["APPEND" | "PREPEND", variable, items @ ..]) => (
                *variable,
                format!("{};{}", self.value(variable), items.join(";")),
            ),
            ("string", ["TOUPPER", text, variable]) => (*variable, text.to_uppercase()),
            ("string", ["TOLOWER", text, variable]) => (*variable, text.to_lowercase()),
            _ => {
                let computes = COMPUTING.iter().any(|it| name.starts_with(it));
                let reads_names = ["find_package", "check_language"].contains(&name);
                for word in words.iter().filter(|_| computes && !reads_names) {
                    if self.variables.is_set(word) || word.contains('_') {
                        self.variables.perhaps_set(word, UNKNOWN);
                    }
                }
                return;
            }
        };
        if is_sure {
            self.variables.set(variable, &value);
        } else {
            self.variables.perhaps_set(variable, &value);
        }
    }

    /// Goes into the folder, the file or the function that a command names.
    fn follow(&mut self, name: &str, words: &[&str], is_sure: bool) -> Result<(), Error> {
        let here = self.value("CMAKE_CURRENT_SOURCE_DIR");
        let from_here = |path: &str| Path::new(&here).join(path).display().to_string();
        match (name, words) {
            ("add_subdirectory", [folder, ..]) if known(folder).is_some() => {
                self.folder(&from_here(folder), is_sure)?;
            }
            ("add_subdirectory", _) => {
                for folder in self.subfolders(&here) {
                    self.folder(&folder, false)?;
                }
            }
            ("include", [file, ..]) => {
                let place = self.module(file).unwrap_or_else(|| from_here(file));
                self.file(&place, is_sure)?;
            }
            // The project's own module may have other ways, such as a copy among the sources.
            ("find_package", [package, ..]) => {
                if let Some(module) = self.module(&format!("Find{package}")) {
                    if let Some(is_needed) = self.outline.packages.get_mut(*package) {
                        *is_needed = false;
                    }
                    if self.finders_read.insert(module.clone()) {
                        self.file(&module, false)?;
                    }
                }
            }
            _ => {
                if let Some(function) = self.functions.get(name).cloned() {
                    let (parameters, body) = &*function;
                    for (parameter, word) in parameters.iter().zip(words) {
                        self.variables.set(parameter, word);
                    }
                    let more = words.get(parameters.len()..).unwrap_or_default();
                    self.variables.set("ARGN", &more.join(";"));
                    self.variables.set("ARGV", &words.join(";"));
                    self.block(body, is_sure)?;
                }
            }
        }
        Ok(())
    }

    /// The path of one of the project's own modules.
    fn module(&self, name: &str) -> Option<String> {
        let folders = self.value("CMAKE_MODULE_PATH").replace(UNKNOWN, "");
        let here = PathBuf::from(self.value("CMAKE_CURRENT_SOURCE_DIR"));
        let folders = folders.split(';').filter(|it| !it.is_empty());
        let mut places = folders.map(|it| format!("{}/{name}.cmake", here.join(it).display()));
        places.find(|it| self.real(it).is_some())
    }

    /// The folders with a list file that lie right below one that has its own.
    fn subfolders(&self, folder: &str) -> Vec<String> {
        let Some(own) = self.real(&format!("{folder}/{LISTS_FILE}")) else {
            return Vec::new();
        };
        let lists = self.files.iter().filter(|it| it.ends_with(LISTS_FILE));
        let below = lists.filter_map(|it| it.parent().filter(|it| it.parent() == own.parent()));
        let names = below.filter_map(|it| it.file_name()?.to_str());
        names.map(|name| format!("{folder}/{name}")).collect()
    }
}

fn texts(arguments: &[Argument]) -> Vec<&str> {
    arguments.iter().map(|it| it.text.as_str()).collect()
}

/// How many commands lie between the first and its `end…`.
fn body_length(commands: &[Command]) -> usize {
    let (start, mut depth) = (&commands[0].name, 1);
    let is_end = |it: &Command| {
        depth += i32::from(it.name == *start);
        depth -= i32::from(it.name.strip_prefix("end") == Some(start));
        depth == 0
    };
    let after = &commands[1..];
    after.iter().position(is_end).unwrap_or(after.len())
}
