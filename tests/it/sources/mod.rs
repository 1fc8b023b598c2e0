//! Choosing, pinning and serving a spec's sources.

mod build_folder;
mod building;
mod choosing;
mod folders;
mod git;
mod outside;
mod own_files;
mod packagers;
mod passwords;
mod pinning;
mod wrong_bytes;

use std::path::{Path, PathBuf};

use specnix_fetch::{Addresses, Download, Fetcher};
use specnix_manifest::{Manifest, Mirrors, Readable, Target};
use specnix_resolve::sources::{ChoiceError, PinError, Registries, Request, SourcePins, Sources};
use specnix_spec::{Line, Section, Source, Spec};
use specnix_store::{Store, remove_tree};
use tempfile::TempDir;

use crate::support::shell;

/// A project whose one spec is `SPECS/hello.spec`.
struct Project {
    folder: TempDir,
    spec: Spec,
    target: Target,
    manifest: Manifest,
    source_dirs: [PathBuf; 2],
    readable: Readable,
}

impl Project {
    /// `Source0` is on line 5, and `%prep` starts on line 10.
    fn new(source: Option<&str>, prep: &str) -> Self {
        let source = source.map(|location| {
            (
                0,
                Source {
                    location: location.into(),
                    line: 5,
                },
            )
        });
        let prep = prep.lines().zip(10..);
        let prep = prep.map(|(text, number)| Line {
            text: text.into(),
            number,
        });
        let folder = tempfile::tempdir().unwrap();
        let project = Self {
            source_dirs: ["SPECS", "SOURCES"].map(|it| folder.path().join(it)),
            readable: Readable::default().with_project(folder.path()),
            folder,
            spec: Spec {
                name: "hello".into(),
                version: "1.0".into(),
                sources: source.into_iter().collect(),
                scripts: [(Section::Prep, prep.collect())].into(),
                ..Spec::default()
            },
            target: Target::default(),
            manifest: Manifest::default(),
        };
        project.write("SPECS/hello.spec", "");
        project
    }

    fn write(&self, path: &str, text: &str) {
        write(&self.folder.path().join(path), text);
    }

    /// Binds a tag to the entry `stand-in`, which has this text.
    fn supply(&mut self, tag: &str, entry: &str) {
        self.target.sources = [(tag.into(), "stand-in".into())].into();
        self.manifest.sources = [("stand-in".into(), toml::from_str(entry).unwrap())].into();
    }

    fn request(&self) -> Request<'_> {
        Request {
            spec: &self.spec,
            spec_path: Path::new("SPECS/hello.spec"),
            project_dir: self.folder.path(),
            source_dirs: &self.source_dirs,
            readable: &self.readable,
            target: &self.target,
            manifest: &self.manifest,
            exact: false,
        }
    }

    fn choose(&self) -> Result<Sources, ChoiceError> {
        Sources::choose(&self.request())
    }

    fn choose_exactly(&self) -> Result<Sources, ChoiceError> {
        Sources::choose(&Request {
            exact: true,
            ..self.request()
        })
    }
}

fn write(path: &Path, text: &str) {
    fs_err::create_dir_all(path.parent().unwrap()).unwrap();
    fs_err::write(path, text).unwrap();
}

/// The registries that a test has set up.
#[derive(Default)]
struct World {
    mirrors: Mirrors,
    debian_files: Vec<Download>,
    offline: bool,
}

impl World {
    fn fetcher(&self) -> Fetcher {
        Fetcher::new(Addresses::only(&self.mirrors), self.offline)
            .with_readable(Readable::allowing([std::env::temp_dir()]))
    }

    fn pin(&self, sources: &Sources) -> Result<SourcePins, PinError> {
        self.renew(&SourcePins::default(), sources, "")
    }

    fn renew(
        &self,
        old: &SourcePins,
        sources: &Sources,
        update: &str,
    ) -> Result<SourcePins, PinError> {
        let scratch = tempfile::tempdir().unwrap();
        let fetcher = self.fetcher();
        let registries = Registries {
            fetcher: &fetcher,
            listed: Box::new(|_| Ok(self.debian_files.clone())),
            pypi: &specnix_resolve::PyPi::new(&fetcher, scratch.path().join("cache")),
            store: &Store::open(scratch.path()).unwrap(),
        };
        let pins = old.renew(&[sources], &|name| name == update, &registries);
        remove_tree(scratch.path()).unwrap();
        pins
    }
}

#[track_caller]
fn assert_holds(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in:\n{text}");
}
