//! Decides what supplies each source, patch and clone of a spec.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use specnix_manifest::{
    Manifest, PartOrigin, Readable, Remote, SourceSetting, Target, without_credentials,
};
use specnix_spec::{Section, Source, Spec, prep_call};

use super::{
    Checksum, ChoiceError, Content, GitClone, LocalPath, Mistake, Part, Replacement, Sources,
    Supply, checksums, clones, local, python, shell,
};

const SUFFIXES_NOT_PACKED: [&str; 4] = [".zip", ".whl", ".jar", ".7z"];

/// One target's spec, and where to look for its sources.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The evaluated spec.
    pub spec: &'a Spec,
    /// Its path from the project's folder.
    pub spec_path: &'a Path,
    /// The project's folder.
    pub project_dir: &'a Path,
    /// The folders that hold the spec's own files, in the order that they are searched.
    pub source_dirs: &'a [PathBuf],
    /// What may be read.
    pub readable: &'a Readable,
    /// The target.
    pub target: &'a Target,
    /// The manifest.
    pub manifest: &'a Manifest,
    /// Whether every replacement is refused, for what the spec names.
    pub exact: bool,
}

impl Request<'_> {
    fn shown(&self, local: &LocalPath) -> String {
        shown_path(self.project_dir, self.spec_path, &local.path)
    }

    /// The same for a replacement, which reaches provenance and exports.
    fn recorded(&self, local: &LocalPath) -> String {
        let shown = self.shown(local);
        if self.project_dir == Path::new("/") {
            without_machine_folder(&shown).to_owned()
        } else {
            shown
        }
    }
}

/// A full path would tell of this machine, so only its last name is kept.
fn without_machine_folder(shown: &str) -> &str {
    match shown.rsplit_once('/') {
        Some((_, name)) if shown.starts_with('/') => name,
        _ => shown,
    }
}

/// A path of the project as messages and records name it.
///
/// A loose spec's project is the root, so its files are named from the spec's folder, or in full.
fn shown_path(project_dir: &Path, spec_path: &Path, path: &str) -> String {
    if project_dir != Path::new("/") {
        return path.to_owned();
    }
    let (spec, path) = (project_dir.join(spec_path), project_dir.join(path));
    let beside = spec.parent().and_then(|it| path.strip_prefix(it).ok());
    beside.unwrap_or(&path).display().to_string()
}

