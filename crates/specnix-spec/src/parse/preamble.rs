//! What each tag does to the package being declared.

use std::collections::BTreeMap;

use super::tags::{FileKind, Kind, NAME_CHARACTERS, Relation, Tag};
use super::{Draft, Parser, Result};
use crate::diagnostic::brief;
use crate::requirement::illegal_part;
use crate::{
    Dependency, ErrorKind, Operator, Requirement, RequirementError, Source, TagLine, WarningKind,
};

impl Parser<'_, '_> {
    /// Reads tags for the latest package.
    pub(super) fn preamble(&mut self) -> Result {
        while self.build_arch.is_none()
            && let Some(line) = self.content_line()?
        {
            if self.is_garbled(&line.text) {
                return Err(ErrorKind::NotUtf8);
            }
            self.attempt(|it| it.tag(&Tag::parse(&line.text)?, line.number))?;
        }
        Ok(())
    }

    fn draft(&mut self) -> &mut Draft {
        self.packages
            .last_mut()
            .expect("the main package is there from the start")
    }

    fn tag(&mut self, tag: &Tag, line: usize) -> Result {
        self.draft().declared.tags.push(TagLine {
            name: tag.name,
            detail: tag.detail.into(),
            value: tag.value.into(),
        });
        match tag.kind {
            Kind::Ignored => {}
            Kind::Translated if !matches!(tag.detail, "" | "C") => {}
            Kind::Text | Kind::Translated => self.keep(tag),
            Kind::Word => tag.word().map(|_| self.keep(tag))?,
            Kind::Label(allowed) => {
                check_label(tag.name, tag.word()?, allowed)?;
                self.keep(tag);
            }
            Kind::Epoch => number(tag.name, tag.value).map(|_| self.keep(tag))?,
            Kind::Prefix => {
                if tag.words().any(|it| it.len() > 1 && it.ends_with('/')) {
                    return Err(ErrorKind::bad_tag(tag.name, "must not end with `/`"));
                }
                self.define_macros(tag);
            }
            Kind::File(kind) => {
                let given = (!tag.detail.is_empty()).then(|| number(tag.name, tag.detail));
                self.add_file(kind, given.transpose()?, tag.value, line)?;
            }
            Kind::NoFile(kind) => {
                for word in tag.words() {
                    if !self.files_of(kind).contains_key(&number(tag.name, word)?) {
                        let problem = format!("names {}{word}, which is not declared", kind.tag());
                        return Err(ErrorKind::bad_tag(tag.name, problem));
                    }
                }
            }
            Kind::Dependencies(relation) => self.dependencies(relation, tag.value, line)?,
            Kind::Restriction => {
                let words = self.restrictions.entry(tag.name).or_default();
                words.extend(tag.words().map(String::from));
            }
            Kind::BuildArch => self.set_build_arch(tag)?,
            Kind::BuildSystem => self.set_build_system(tag.word()?, line)?,
            Kind::BuildOption => self.add_build_option(tag.detail, tag.value)?,
        }
        Ok(())
    }

    fn keep(&mut self, tag: &Tag) {
        let earlier = self.draft().values.insert(tag.name, tag.value.into());
        if earlier.is_some() {
            self.expander
                .warn(WarningKind::RepeatedTag { tag: tag.name });
        }
        if tag.name == "Name" {
            let place = self.expander.place.clone();
            self.draft().place = place;
        }
        self.define_macros(tag);
    }

    /// `%version` follows the latest package, and `%VERSION` stays the main one's.
    fn define_macros(&mut self, tag: &Tag) {
        self.expander.set(&tag.name.to_ascii_lowercase(), tag.value);
        if self.packages.len() == 1 {
            self.expander.set(&tag.name.to_ascii_uppercase(), tag.value);
        }
    }

    fn files_of(&mut self, kind: FileKind) -> &mut BTreeMap<u32, Source> {
        match kind {
            FileKind::Source => &mut self.spec.sources,
            FileKind::Patch => &mut self.spec.patches,
        }
    }

