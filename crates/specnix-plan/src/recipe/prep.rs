//! Turns `%setup`, `%autosetup`, `%patch` and `%autopatch` into shell commands.

use std::collections::BTreeMap;

use specnix_spec::{Arguments, Line, Section, Source, Spec, prep_call};

use super::error::{Error, PrepProblem};
use super::options::Macros;
use super::{command, quote};

/// `%prep` as plain shell.
#[derive(Debug, Default)]
pub(super) struct Prep {
    pub(super) lines: Vec<Line>,
    /// The folder of the last `%setup`, in which the later sections start.
    pub(super) subfolder: Option<String>,
}

/// How `%autosetup -S` applies patches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PatchTool {
    Patch,
    /// `patch`, keeping a backup of each changed file.
    Gendiff,
    Git,
    GitAm,
}

struct Translator<'a> {
    spec: &'a Spec,
    macros: Macros<'a>,
    tool: PatchTool,
    subfolder: Option<String>,
    commands: Vec<String>,
}

impl Prep {
    pub(super) fn of(spec: &Spec) -> Result<Self, Error> {
        let mut translator = Translator {
            spec,
            macros: Macros::of(spec),
            tool: PatchTool::Patch,
            subfolder: None,
            commands: Vec::new(),
        };
        let mut lines = check_patches(spec, translator.macros.get("_sourcedir"));
        for line in spec.scripts.get(&Section::Prep).into_iter().flatten() {
            translator
                .translate(&line.text)
                .map_err(|problem| Error::Prep {
                    line: line.number,
                    text: line.text.trim().to_owned(),
                    problem,
                })?;
            let commands = translator.commands.drain(..);
            lines.extend(commands.map(|text| Line {
                text,
                number: line.number,
            }));
        }
        Ok(Self {
            lines,
            subfolder: translator.subfolder,
        })
    }
}

