//! Section headings, and the sections that belong to a package.

use std::fmt::Display;

use super::preamble::check_label;
use super::tags::{FileKind, NAME_CHARACTERS};
use super::{Draft, Parser, Result, undefined};
use crate::diagnostic::brief;
use crate::macros::Arguments;
use crate::{ErrorKind, Line, Requirement, Scriptlet, Section};

/// A kind of section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Package,
    Description,
    Script(Section),
    Clean,
    Scriptlet,
    Trigger,
    Files,
    Changelog,
    List(FileKind),
    Policy,
    End,
}

/// The sections that are not build scripts.
const PARTS: &[(&str, Part)] = &[
    ("package", Part::Package),
    ("description", Part::Description),
    ("clean", Part::Clean),
    ("files", Part::Files),
    ("changelog", Part::Changelog),
    ("sourcelist", Part::List(FileKind::Source)),
    ("patchlist", Part::List(FileKind::Patch)),
    ("sepolicy", Part::Policy),
    ("end", Part::End),
    ("pre", Part::Scriptlet),
    ("post", Part::Scriptlet),
    ("preun", Part::Scriptlet),
    ("postun", Part::Scriptlet),
    ("pretrans", Part::Scriptlet),
    ("posttrans", Part::Scriptlet),
    ("preuntrans", Part::Scriptlet),
    ("postuntrans", Part::Scriptlet),
    ("verifyscript", Part::Scriptlet),
    ("trigger", Part::Trigger),
    ("triggerprein", Part::Trigger),
    ("triggerin", Part::Trigger),
    ("triggerun", Part::Trigger),
    ("triggerpostun", Part::Trigger),
    ("filetrigger", Part::Trigger),
    ("filetriggerin", Part::Trigger),
    ("filetriggerun", Part::Trigger),
    ("filetriggerpostun", Part::Trigger),
    ("transfiletrigger", Part::Trigger),
    ("transfiletriggerin", Part::Trigger),
    ("transfiletriggerun", Part::Trigger),
    ("transfiletriggerpostun", Part::Trigger),
];

/// The line that starts a section.
pub(super) struct Heading {
    pub name: &'static str,
    pub part: Part,
    arguments: String,
    pub line: usize,
}

impl Heading {
    pub(super) fn parse(line: &Line) -> Option<Self> {
        let text = line.text.strip_prefix('%')?;
        let (word, arguments) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let scripts = Section::ALL.map(|it| (it.name(), Part::Script(it)));
        let mut known = PARTS.iter().chain(&scripts);
        let &(name, part) = known.find(|(name, _)| name.eq_ignore_ascii_case(word))?;
        Some(Self {
            name,
            part,
            arguments: arguments.into(),
            line: line.number,
        })
    }

    pub(super) fn error(&self, problem: impl Display) -> ErrorKind {
        ErrorKind::BadSection {
            heading: brief(&format!("%{} {}", self.name, self.arguments)),
            problem: problem.to_string(),
        }
    }

    pub(super) fn options(&self, letters: &str) -> Result<Arguments> {
        Arguments::parse_line(letters, &self.arguments).map_err(|problem| self.error(problem))
    }
}

impl Parser<'_, '_> {
    /// The full name of the package that a heading names, if it names one.
    fn named_package(&self, heading: &Heading, arguments: &Arguments) -> Result<Option<String>> {
        match (arguments.last('n'), arguments.operands.as_slice()) {
            (None, []) => Ok(None),
            (None, [suffix]) => Ok(Some(format!("{}-{suffix}", self.spec.name))),
            (Some(name), [] | [_]) => Ok(Some(name.into())),
            _ => Err(heading.error("names more than one package")),
        }
    }

    fn package_of(&self, heading: &Heading, arguments: &Arguments) -> Result<usize> {
        let Some(name) = self.named_package(heading, arguments)? else {
            return Ok(0);
        };
        let index = self.package_names.get(&name).copied();
        index.ok_or_else(|| ErrorKind::UnknownPackage { name: brief(&name) })
    }

    /// Refuses a second section of this kind for a package.
    pub(super) fn only_once(&mut self, heading: &Heading, package: usize) -> Result {
        if !self.seen.insert((heading.name, package)) {
            return Err(heading.error("appears twice; merge the two sections"));
        }
        Ok(())
    }

    pub(super) fn skip_section(&mut self) -> Result {
        while self.body_line()?.is_some() {}
        Ok(())
    }

