//! Fills in the spec's template for one package. All its cells share that spec.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::LazyLock;

use pep508_rs::{Requirement, VersionOrUrl};
use regex::{Captures, Regex};
use serde::Deserialize;
use specnix_gpu::ArchList;
use specnix_manifest::Remote;

use super::package::requirement;
use super::{Error, Package};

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

pub(super) fn fill(package: &Package, options: &BuildOptions) -> Result<String, Error> {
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

    let export = |name: &str, value: &str| word(value).map(|it| format!("export {name}={it}"));
    let mut variables = Vec::new();
    for name in &package.force_build {
        variables.push(export(name, "TRUE")?);
    }
    for (name, value) in rules().flat_map(|it| &it.env) {
        variables.push(export(name, value)?);
    }
    for (name, value) in rules().flat_map(|it| &it.cuda_env) {
        variables.push(format!("%{{?cuda_release:{}}}", export(name, value)?));
    }
    for Variable(name, value) in &options.env {
        variables.push(export(name, value)?);
    }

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
        ("VARIABLES", variables.join("\n")),
        ("VERSION", plain_or(&package.metadata.version, "", "0")),
    ]);
    let slot = Regex::new("@([A-Z_]+)@").expect("the pattern is valid");
    Ok(slot
        .replace_all(TEMPLATE, |found: &Captures| &values[&found[1]])
        .into_owned())
}

/// The name of the sdist, if a spec can hold that. Any other source is packed anew.
pub(super) fn own_file_name(package: &Package) -> Option<String> {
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
pub(super) fn in_rpm(requirement: &Requirement) -> Vec<String> {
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
