//! The spec language: tags and sections, read from expanded lines.

mod changelog;
mod preamble;
mod reader;
mod scripts;
mod sections;
mod tags;
mod undefined;

use std::collections::{BTreeMap, BTreeSet};

use reader::{ReadLine, Reader};
use sections::{Heading, Part};

use super::diagnostic::brief;
use super::macros::Expander;
use super::{Declared, ErrorKind, Line, Options, Package, Packaging, Spec, SpecFile, WarningKind};

type Result<T = ()> = std::result::Result<T, ErrorKind>;

/// Reads a whole spec.
pub(super) fn parse(
    file: &SpecFile,
    options: &Options,
    expander: &mut Expander,
) -> Result<(Spec, Packaging)> {
    let build_root = expander.expand("%{?buildroot}")?;
    expander.set("_docdir", "%{_defaultdocdir}");
    expander.set("_licensedir", "%{_defaultlicensedir}");
    expander.files.push(file.clone());

    let mut parser = Parser::new(file, options, expander)?;
    parser.preamble()?;
    if let Some(arch) = parser.build_arch.take() {
        // As in rpm, the spec is read again for that arch, and the macros so far stay defined.
        expander.set("_target_cpu", &arch);
        parser = Parser::new(file, options, expander)?;
        parser.second_pass = true;
        parser.preamble()?;
    }
    parser.attempt(|it| it.close_main_preamble(file, &build_root))?;
    while let Some(heading) = parser.heading.take() {
        parser.attempt(|it| it.section(&heading))?;
        while options.tolerant && parser.heading.is_none() && parser.body_line()?.is_some() {}
    }
    parser.attempt(Parser::apply_build_system)?;
    parser.finish(options)
}

struct Parser<'a, 'host> {
    expander: &'a mut Expander<'host>,
    reader: Reader,
    cpu: &'a str,
    spec: Spec,
    packaging: Packaging,
    /// The main package, then the others.
    packages: Vec<Draft>,
    /// Where in `packages` each name is.
    package_names: BTreeMap<String, usize>,
    /// The heading that ended the last section.
    heading: Option<Heading>,
    /// The main package's `BuildArch`, which ends the first pass.
    build_arch: Option<String>,
    second_pass: bool,
    /// The words of `ExclusiveArch` and its kin, by tag.
    restrictions: BTreeMap<&'static str, Vec<String>>,
    scripts: scripts::Scripts,
    /// The sections that may appear only once and have, each with its package.
    seen: BTreeSet<(&'static str, usize)>,
}

/// A package while it is being read.
#[derive(Default)]
struct Draft {
    package: Package,
    declared: Declared,
    /// The tags that hold one value.
    values: BTreeMap<&'static str, String>,
    described: bool,
    place: Option<super::file::Place>,
}

impl<'a, 'host> Parser<'a, 'host> {
    fn new(
        file: &SpecFile,
        options: &'a Options,
        expander: &'a mut Expander<'host>,
    ) -> Result<Self> {
        expander.sources.clear();
        expander.patches.clear();
        Ok(Self {
            expander,
            reader: Reader::new(file, options.tolerant)?,
            cpu: options.cpu(),
            spec: Spec::default(),
            packaging: Packaging::default(),
            packages: vec![Draft::default()],
            package_names: BTreeMap::new(),
            heading: None,
            build_arch: None,
            second_pass: false,
            restrictions: BTreeMap::new(),
            scripts: scripts::Scripts::default(),
            seen: BTreeSet::new(),
        })
    }

    /// Takes one step. A tolerant reading goes on if it fails.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result) -> Result {
        let outcome = step(self);
        self.reader.tolerate(outcome, (), self.expander)
    }

    /// Whether a line has U+FFFD for bytes of the file that were not UTF-8.
    fn is_garbled(&self, line: &str) -> bool {
        let place = self.expander.place.as_ref();
        place.is_some_and(|place| !place.file.is_utf8())
            && line.contains(char::REPLACEMENT_CHARACTER)
    }

    /// The next line of the current section.
    fn body_line(&mut self) -> Result<Option<ReadLine>> {
        let Some(read) = self.reader.next(self.expander)? else {
            return Ok(None);
        };
        self.heading = Heading::parse(&read.line);
        Ok(self.heading.is_none().then_some(read))
    }