    pub(super) fn clean(&mut self, heading: &Heading) -> Result {
        if heading.options("ap")?.options.is_empty() {
            self.only_once(heading, 0)?;
        }
        self.skip_section()
    }

    pub(super) fn subpackage(&mut self, heading: &Heading) -> Result {
        let name = self.named_package(heading, &heading.options("n:")?)?;
        let name = name.ok_or_else(|| heading.error("needs a name"))?;
        check_label("Name", &name, NAME_CHARACTERS)?;
        let index = self.packages.len();
        if self.package_names.insert(name.clone(), index).is_some() {
            return Err(heading.error("declares a package that exists already"));
        }
        let mut draft = Draft::default();
        draft.package.name = name;
        draft.place.clone_from(&self.expander.place);
        self.packages.push(draft);
        self.preamble()
    }

    pub(super) fn description(&mut self, heading: &Heading) -> Result {
        let arguments = heading.options("l:n:")?;
        let package = self.package_of(heading, &arguments)?;
        let text = self.section_text()?;
        let draft = &mut self.packages[package];
        draft.described = true;
        if arguments.values('l').all(|language| language == "C") {
            let lines: Vec<_> = prose_lines(&text).collect();
            draft.declared.description = lines.join("\n").trim_end().into();
        }
        Ok(())
    }

    pub(super) fn files(&mut self, heading: &Heading) -> Result {
        let arguments = heading.options("f:n:")?;
        let package = self.package_of(heading, &arguments)?;
        // Here `%license` marks a file, and must not become the License tag's value.
        self.expander.set("license", "%%license");
        let mut lines = Vec::new();
        while let Some(line) = self.content_line()? {
            lines.push(line);
        }
        self.expander.unset("license");
        let files = self.packages[package].package.files.get_or_insert_default();
        if files.line == 0 {
            files.line = heading.line;
        }
        files.lists.extend(arguments.values('f').map(String::from));
        files.lines.append(&mut lines);
        Ok(())
    }

    /// Reads a scriptlet or a trigger. Only an exported package holds it.
    pub(super) fn scriptlet(&mut self, heading: &Heading) -> Result {
        let mut own = heading.arguments.as_str();
        let mut watches = Vec::new();
        if heading.part == Part::Trigger {
            let split = own.split_once("--");
            let (before, list) =
                split.ok_or_else(|| heading.error("needs `--` and what it watches"))?;
            watches = Requirement::parse_list(list)?;
            own = before;
        }
        let arguments =
            Arguments::parse_line("ef:n:p:P:q", own).map_err(|problem| heading.error(problem))?;
        let package = self.package_of(heading, &arguments)?;
        if heading.part == Part::Scriptlet {
            self.only_once(heading, package)?;
        }
        let last = |letter| arguments.last(letter).map(String::from);
        let body = match arguments.last('p') {
            Some("<lua>") => self.lua_scriptlet(),
            Some(program) if !program.starts_with('/') => {
                Err(heading.error("needs an absolute path or `<lua>` after `-p`"))
            }
            _ => self.section_text(),
        }?;
        self.packages[package].declared.scriptlets.push(Scriptlet {
            section: heading.name,
            line: heading.line,
            program: last('p'),
            file: last('f'),
            expands_macros: arguments.has('e'),
            expands_query: arguments.has('q'),
            priority: last('P'),
            watches,
            body: body.trim_end().into(),
        });
        Ok(())
    }

    fn lua_scriptlet(&mut self) -> Result<String> {
        let start = self.expander.place.clone();
        let code = self.section_text()?;
        let end = std::mem::replace(&mut self.expander.place, start);
        self.expander.check_lua(code.clone())?;
        self.expander.place = end;
        Ok(code)
    }

    /// The rest of the current section.
    pub(super) fn section_text(&mut self) -> Result<String> {
        let mut text = String::new();
        while let Some(read) = self.body_line()? {
            let is_lost = |name: &str| undefined::may_declare_package(&read.line.text, name);
            let undefined = &self.expander.undefined;
            if let Some(at) = undefined.iter().position(|it| is_lost(&it.name)) {
                let left = self.expander.undefined.remove(at);
                self.expander.warn_undefined(left, None);
            }
            text.push_str(&read.line.text);
            text.extend(read.ended.then_some('\n'));
        }
        Ok(text)
    }
}

/// The lines of a description or a changelog. Of a comment, rpm leaves an empty one.
pub(super) fn prose_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(|line| {
        let is_comment = line.trim_start().starts_with('#');
        if is_comment { "" } else { line.trim_end() }
    })
}
