//! `specnix eval`: prints what specs evaluate to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;
use specnix_manifest::Readable;
use specnix_project::spec_host::{ConfinedHost, read_spec, source_dirs};
use specnix_sandbox::Root;
use specnix_spec::{Dependency, Evaluated, Options, Profile, Source, Spec, Switches};

use super::Printer;
use super::macros::MacroArgs;

/// How many specs are evaluated before they are printed, in order. It bounds the memory held.
const BATCH: usize = 256;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The specs
    #[arg(required = true, value_name = "FILE.spec")]
    specs: Vec<PathBuf>,
    /// The distribution's macros: fedora or none
    #[arg(long, default_value = "fedora")]
    profile: Profile,
    /// Also load these macros
    #[arg(long, value_name = "FILE")]
    macros: Vec<PathBuf>,
    /// Print only TEXT, expanded after the spec's last line
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    expand: Vec<String>,
    #[command(flatten)]
    settings: MacroArgs,
    /// The CPU [default: `x86_64`]
    #[arg(long, value_name = "CPU")]
    target: Option<String>,
}

pub(crate) fn run(args: Args, printer: &Printer) -> Result<()> {
    let macro_files = args.macros.iter().map(|path| read_spec(path));
    let options = Options {
        target_cpu: args.target,
        profile: args.profile,
        macro_files: macro_files.collect::<Result<_, _>>().into_diagnostic()?,
        defines: args.settings.define,
        undefines: args.settings.undefine,
        with: args.settings.with,
        without: args.settings.without,
        expansions: args.expand,
        ..Options::default()
    };
    let asked = || options.with.iter().chain(&options.without);
    let readable = Readable::allowed_by_user()?;
    let evaluate = |path: &PathBuf| evaluate(path, &options, &readable);
    if let [path] = args.specs.as_slice() {
        let Evaluated { spec, warnings } = evaluate(path)?;
        spec.switches.check(&path.to_string_lossy(), asked())?;
        for warning in &warnings {
            printer.diagnostic(warning);
        }
        return print(printer, path, &spec, &options);
    }
    // Among many specs a warning is one line, and a failure keeps its place in the JSON.
    let (mut failed, mut switches) = (0, Switches::default());
    for batch in args.specs.chunks(BATCH) {
        let results: Vec<_> = batch.par_iter().map(evaluate).collect();
        for (path, result) in batch.iter().zip(results) {
            match result {
                Ok(Evaluated { spec, warnings }) => {
                    if asked().next().is_some() {
                        switches.extend(&spec.switches);
                    }
                    for warning in &warnings {
                        printer.warning(warning);
                    }
                    print(printer, path, &spec, &options)?;
                }
                Err(error) => {
                    failed += 1;
                    printer.diagnostic(error.as_ref());
                    if printer.json {
                        let file = path.to_string_lossy();
                        printer.data_json(&json!({"file": file, "error": error.to_string()}))?;
                    }
                }
            }
        }
    }
    match failed {
        0 => Ok(switches.check("this set of specs", asked())?),
        _ => Err(miette!("{failed} of {} specs failed", args.specs.len())),
    }
}

fn evaluate(path: &Path, options: &Options, readable: &Readable) -> Result<Evaluated> {
    let file = read_spec(path).into_diagnostic()?;
    let mut readable = readable.clone();
    // A spec that comes through a pipe has no folder.
    if path.is_file() {
        readable.add_spec(path).into_diagnostic()?;
    }
    let host_usr = || Ok(Root::HostUsr);
    let mut host = ConfinedHost::new(&host_usr, &source_dirs(path), &readable);
    Ok(specnix_spec::evaluate(&file, options, &mut host)?)
}

fn print(printer: &Printer, path: &Path, spec: &Spec, options: &Options) -> Result<()> {
    if let Some(reason) = &spec.unsupported_arch {
        printer.warning(format_args!("{}: {reason}", path.display()));
    }
    if printer.json {
        printer.data_json(&SpecJson::new(path, spec))
    } else if options.expansions.is_empty() {
        printer.data(render(spec).join("\n"))
    } else {
        printer.lines(options.expansions.iter().map(|text| &spec.expansions[text]))
    }
}