/// One thing that the spec asks for.
struct Slot<'a> {
    tag: String,
    line: usize,
    /// The tag's value, or a clone's `URL#COMMIT`.
    named: String,
    /// What a dist-git folder says that its hash is.
    checksum: Option<Checksum>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Source(u32, &'a Source),
    Patch(&'a Source),
    Clone(GitClone),
}

impl Sources {
    /// Finds each source, and hashes those that are in the project. It needs no network.
    pub fn choose(request: &Request<'_>) -> Result<Self, ChoiceError> {
        let slots = slots(request.spec, &checksums::read(request)?);
        let error = |tag: &str, line, mistake| ChoiceError {
            spec: request.spec_path.display().to_string(),
            line,
            tag: tag.to_owned(),
            mistake: Box::new(mistake),
        };
        let mut keys = request.target.sources.keys();
        if let Some(key) = keys.find(|key| !slots.iter().any(|slot| slot.is(key))) {
            let known = slots.into_iter().map(|slot| slot.tag).collect();
            return Err(error(key, None, Mistake::NotInSpec { known }));
        }
        let mut sources = Self::default();
        for slot in &slots {
            let added = sources.add(request, slot);
            added.map_err(|mistake| error(&slot.tag, Some(slot.line), mistake))?;
        }
        Ok(sources)
    }

    fn add(&mut self, request: &Request<'_>, slot: &Slot<'_>) -> Result<(), Mistake> {
        let name = slot.file().map(Source::file_name);
        if matches!(name, Some("" | "." | "..")) {
            return Err(Mistake::NoFileName(slot.shown()));
        }
        let mut top = match slot.kind {
            Kind::Source(number, source) => top_folder(request.spec, number, source),
            _ => ".".to_owned(),
        };
        let mut owner = request.spec.name.as_str();
        let (parts, why) = match slot.entry(request)? {
            Some((entry, setting)) if request.exact && !setting.replaces.is_empty() => {
                slot.as_named(request).map_err(|mistake| match mistake {
                    Mistake::Missing(named) | Mistake::InLookaside(named) => Mistake::Refused {
                        named,
                        entry: entry.to_owned(),
                    },
                    other => other,
                })?
            }
            Some((entry, setting)) => {
                owner = entry;
                top = (setting.top.as_ref()).map_or(top, |it| it.as_str().to_owned());
                slot.as_supplied(request, entry, setting)?
            }
            None => slot.as_named(request)?,
        };
        let supply = Supply {
            name: owner.to_owned(),
            parts,
            top,
            replaces: why.is_some(),
            checksum: slot.checksum.clone().filter(|_| why.is_none()),
        };
        // A download is checked when it is pinned.
        if let (Some(stated), Some(Content::Local(file))) = (&supply.checksum, supply.whole()) {
            let actual = stated.like(&request.project_dir.join(&file.path))?;
            if actual != *stated {
                let (file, stated) = (request.shown(file), stated.clone());
                return Err(Mistake::WrongHash {
                    file,
                    stated,
                    actual,
                });
            }
        }
        let contents = supply.parts.iter().map(|part| match &part.content {
            Content::Local(local) => request.recorded(local),
            Content::Remote(remote) => without_credentials(&remote.to_string()),
        });
        self.replacements.extend(why.map(|why| Replacement {
            tag: slot.tag.clone(),
            replaces: slot.shown(),
            with: contents.collect(),
            why,
        }));
        match &slot.kind {
            Kind::Clone(clone) => self.clones.push((clone.clone(), supply)),
            Kind::Source(_, source) | Kind::Patch(source) => {
                self.add_file(source.file_name(), supply)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str, supply: Supply) -> Result<(), Mistake> {
        let is_tree = supply.whole().is_none_or(Content::is_tree);
        if is_tree && SUFFIXES_NOT_PACKED.iter().any(|it| name.ends_with(it)) {
            return Err(Mistake::NotTar(name.to_owned()));
        }
        let earlier = self.files.get(name);
        if earlier.is_some_and(|it| it.parts != supply.parts) {
            return Err(Mistake::SameName(name.to_owned()));
        }
        self.files.entry(name.to_owned()).or_insert(supply);
        Ok(())
    }
}

fn slots<'a>(spec: &'a Spec, checksums: &BTreeMap<String, Checksum>) -> Vec<Slot<'a>> {
    let file = |tag, source: &Source, kind| Slot {
        tag,
        line: source.line,
        named: source.location.clone(),
        checksum: checksums.get(source.file_name()).cloned(),
        kind,
    };
    let sources = spec.sources.iter();
    let sources =
        sources.map(|(n, source)| file(format!("Source{n}"), source, Kind::Source(*n, source)));
    let patches = spec.patches.iter();
    let patches = patches.map(|(n, patch)| file(format!("Patch{n}"), patch, Kind::Patch(patch)));
    let prep = spec.scripts.get(&Section::Prep);
    let clones = clones::find(&shell::commands(prep.map_or(&[], Vec::as_slice)))
        .into_iter()
        .enumerate()
        .map(|(n, clone)| Slot {
            tag: match n {
                0 => "git".to_owned(),
                n => format!("git{n}"),
            },
            line: clone.line,
            named: format!("{}#{}", clone.url, clone.rev),
            checksum: None,
            kind: Kind::Clone(clone),
        });
    sources.chain(patches).chain(clones).collect()
}

/// The parts, and for a replacement the reason.
type Choice = (Vec<Part>, Option<String>);

impl Slot<'_> {
    /// As in rpm, letter case does not matter, and a tag with no number is number 0.
    fn is(&self, key: &str) -> bool {
        let numbered = |tag: &str| {
            let word = tag.trim_end_matches(|c: char| c.is_ascii_digit());
            let number = tag[word.len()..].trim_start_matches('0');
            (word.to_ascii_lowercase(), number.to_owned())
        };
        numbered(key) == numbered(&self.tag)
    }

    fn file(&self) -> Option<&Source> {
        match self.kind {
            Kind::Source(_, source) | Kind::Patch(source) => Some(source),
            Kind::Clone(_) => None,
        }
    }

    fn shown(&self) -> String {
        match self.file() {
            Some(source) if self.named.starts_with(python::PREFIX) => source.file_name().to_owned(),
            _ => without_credentials(&self.named),
        }
    }

    fn entry<'r>(
        &self,
        request: &Request<'r>,
    ) -> Result<Option<(&'r str, &'r SourceSetting)>, Mistake> {
        let settings = request.target.sources.iter();
        let mut bound = settings.filter(|(key, _)| self.is(key));
        match (bound.next(), bound.next()) {
            (None, _) => Ok(None),
            (Some((_, entry)), None) => match request.manifest.sources.get(entry) {
                Some(setting) => Ok(Some((entry, setting))),
                None => Err(Mistake::NoEntry(entry.clone())),
            },
            _ => Err(Mistake::BoundTwice),
        }
    }

    fn as_named(&self, request: &Request<'_>) -> Result<Choice, Mistake> {
        let exactly = |content: Content| Ok((vec![content.into()], None));
        let source = match &self.kind {
            Kind::Clone(clone) => {
                let (url, rev) = (clone.url.clone(), clone.rev.clone());
                return exactly(Content::Remote(Remote::Git { url, rev }));
            }
            Kind::Source(_, source) | Kind::Patch(source) => source,
        };
        let is_url = self.named.contains("://");
        let is_in_doubt = is_url && self.checksum.is_none();
        let beside = if is_in_doubt && request.exact {
            None
        } else {
            local::beside_spec(request, source.file_name())?
        };
        match beside {
            Some(file) if is_in_doubt => {
                let why = "as in rpm, a local file of that name is taken, and not compared with the URL's";
                Ok((vec![Content::Local(file).into()], Some(why.to_owned())))
            }
            Some(file) => exactly(Content::Local(file)),
            None if let Some(file) = python::remote(&self.named) => exactly(Content::Remote(file)),
            None if is_url => {
                // A fragment only gives the file its name.
                let url = self.named.split('#').next().unwrap_or_default();
                exactly(Content::Remote(Remote::Url(url.to_owned())))
            }
            None if self.checksum.is_some() => Err(Mistake::InLookaside(self.shown())),
            None => Err(Mistake::Missing(self.shown())),
        }
    }

    fn as_supplied(
        &self,
        request: &Request<'_>,
        entry: &str,
        setting: &SourceSetting,
    ) -> Result<Choice, Mistake> {
        let mut parts = Vec::new();
        for part in &setting.parts {
            let content = match &part.origin {
                PartOrigin::Remote(remote) => Content::Remote(remote.clone()),
                PartOrigin::Path(path) => Content::Local(local::read(
                    request,
                    &request.project_dir.join(path.as_str()),
                )?),
            };
            parts.push(Part {
                content,
                from: part.from.clone(),
                take: part.take.clone(),
            });
        }
        let (named, entry) = (self.shown(), entry.to_owned());
        // Messages mask a URL's query, and their suggested fix may have been pasted.
        let is_it = |old: &String| *old == self.named || old.replacen("://***@", "://", 1) == named;
        if setting.replaces.iter().any(is_it) {
            Ok((parts, Some(setting.why.clone())))
        } else if !setting.replaces.is_empty() {
            let replaces = setting.replaces.iter().map(|old| without_credentials(old));
            Err(Mistake::Outdated {
                named,
                entry,
                replaces: replaces.collect(),
            })
        } else if self.is_only_located_by(request, &parts)? {
            Ok((parts, None))
        } else {
            Err(Mistake::Unexplained { named, entry })
        }
    }

    /// A bare name that is not beside the spec says nothing of where it comes from. The manifest
    /// may then tell, without replacing anything: a file of that name, or a source's tree unless
    /// the packager has stated a file's hash.
    fn is_only_located_by(&self, request: &Request<'_>, parts: &[Part]) -> Result<bool, Mistake> {
        let Some(name) = self.file().map(Source::file_name) else {
            return Ok(false);
        };
        if self.named.contains("://") {
            return Ok(false);
        }
        if let Some(beside) = local::beside_spec(request, name)? {
            return Ok(*parts == [Content::Local(beside).into()]);
        }
        Ok(match parts {
            [part] if part.take.is_empty() && part.from.is_none() && !part.content.is_tree() => {
                part.content.file_name() == name
            }
            _ => matches!(self.kind, Kind::Source(..)) && self.checksum.is_none(),
        })
    }
}