    /// Reads `%sourcelist` or `%patchlist`.
    pub(super) fn file_list(&mut self, kind: FileKind) -> Result {
        while let Some(line) = self.content_line()? {
            self.add_file(kind, None, &line.text, line.number)?;
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        kind: FileKind,
        number: Option<u32>,
        location: &str,
        line: usize,
    ) -> Result {
        let files = self.files_of(kind);
        let highest = files.keys().next_back();
        let number = number.unwrap_or(highest.map_or(0, |it| it.saturating_add(1)));
        let source = Source {
            location: location.into(),
            line,
        };
        let path = format!("%{{_sourcedir}}/{}", source.file_name());
        if let Some(earlier) = files.insert(number, source) {
            let problem = format!("number {number} is already used at line {}", earlier.line);
            return Err(ErrorKind::bad_tag(kind.tag(), problem));
        }
        let path = self.expander.expand(&path)?;
        let prefix = kind.tag().to_ascii_uppercase();
        self.expander.set(&format!("{prefix}{number}"), &path);
        self.expander.set(&format!("{prefix}URL{number}"), location);
        match kind {
            FileKind::Source => self.expander.sources.push((number, path)),
            FileKind::Patch => self.expander.patches.push((number, path)),
        }
        Ok(())
    }

    fn dependencies(&mut self, relation: Relation, text: &str, line: usize) -> Result {
        for requirement in Requirement::parse_list(text)? {
            self.expander.charge(0)?;
            let refuse = |problem| Err(RequirementError::new(text, problem).into());
            match (relation, &requirement) {
                (Relation::Provides | Relation::Obsoletes, Requirement::Rich { .. }) => {
                    return refuse("this tag takes no brackets");
                }
                (Relation::Obsoletes, Requirement::Plain { name, .. })
                    if illegal_part(name, NAME_CHARACTERS).is_some() =>
                {
                    return refuse("only a package can be obsolete");
                }
                (Relation::Other(within), _) => requirement.check_context(within)?,
                _ => requirement.check_context(Operator::And)?,
            }
            let list = match relation {
                Relation::BuildRequires => &mut self.spec.build_requires,
                Relation::Requires => &mut self.draft().package.requires,
                Relation::Provides => &mut self.draft().package.provides,
                Relation::Obsoletes | Relation::Other(_) => continue,
            };
            list.push(Dependency {
                text: requirement.to_string(),
                line,
            });
        }
        Ok(())
    }

    fn set_build_arch(&mut self, tag: &Tag) -> Result {
        let is_main = self.packages.len() == 1;
        if tag.value == "noarch" {
            self.draft().values.insert("BuildArch", tag.value.into());
        } else if !is_main {
            let problem = "of a subpackage can only be `noarch`";
            return Err(ErrorKind::bad_tag(tag.name, problem));
        }
        if is_main && !self.second_pass {
            let Some(arch) = tag.words().find(|arch| ["noarch", self.cpu].contains(arch)) else {
                let problem = format!("must list `noarch` or the target, `{}`", self.cpu);
                return Err(ErrorKind::bad_tag(tag.name, problem));
            };
            self.build_arch = Some(arch.into());
        }
        Ok(())
    }
}

fn number(tag: &'static str, word: &str) -> Result<u32> {
    word.parse()
        .map_err(|_| ErrorKind::bad_tag(tag, format!("needs a number, not `{}`", brief(word))))
}

/// Checks a name, a version or a release.
pub(super) fn check_label(tag: &'static str, label: &str, allowed: &str) -> Result {
    let is_bad_start = |first: &&str| tag == "Name" && ".-+{}".contains(first);
    if let Some(part) = illegal_part(label, allowed).or(label.get(..1).filter(is_bad_start)) {
        let problem = format!("`{}` must not have `{part}` there", brief(label));
        return Err(ErrorKind::bad_tag(tag, problem));
    }
    Ok(())
}
