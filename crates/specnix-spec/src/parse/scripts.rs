//! The build scripts, whether written out or supplied by a `BuildSystem`.

use std::collections::{BTreeMap, BTreeSet};

use super::sections::Heading;
use super::{Parser, Result, undefined};
use crate::diagnostic::brief;
use crate::file::Place;
use crate::{ErrorKind, Line, Section, WarningKind};

#[derive(Default)]
pub(super) struct Scripts {
    sections: BTreeMap<Section, Script>,
    build_system: Option<BuildSystem>,
    /// The values of `BuildOption`.
    options: BTreeMap<Section, Vec<String>>,
    /// The undefined macros that have had their warning. `%check` counts apart, as it may not run.
    reported: BTreeSet<(String, bool)>,
}

#[derive(Default)]
struct Script {
    /// Each `-p` part as written. The last one runs first.
    before: Vec<Vec<Line>>,
    main: Option<Vec<Line>>,
    /// The `-a` parts.
    after: Vec<Line>,
}

struct BuildSystem {
    name: String,
    line: usize,
    place: Option<Place>,
}

impl Scripts {
    pub(super) fn into_lines(self) -> BTreeMap<Section, Vec<Line>> {
        let joined = self.sections.into_iter().map(|(section, script)| {
            let before = script.before.into_iter().rev();
            let parts = before.chain(script.main).chain([script.after]);
            (section, parts.flatten().collect())
        });
        joined.collect()
    }
}

impl Parser<'_, '_> {
    pub(super) fn script(&mut self, section: Section, heading: &Heading) -> Result {
        let arguments = heading.options("ap")?;
        let (append, prepend) = (arguments.has('a'), arguments.has('p'));
        if append && prepend {
            return Err(heading.error("takes `-a` or `-p`, not both"));
        }
        if !append && !prepend {
            self.only_once(heading, 0)?;
        }
        let lines = self.script_body(section, None)?;
        let script = self.scripts.sections.entry(section).or_default();
        if append {
            script.after.extend(lines);
        } else if prepend {
            script.before.push(lines);
        } else {
            script.main = Some(lines);
        }
        Ok(())
    }

    /// Reads a script from the spec, or from a macro call that stands for the given line.
    fn script_body(&mut self, section: Section, call: Option<(&str, usize)>) -> Result<Vec<Line>> {
        if section == Section::Prep {
            self.expander.enter_prep();
        }
        if let Some((call, line)) = call {
            self.expander.undefined.clear();
            self.reader.insert(self.expander.expand(call)?, line);
        }
        let mut lines: Vec<Line> = Vec::new();
        let mut ended = true;
        while let Some(read) = self.body_line()? {
            self.check_script_line(section, &read.line.text)?;
            match lines.last_mut() {
                Some(open) if !ended => open.text.push_str(&read.line.text),
                _ => lines.push(read.line),
            }
            ended = read.ended;
        }
        if section == Section::Prep {
            self.expander.leave_prep();
        }
        Ok(lines)
    }

    fn check_script_line(&mut self, section: Section, text: &str) -> Result {
        if section == Section::Prep
            && let Some(rest) = text.strip_prefix("%patch")
            && rest.starts_with(|c: char| c.is_ascii_digit())
        {
            let number = rest.chars().take_while(char::is_ascii_digit).collect();
            return Err(ErrorKind::ObsoletePatch { number });
        }
        let code = undefined::without_comment(text);
        if self.is_garbled(code) {
            self.expander.warn(WarningKind::NotUtf8);
        }
        if self.expander.undefined.is_empty() {
            return Ok(());
        }
        self.expander
            .charge(code.len() * self.expander.undefined.len())?;
        let found: Vec<_> = (self.expander.undefined)
            .extract_if(.., |left| undefined::is_used_as_macro(code, &left.name))
            .collect();
        for left in found {
            if self
                .scripts
                .reported
                .insert((left.name.clone(), section == Section::Check))
            {
                self.expander.warn_undefined(left, Some(section));
            }
        }
        Ok(())
    }

    pub(super) fn set_build_system(&mut self, name: &str, line: usize) -> Result {
        for required in [Section::Conf, Section::Build, Section::Install] {
            let missing = format!("buildsystem_{name}_{}", required.name());
            if !self.expander.is_parametric(&missing) {
                let name = brief(name);
                return Err(ErrorKind::UnknownBuildSystem { name, missing });
            }
        }
        self.scripts.build_system = Some(BuildSystem {
            name: name.into(),
            line,
            place: self.expander.place.clone(),
        });
        Ok(())
    }

    pub(super) fn add_build_option(&mut self, section: &str, value: &str) -> Result {
        let name = if section.is_empty() { "conf" } else { section };
        let options = &mut self.scripts.options;
        match Section::ALL.into_iter().find(|it| it.name() == name) {
            Some(section) => options.entry(section).or_default().push(value.into()),
            None if name == "clean" => {}
            None => {
                let problem = format!("names `{}`, which is no build section", brief(name));
                return Err(ErrorKind::bad_tag("BuildOption", problem));
            }
        }
        Ok(())
    }

    /// Fills in the scripts that the spec does not have.
    pub(super) fn apply_build_system(&mut self) -> Result {
        let Some(system) = self.scripts.build_system.take() else {
            return Ok(());
        };
        self.expander.place = system.place;
        for section in Section::ALL {
            let written = self.seen.contains(&(section.name(), 0));
            let supplier = [system.name.as_str(), "default"]
                .map(|name| format!("buildsystem_{name}_{}", section.name()))
                .into_iter()
                .find(|name| self.expander.is_parametric(name));
            let Some(name) = supplier.filter(|_| !written) else {
                continue;
            };
            let call = match self.scripts.options.get(&section) {
                Some(options) => format!("%{name} -- {}\n", options.join(" ")),
                None => format!("%{name}\n"),
            };
            let lines = self.script_body(section, Some((&call, system.line)))?;
            self.scripts.sections.entry(section).or_default().main = Some(lines);
        }
        Ok(())
    }
}