    /// The next line of the current section that is neither blank nor a comment, trimmed.
    fn content_line(&mut self) -> Result<Option<Line>> {
        while let Some(ReadLine { line, .. }) = self.body_line()? {
            let text = line.text.trim_ascii();
            if !text.is_empty() && !text.starts_with('#') {
                return Ok(Some(Line {
                    text: text.into(),
                    number: line.number,
                }));
            }
        }
        Ok(None)
    }

    fn section(&mut self, heading: &Heading) -> Result {
        match heading.part {
            Part::Package => self.subpackage(heading),
            Part::Description => self.description(heading),
            Part::Script(section) => self.script(section, heading),
            Part::Clean => self.clean(heading),
            Part::Scriptlet | Part::Trigger => self.scriptlet(heading),
            Part::Files => self.files(heading),
            Part::Changelog => self.changelog(heading),
            Part::List(kind) => self.file_list(kind),
            Part::Policy => self.skip_section(),
            Part::End => match self.content_line()? {
                Some(line) => Err(ErrorKind::OutsideSection {
                    line: brief(&line.text),
                }),
                None => Ok(()),
            },
        }
    }

    fn close_main_preamble(&mut self, file: &SpecFile, build_root: &str) -> Result {
        let main = &self.packages[0].values;
        let required = |tag| {
            main.get(tag).cloned().ok_or_else(|| ErrorKind::MissingTag {
                file: file.name().into(),
                tag,
            })
        };
        self.spec.name = required("Name")?;
        self.spec.version = required("Version")?;
        self.spec.release = required("Release")?;
        self.spec.epoch = main.get("Epoch").and_then(|epoch| epoch.parse().ok());
        self.spec.url = main.get("URL").cloned();
        self.packages[0].package.name.clone_from(&self.spec.name);
        self.package_names.insert(self.spec.name.clone(), 0);

        // rpm adds a folder for each package here. A sandbox holds one build, so it needs none.
        let build_dir = self.expander.expand("%{_builddir}")?;
        for name in ["builddir", "_top_builddir", "_buildrootdir"] {
            self.expander.set(name, &build_dir);
        }
        self.expander.set("specpartsdir", "%{builddir}/SPECPARTS");
        let build_root = if build_root.is_empty() {
            "%{builddir}/BUILDROOT"
        } else {
            build_root
        };
        self.expander.set("buildroot", build_root);
        Ok(())
    }

    fn finish(mut self, options: &Options) -> Result<(Spec, Packaging)> {
        let arch = self.expander.expand("%{_target_cpu}")?;
        self.spec.unsupported_arch = self.unsupported_arch(&arch);
        self.spec.scripts = self.scripts.into_lines();
        let inherited = self.packages[0].values.clone();
        for draft in self.packages {
            let value = |tag| draft.values.get(tag).or(inherited.get(tag)).cloned();
            let package = Package {
                version: value("Version").unwrap_or_default(),
                license: value("License").unwrap_or_default(),
                summary: draft.values.get("Summary").cloned().unwrap_or_default(),
                arch: draft.values.get("BuildArch").unwrap_or(&arch).clone(),
                ..draft.package
            };
            self.expander.place = draft.place;
            for (what, missing) in [
                ("Summary", package.summary.is_empty()),
                ("License", package.license.is_empty()),
                ("%description", !draft.described),
            ] {
                if missing {
                    let package = package.name.clone();
                    self.expander
                        .warn(WarningKind::Incomplete { package, what });
                }
            }
            self.spec.packages.push(package);
            self.packaging.packages.push(draft.declared);
        }
        self.expander.place = None;
        for text in &options.expansions {
            let value = self.expander.expand(text);
            let value = self.reader.tolerate(value, String::new(), self.expander)?;
            self.spec.expansions.insert(text.clone(), value);
        }
        self.spec.used_overrides = self.expander.used_overrides();
        self.spec.switches = self.expander.take_switches();
        self.spec.included = std::mem::take(&mut self.expander.included);
        Ok((self.spec, self.packaging))
    }

    fn unsupported_arch(&self, package_arch: &str) -> Option<String> {
        self.restrictions.iter().find_map(|(tag, words)| {
            let lists = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
            let subject = if tag.ends_with("OS") {
                "linux"
            } else {
                self.cpu
            };
            let allowed = if tag.starts_with("Exclusive") {
                lists(subject) || lists(package_arch)
            } else {
                !lists(subject)
            };
            (!allowed).then(|| format!("`{tag}: {}` rules out {subject}", words.join(" ")))
        })
    }
}
