//! Writes a package's spec, and the manifest's tables for its cells.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::str::FromStr;
use std::sync::LazyLock;

use pep508_rs::{Requirement, VersionOrUrl};
use regex::{Captures, Regex};
use serde::Deserialize;
use specnix_gpu::ArchList;
use specnix_manifest::{Remote, Target};
use toml::{Table, Value, toml};

use super::package::requirement;
use super::{Cell, Error, Package};

const TEMPLATE: &str = include_str!("../../../derivations/wheel/template.spec");
const COMPILER: [&str; 2] = ["cuda-nvcc", "cuda-profiler-api"];
/// All or none, so that packages share one toolkit in the store.
const LIBRARIES: [&str; 2] = ["cuda-libraries-devel", "cuda-nvtx"];

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/wheel/rules.toml"))
        .expect("the built-in rules are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    backends: BTreeMap<String, Rule>,
    projects: BTreeMap<String, Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Rule {
    requires: Vec<String>,
    env: BTreeMap<String, String>,
    cuda_env: BTreeMap<String, String>,
    settings: Vec<String>,
}

/// What the user adds to each build.
#[derive(Debug, Default)]
pub struct BuildOptions {
    /// The GPU architectures.
    pub arches: ArchList,
    /// Variables.
    pub env: Vec<Variable>,
    /// The back end's config settings, each as `KEY=VALUE`.
    pub settings: Vec<String>,
}

/// `NAME=VALUE`.
#[derive(Debug, Clone)]
pub struct Variable(String, String);

impl FromStr for Variable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let parts = text.split_once('=').filter(|it| is_name(it.0));
        let (name, value) = parts.ok_or("write it as NAME=VALUE")?;
        Ok(Self(name.to_owned(), value.to_owned()))
    }
}

/// The spec of one package.
#[derive(Debug)]
pub struct Generated<'a> {
    package: &'a Package,
    options: &'a BuildOptions,
    /// The name of its source's entry, and the start of its targets' names.
    pub name: String,
    /// Its text.
    pub spec: String,
}

impl<'a> Generated<'a> {
    /// Fills in the template. The name differs from all that `is_taken` accepts.
    pub fn new(
        package: &'a Package,
        options: &'a BuildOptions,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            name: Target::free_name_for(package.name(), is_taken),
            spec: spec(package, options)?,
            package,
            options,
        })
    }

    /// The name of a cell's target.
    pub fn target_of(&self, cell: &Cell) -> String {
        format!("{}-{cell}", self.name)
    }

    /// The source's entry and the cells' targets, for the manifest of a project in `folder`.
    pub fn tables(&self, cells: &[&Cell], spec: &Path, folder: &Path) -> Result<String, Error> {
        let inside = |path: &Path| {
            let inner = path.strip_prefix(folder).ok().and_then(Path::to_str);
            let inner = inner.map(|it| if it.is_empty() { "." } else { it }.to_owned());
            inner.ok_or_else(|| Error::Outside {
                source_name: path.display().to_string(),
                folder: folder.display().to_string(),
            })
        };
        let (source, name) = (&self.package.source, self.name.as_str());
        let entry = if let Some(Remote::Pypi {
            project,
            version,
            file,
        }) = source.remote.clone()
        {
            toml! { pypi = project version = version file = file }
        } else {
            let path = inside(&source.path)?;
            let mut entry = toml! { path = path };
            if source.path.is_file() && own_file_name(self.package).is_none() {
                entry.insert("take".to_owned(), toml! { "*" = "." }.into());
            }
            entry
        };
        let mut text = table(&format!("sources.{name}"), &entry);
        let spec = inside(spec)?;
        for cell in cells {
            let heading = format!("targets.{}", self.target_of(cell));
            text += &table(&heading, &self.target(cell, &spec));
        }
        Ok(text)
    }

    fn target(&self, cell: &Cell, spec: &str) -> Table {
        let (name, python) = (self.name.as_str(), cell.python.to_string());
        let mut target = toml! { spec = spec glibc = "2.28" sources = { Source0 = name } };
        let mut define = toml! { python_release = python };
        let torch = cell.torch.iter();
        define.extend(torch.map(|it| ("torch_release".to_owned(), it.to_string().into())));
        if cell.has_cuda() {
            define.insert("cuda_release".to_owned(), cell.cuda.to_string().into());
            let arches = self.options.arches.to_string();
            let arches: Vec<_> = arches.split(", ").collect();
            target.extend(toml! { arches = arches force-arches = true cub-by-arch = true });
        }
        target.insert("define".to_owned(), define.into());

        // A spec has no markers, so each cell gets the requirements that have one.
        let python = cell.interpreter();
        let marked = self
            .package
            .requires
            .iter()
            .filter(|it| !it.marker.is_true());
        let needed: Vec<_> = marked
            .filter(|it| python.needs(it, &[]))
            .flat_map(in_rpm)
            .collect();
        if !needed.is_empty() {
            target.insert("add-requires".to_owned(), needed.into());
        }
        target
    }
}