/// The folder that the spec expects an archive to hold: for the first source the one that
/// `%setup` enters, and for any other the archive's own name.
fn top_folder(spec: &Spec, number: u32, source: &Source) -> String {
    let lines = spec.scripts.get(&Section::Prep).into_iter().flatten();
    let mut calls = lines.filter_map(|line| prep_call(&line.text));
    let setup = calls.find(|(name, _)| matches!(*name, "setup" | "autosetup"));
    // The planner reports options that are wrong.
    let Some((_, Ok(setup))) = setup.filter(|_| spec.sources.keys().next() == Some(&number)) else {
        let name = source.file_name();
        return name.rfind(".t").map_or(name, |dot| &name[..dot]).to_owned();
    };
    match setup.last('n') {
        _ if setup.has('c') => ".".to_owned(),
        Some(path) => path.split('/').next().unwrap_or_default().to_owned(),
        None => format!("{}-{}", spec.name, spec.version),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_specs_file_is_shown_from_its_folder_or_in_full() {
        let shown = |project: &str, path| shown_path(project.as_ref(), "a/b.spec".as_ref(), path);
        assert_eq!(shown("/", "a/b.tar"), "b.tar");
        assert_eq!(shown("/", "SOURCES/b.tar"), "/SOURCES/b.tar");
        assert_eq!(shown("/project", "a/b.tar"), "a/b.tar");
    }

    #[test]
    fn a_loose_file_is_recorded_by_its_name_and_a_url_in_full() {
        let outside = shown_path("/".as_ref(), "a/b.spec".as_ref(), "proc/self/exe");
        for (name, expected) in [
            (&*outside, "exe"),
            ("https://example.org/a.tar", "https://example.org/a.tar"),
        ] {
            assert_eq!(without_machine_folder(name), expected);
        }
    }
}