/// The lines of the spec, in the form of a spec.
fn render(spec: &Spec) -> Vec<String> {
    let tag = |name: &str, value: &str| format!("{:<15} {value}", format!("{name}:"));
    let list = |name: &str, entries: &[Dependency]| -> Vec<String> {
        entries.iter().map(|entry| tag(name, &entry.text)).collect()
    };
    let mut lines = vec![tag("Name", &spec.name)];
    lines.extend(spec.epoch.map(|epoch| tag("Epoch", &epoch.to_string())));
    lines.extend([tag("Version", &spec.version), tag("Release", &spec.release)]);
    lines.extend(spec.url.iter().map(|url| tag("URL", url)));
    for (name, files) in [("Source", &spec.sources), ("Patch", &spec.patches)] {
        for (number, file) in files {
            lines.push(tag(&format!("{name}{number}"), &file.location));
        }
    }
    lines.extend(list("BuildRequires", &spec.build_requires));
    for package in &spec.packages {
        if package.name != spec.name {
            lines.push(format!("\n%package -n {}", package.name));
        }
        lines.push(tag("Summary", &package.summary));
        lines.push(tag("License", &package.license));
        lines.push(tag("BuildArch", &package.arch));
        lines.extend(list("Requires", &package.requires));
        lines.extend(list("Provides", &package.provides));
    }
    for (section, script) in &spec.scripts {
        let text = script_text(script);
        lines.push(format!("\n%{}\n{}", section.name(), text.trim_end()));
    }
    for package in &spec.packages {
        if let Some(files) = &package.files {
            let lists: String = files.lists.iter().flat_map(|list| [" -f ", list]).collect();
            lines.push(format!("\n%files -n {}{lists}", package.name));
            lines.extend(files.lines.iter().map(|line| line.text.clone()));
        }
    }
    lines
}

fn script_text(lines: &[specnix_spec::Line]) -> String {
    lines.iter().flat_map(|line| [&line.text, "\n"]).collect()
}

#[derive(Serialize)]
struct SpecJson<'a> {
    file: String,
    name: &'a str,
    epoch: Option<u32>,
    version: &'a str,
    release: &'a str,
    build_requires: Vec<&'a str>,
    sources: BTreeMap<u32, &'a str>,
    patches: BTreeMap<u32, &'a str>,
    packages: Vec<PackageJson<'a>>,
    sections: BTreeMap<&'static str, String>,
    unsupported_arch: Option<&'a str>,
    expansions: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct PackageJson<'a> {
    name: &'a str,
    arch: &'a str,
    summary: &'a str,
    license: &'a str,
    requires: Vec<&'a str>,
    provides: Vec<&'a str>,
    files: Option<Vec<&'a str>>,
}

impl<'a> SpecJson<'a> {
    fn new(path: &Path, spec: &'a Spec) -> Self {
        let texts =
            |entries: &'a [Dependency]| entries.iter().map(|entry| entry.text.as_str()).collect();
        let locations = |files: &'a BTreeMap<u32, Source>| {
            let files = files.iter();
            files.map(|(number, it)| (*number, &*it.location)).collect()
        };
        let package = |package: &'a specnix_spec::Package| PackageJson {
            name: &package.name,
            arch: &package.arch,
            summary: &package.summary,
            license: &package.license,
            requires: texts(&package.requires),
            provides: texts(&package.provides),
            files: (package.files.as_ref())
                .map(|files| files.lines.iter().map(|line| line.text.as_str()).collect()),
        };
        let scripts = spec.scripts.iter();
        Self {
            file: path.to_string_lossy().into(),
            name: &spec.name,
            epoch: spec.epoch,
            version: &spec.version,
            release: &spec.release,
            build_requires: texts(&spec.build_requires),
            sources: locations(&spec.sources),
            patches: locations(&spec.patches),
            packages: spec.packages.iter().map(package).collect(),
            sections: scripts
                .map(|(section, lines)| (section.name(), script_text(lines)))
                .collect(),
            unsupported_arch: spec.unsupported_arch.as_deref(),
            expansions: &spec.expansions,
        }
    }
}