/// With one line for each key.
fn table(heading: &str, keys: &Table) -> String {
    let line = |(key, value): (&String, &Value)| format!("{key} = {value}\n");
    format!(
        "\n[{heading}]\n{}",
        keys.iter().map(line).collect::<String>()
    )
}

fn spec(package: &Package, options: &BuildOptions) -> Result<String, Error> {
    let rules = [
        RULES.backends.get(&package.backend),
        RULES.projects.get(package.name()),
    ];
    let rules = || rules.iter().flatten();

    let mut requires = package.requires.clone();
    for text in rules().flat_map(|it| &it.requires) {
        requires.push(requirement(text, "built in")?);
    }
    let plain = requires
        .iter()
        .filter(|it| it.marker.is_true())
        .flat_map(in_rpm);
    let requires = plain.collect::<BTreeSet<_>>().into_iter();
    let requires: Vec<_> = requires.map(|it| format!("BuildRequires:  {it}")).collect();

    let export = |name: &str, value: &str| Ok(format!("export {name}={}", word(value)?));
    let mut variables: Vec<Result<_, Error>> = Vec::new();
    variables.extend(package.force_build.iter().map(|name| export(name, "TRUE")));
    variables.extend(
        rules()
            .flat_map(|it| &it.env)
            .map(|(name, value)| export(name, value)),
    );
    for (name, value) in rules().flat_map(|it| &it.cuda_env) {
        variables.push(export(name, value).map(|it| format!("%{{?cuda_release:{it}}}")));
    }
    variables.extend(
        options
            .env
            .iter()
            .map(|Variable(name, value)| export(name, value)),
    );

    let built_in = rules().flat_map(|it| &it.settings);
    let built_in = built_in.map(|it| Ok(it.replace("@BUILD@", "%{work}/build")));
    let settings = built_in.chain(options.settings.iter().map(|it| word(it)));
    let settings = settings.map(|it| Ok(format!(" -C{}", it?)));
    let settings = settings.collect::<Result<String, Error>>()?;

    let has_libraries = package.uses_torch || package.cuda.names_libraries;
    let cuda = COMPILER
        .iter()
        .chain(LIBRARIES.iter().filter(|_| has_libraries));
    let cuda: Vec<_> = cuda.map(|it| format!("{it}-%{{cuda_suffix}}")).collect();
    let name = package.name().to_owned();
    let values = BTreeMap::from([
        ("CUDA", cuda.join(" ")),
        (
            "FILE",
            own_file_name(package).unwrap_or(format!("{name}.tar")),
        ),
        (
            "GPU_CODE",
            " --gpu-code".repeat(package.cuda.has_kernels.into()),
        ),
        (
            "LICENCE",
            plain_or(&package.metadata.licence, " ()-", "NOASSERTION"),
        ),
        ("NAME", name),
        ("REQUIRES", requires.join("\n")),
        ("SETTINGS", settings),
        (
            "VARIABLES",
            variables
                .into_iter()
                .collect::<Result<Vec<_>, _>>()?
                .join("\n"),
        ),
        ("VERSION", plain_or(&package.metadata.version, "", "0")),
    ]);
    let slot = Regex::new("@([A-Z_]+)@").expect("the pattern is valid");
    Ok(slot
        .replace_all(TEMPLATE, |found: &Captures| &values[&found[1]])
        .into_owned())
}

/// The name of the sdist, if a spec can hold that. Any other source is packed anew.
fn own_file_name(package: &Package) -> Option<String> {
    let name = match &package.source.remote {
        Some(Remote::Pypi { file, .. }) => file,
        _ => package.source.path.file_name()?.to_str()?,
    };
    Some(plain_or(name, "-", "")).filter(|it| !it.is_empty() && package.source.path.is_file())
}

/// The text, if a tag can take it as it is.
fn plain_or(text: &str, also: &str, otherwise: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+".contains(c) || also.contains(c);
    let fits = !text.is_empty() && text.chars().all(is_plain);
    if fits { text } else { otherwise }.to_owned()
}

/// Makes any text one word of a spec's script.
fn word(text: &str) -> Result<String, Error> {
    let quoted = shlex::try_quote(text)
        .ok()
        .filter(|_| !text.contains(char::is_control));
    Ok(quoted
        .ok_or_else(|| Error::Control(text.to_owned()))?
        .replace('%', "%%"))
}

/// A comma ends a requirement in rpm, so each extra and each bound is one of its own.
fn in_rpm(requirement: &Requirement) -> Vec<String> {
    let mut endings: Vec<_> = requirement
        .extras
        .iter()
        .map(|it| format!("[{it}]"))
        .collect();
    if let Some(VersionOrUrl::VersionSpecifier(bounds)) = &requirement.version_or_url {
        endings.extend(bounds.iter().map(ToString::to_string));
    }
    if endings.is_empty() {
        endings.push(String::new());
    }
    let name = &requirement.name;
    endings
        .iter()
        .map(|it| format!("pypi({name}{it})"))
        .collect()
}
