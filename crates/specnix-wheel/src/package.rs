//! What a source package needs to be built, read from its files without running any.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::{PackageName, Requirement, VersionOrUrl};
use regex::Regex;
use serde::Deserialize;
use specnix_manifest::Document;
use specnix_resolve::Metadata;

use super::{Error, Source};

const LONGEST_FILE: u64 = 4 << 20;
const TOP_FILES: [&str; 5] = [
    "CMakeLists.txt",
    "PKG-INFO",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
];
const BUILD_FILES: [&str; 3] = ["CMakeLists.txt", "meson.build", "setup.py"];

/// A Python project, as far as its spec depends on it.
#[derive(Debug)]
pub struct Package {
    /// Where it comes from.
    pub source: Source,
    pub(super) metadata: Metadata,
    /// The top module of its build back end.
    pub(super) backend: String,
    pub(super) requires: Vec<Requirement>,
    /// The variables that stop it from downloading a wheel in place of building one.
    pub(super) force_build: BTreeSet<String>,
    pub(super) uses_torch: bool,
    pub(super) cuda: CudaUse,
}

/// What a project's files say of CUDA.
#[derive(Debug, Default)]
pub(super) struct CudaUse {
    pub has_kernels: bool,
    pub names_toolkit: bool,
    pub names_libraries: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PyProject {
    build_system: BuildSystem,
    project: ProjectTable,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ProjectTable {
    name: String,
    version: String,
    requires_python: String,
}

impl Package {
    /// Reads a source. `more` are the user's own build requirements.
    pub fn read(source: Source, more: &[String]) -> Result<Self, Error> {
        let (top, cuda) = scan_files(&source).map_err(|cause| Error::Unreadable {
            name: source.shown.clone(),
            source: cause,
        })?;
        if !top.contains_key("pyproject.toml") && !top.contains_key("setup.py") {
            return Err(Error::NoProject(source.shown));
        }
        let text = |name| top.get(name).map_or("", String::as_str);
        let place = |name| format!("{name} of {}", source.shown);
        let file = place("pyproject.toml");
        let settings = Document::parse(&file, text("pyproject.toml")).and_then(Document::read);
        let PyProject {
            build_system,
            project,
        } = settings.map_err(Error::Settings)?;

        let declared = build_system
            .requires
            .iter()
            .map(|it| requirement(it, &file));
        let own = more.iter().map(|it| requirement(it, "--build-requires"));
        let mut requires = declared.chain(own).collect::<Result<Vec<_>, _>>()?;
        // These come from patterns, so what is no requirement is only a wrong match.
        let mut found = setup_requires(text("setup.py"), text("setup.cfg"));
        found.extend(top.contains_key("CMakeLists.txt").then_some("cmake"));
        requires.extend(found.iter().filter_map(|it| requirement(it, "").ok()));

        let mut metadata = Metadata::parse(text("PKG-INFO"));
        if metadata.name.is_empty() {
            metadata.name = project.name;
            (metadata.version, metadata.requires_python) =
                (project.version, project.requires_python);
        }
        let file_name = source
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let names = [&*metadata.name, &file_name, "project"];
        let name = names
            .iter()
            .filter(|it| !it.is_empty())
            .find_map(|it| it.parse::<PackageName>().ok());
        metadata.name = name.map(|it| it.to_string()).unwrap_or_default();

        let backend = build_system
            .build_backend
            .as_deref()
            .unwrap_or("setuptools");
        let switches = pattern(r#"["'](\w+_FORCE_BUILD)["']"#);
        let switches = switches.captures_iter(text("setup.py"));
        Ok(Self {
            backend: backend
                .split(['.', ':'])
                .next()
                .unwrap_or(backend)
                .to_owned(),
            force_build: switches.map(|it| it[1].to_owned()).collect(),
            uses_torch: requires.iter().any(|it| it.name.as_ref() == "torch")
                || pattern(r"(?m)^\s*(import|from) torch\b").is_match(text("setup.py"))
                || pattern(r"(?i)find_package\(\s*torch\b").is_match(text("CMakeLists.txt")),
            metadata,
            requires,
            cuda,
            source,
        })
    }

    /// Its name, in the index's spelling.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Whether it is built with CUDA, unless the user says otherwise.
    pub(super) fn uses_cuda(&self) -> bool {
        self.cuda.has_kernels || self.cuda.names_toolkit
    }
}

/// The texts of the [`TOP_FILES`], and what all files say of CUDA.
fn scan_files(source: &Source) -> std::io::Result<(BTreeMap<&'static str, String>, CudaUse)> {
    let toolkit = pattern(r"CUDAExtension|CUDAToolkit|dependency\('cuda'");
    let libraries = pattern("(?i)cublas|cufft|curand|cusolver|cusparse|npp|nvjpeg|nvrtc|nvtx");
    let (mut top, mut cuda) = (BTreeMap::new(), CudaUse::default());
    source.visit(|path, content| {
        let ending = path.extension().unwrap_or_default();
        cuda.has_kernels |= ending == "cu";
        let at_top = TOP_FILES.into_iter().find(|it| path.as_os_str() == *it);
        let builds = ending == "cmake" || BUILD_FILES.iter().any(|it| path.ends_with(it));
        if at_top.is_some() || builds || ending == "cu" {
            let text =
                specnix_base::text::decode(specnix_base::read_at_most(content, LONGEST_FILE)?);
            cuda.names_toolkit |= builds && at_top.is_some() && toolkit.is_match(&text);
            cuda.names_libraries |= libraries.is_match(&text);
            top.extend(at_top.map(|name| (name, text)));
        }
        Ok(())
    })?;
    Ok((top, cuda))
}

/// What is listed literally under `setup_requires`.
fn setup_requires<'a>(script: &'a str, settings: &'a str) -> Vec<&'a str> {
    let string = r#""([^"\n]*)"|'([^'\n]*)'"#;
    let list = pattern(&format!(r"setup_requires\s*=\s*\[(?:\s|,|#.*|{string})*\]")).find(script);
    let strings = pattern(&format!("#.*|{string}"));
    let strings = strings.captures_iter(list.map_or("", |it| it.as_str()));
    let strings = strings.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()));
    let lines = pattern(r"(?m)^setup_requires *=(.*(?:\n[ \t].*)*)").captures(settings);
    let lines = lines.and_then(|it| it.get(1)).map_or("", |it| it.as_str());
    strings.chain(lines.lines().map(str::trim)).collect()
}

pub(super) fn requirement(text: &str, place: &str) -> Result<Requirement, Error> {
    let reason = match text.parse::<Requirement>() {
        Ok(it) if matches!(it.version_or_url, Some(VersionOrUrl::Url(_))) => {
            "it is a URL".to_owned()
        }
        Ok(requirement) => return Ok(requirement),
        Err(error) => error.message.to_string(),
    };
    Err(Error::Requirement {
        place: place.to_owned(),
        text: text.to_owned(),
        reason,
    })
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setup_requires_are_read_from_either_file() {
        let script = "setup(setup_requires = [\n  'a[b]>=1', # isn't \"c\"\n  \"d; os_name == 'nt'\"],\n x=['e'])";
        let settings = "[options]\nsetup_requires =\n    f<2\n    g\ninstall_requires = h\n";
        let expected = ["a[b]>=1", "d; os_name == 'nt'", "", "f<2", "g"];
        assert_eq!(setup_requires(script, settings), expected);
    }
}