impl Translator<'_> {
    fn translate(&mut self, line: &str) -> Result<(), PrepProblem> {
        let Some((name, arguments)) = prep_call(line) else {
            self.commands.push(line.to_owned());
            return Ok(());
        };
        let arguments = &arguments?;
        match name {
            "setup" => self.setup(arguments, !arguments.has('q')),
            "autosetup" => self.autosetup(arguments),
            "patch" => self.patch(arguments),
            _ => self.autopatch(arguments),
        }
    }

    fn setup(&mut self, arguments: &Arguments, verbose: bool) -> Result<(), PrepProblem> {
        let default = format!("{}-{}", self.spec.name, self.spec.version);
        let folder = arguments.last('n').unwrap_or(&default);
        let is_made_here = arguments.has('c') || arguments.has('C');
        // What stands in for a URL may be a distribution's own archive of the same tree.
        let first = self.spec.sources.get(&0);
        let may_be_repacked = !is_made_here && first.is_some_and(|it| it.location.contains("://"));
        let unpack = |number: u32, options: &[&str]| {
            let file = self.path_of("Source", &self.spec.sources, number)?;
            let mut words = vec!["specnix-unpack"];
            words.extend(verbose.then_some("-v"));
            words.extend(options);
            words.push(&file);
            Ok(command(words))
        };
        let extra = |option| {
            let numbers = arguments
                .values(option)
                .map(|text| unpack(number(text)?, &[]));
            numbers.collect::<Result<Vec<_>, PrepProblem>>()
        };
        let options: &[&str] = if arguments.has('C') {
            &["-C"]
        } else if may_be_repacked && !arguments.has('b') {
            &["-n", folder]
        } else {
            &[]
        };
        let main = (!arguments.has('T'))
            .then(|| unpack(0, options))
            .transpose()?;
        let enter = command(["cd", folder]);

        let mut commands = vec![command(["cd", self.macros.get("_builddir")])];
        if !arguments.has('D') {
            commands.push(command(["rm", "-rf", folder]));
        }
        commands.extend(extra('b')?);
        if is_made_here {
            commands.extend([command(["mkdir", "-p", folder]), enter]);
            commands.extend(main);
        } else {
            // The main source comes first, so that those of -b may write over it.
            let before = commands.len() - arguments.values('b').count();
            commands.splice(before..before, main);
            commands.push(enter);
        }
        commands.extend(extra('a')?);
        commands.push("chmod -Rf a+rX,u+w,g-w,o-w .".to_owned());
        self.commands.extend(commands);
        self.subfolder = Some(folder.to_owned());
        Ok(())
    }

    fn autosetup(&mut self, arguments: &Arguments) -> Result<(), PrepProblem> {
        self.setup(arguments, arguments.has('v'))?;
        self.tool = match arguments.last('S').unwrap_or("patch") {
            "patch" => PatchTool::Patch,
            "gendiff" => PatchTool::Gendiff,
            "git" => PatchTool::Git,
            "git_am" => PatchTool::GitAm,
            other => return Err(PrepProblem::UnknownPatchTool(other.to_owned())),
        };
        if matches!(self.tool, PatchTool::Git | PatchTool::GitAm) {
            self.commands.push("specnix-patch git-init".to_owned());
        }
        if !arguments.has('N') {
            for patch in self.declared_patches() {
                self.apply(patch, number_after(arguments, 'p')?)?;
            }
        }
        Ok(())
    }

    fn autopatch(&mut self, arguments: &Arguments) -> Result<(), PrepProblem> {
        let range = number_after(arguments, 'm')?.unwrap_or(0)
            ..=number_after(arguments, 'M')?.unwrap_or(u32::MAX);
        let named = arguments.operands.iter().map(|word| number(word));
        let mut patches = named.collect::<Result<Vec<_>, _>>()?;
        if patches.is_empty() {
            patches = self.declared_patches();
            patches.retain(|patch| range.contains(patch));
        }
        // The line may be the whole body of a shell `if`, which must not be empty.
        self.commands.push(":".to_owned());
        for patch in patches {
            self.apply(patch, number_after(arguments, 'p')?)?;
        }
        Ok(())
    }

    /// rpm applies patches in the order of their tags, whatever their numbers.
    fn declared_patches(&self) -> Vec<u32> {
        let mut numbers: Vec<_> = self.spec.patches.keys().copied().collect();
        numbers.sort_by_key(|number| self.spec.patches[number].line);
        numbers
    }

    fn apply(&mut self, patch: u32, strip: Option<u32>) -> Result<(), PrepProblem> {
        let mut options = Vec::from_iter(strip.map(|level| format!("-p{level}")));
        let tool = match self.tool {
            PatchTool::Git => "git",
            PatchTool::GitAm => "git_am",
            PatchTool::Patch | PatchTool::Gendiff => {
                options.push(format!("--fuzz={}", self.default_fuzz()?));
                "patch"
            }
        };
        if self.tool == PatchTool::Gendiff {
            options.extend(["-b".to_owned(), format!("--suffix=.{patch:04}~")]);
        }
        self.push_patch(tool, patch, &options)
    }

    fn patch(&mut self, arguments: &Arguments) -> Result<(), PrepProblem> {
        let fuzz = number_after(arguments, 'F')?.map_or_else(|| self.default_fuzz(), Ok)?;
        let strip = number_after(arguments, 'p')?.unwrap_or(0);
        let mut options = vec![format!("-p{strip}"), format!("--fuzz={fuzz}")];
        if let Some(suffix) = arguments.last('b').or(arguments.last('z')) {
            options.extend(["-b".to_owned(), format!("--suffix={suffix}")]);
        }
        for (letter, long) in [('d', "directory"), ('o', "output")] {
            options.extend(arguments.last(letter).map(|it| format!("--{long}={it}")));
        }
        let switches = ['E', 'R', 'Z']
            .into_iter()
            .filter(|letter| arguments.has(*letter));
        options.extend(switches.map(|letter| format!("-{letter}")));

        let words = arguments.operands.iter().map(String::as_str);
        let patches: Vec<_> = arguments.values('P').chain(words).collect();
        if patches.is_empty() {
            return Err(PrepProblem::NoPatchNumber);
        }
        for patch in patches {
            self.push_patch("patch", number(patch)?, &options)?;
        }
        Ok(())
    }

    fn default_fuzz(&self) -> Result<u32, PrepProblem> {
        match self.macros.get("_default_patch_fuzz") {
            "" => Ok(0),
            text => number(text),
        }
    }

    fn push_patch(
        &mut self,
        tool: &str,
        patch: u32,
        options: &[String],
    ) -> Result<(), PrepProblem> {
        let file = quote(&self.path_of("Patch", &self.spec.patches, patch)?);
        let options = command(options.iter().map(String::as_str));
        self.commands
            .push(format!("specnix-patch {tool} {file} {options}"));
        Ok(())
    }

    fn path_of(
        &self,
        tag: &'static str,
        files: &BTreeMap<u32, Source>,
        number: u32,
    ) -> Result<String, PrepProblem> {
        let missing = PrepProblem::NoSuchTag { tag, number };
        let name = files.get(&number).ok_or(missing)?.file_name();
        Ok(format!("{}/{name}", self.macros.get("_sourcedir")))
    }
}

/// A patch that a script applies by itself must hold a change, as must one that a macro applies.
fn check_patches(spec: &Spec, source_dir: &str) -> Vec<Line> {
    let check = |patch: &Source| {
        let path = format!("{source_dir}/{}", patch.file_name());
        let mut lines = spec.scripts.values().flatten();
        let is_named = lines.any(|line| !line.text.starts_with('#') && line.text.contains(&path));
        is_named.then(|| Line {
            text: command(["specnix-patch", "check", &path]),
            number: patch.line,
        })
    };
    spec.patches.values().filter_map(check).collect()
}

fn number_after(arguments: &Arguments, option: char) -> Result<Option<u32>, PrepProblem> {
    arguments.last(option).map(number).transpose()
}

fn number(text: &str) -> Result<u32, PrepProblem> {
    let number = text.parse().ok();
    number.ok_or_else(|| PrepProblem::NotANumber(text.to_owned()))
}
