//! `specnix eval`: prints what specs evaluate to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use miette::{IntoDiagnostic, miette};
use rayon::prelude::*;
use serde::Serialize;

use super::Printer;
use super::macros::MacroArgs;
use specnix_manifest::Readable;
use specnix_project::spec_host::{ConfinedHost, read_spec, source_dirs};
use specnix_sandbox::Root;
use specnix_spec::{Dependency, Evaluated, Options, Profile, Source, Spec, Switches};

/// How many specs are evaluated before they are printed, in order. It bounds the memory held.
const BATCH: usize = 256;

/// Print specs with every macro expanded and every conditional decided
#[derive(Args)]
pub(super) struct Eval {
    /// The specs; several are evaluated in parallel
    #[arg(required = true, value_name = "FILE.spec")]
    specs: Vec<PathBuf>,
    /// The distribution's macros: fedora or none
    #[arg(long, default_value = "fedora")]
    profile: Profile,
    /// Load a file of macros on top of the profile
    #[arg(long, value_name = "FILE")]
    macros: Vec<PathBuf>,
    /// Print TEXT as it expands after the spec's last line, in place of the spec
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    expand: Vec<String>,
    #[command(flatten)]
    settings: MacroArgs,
    /// The CPU to evaluate for [default: x86_64]
    #[arg(long, value_name = "CPU")]
    #[allow(clippy::doc_markdown, reason = "this is help text")]
    target: Option<String>,
}

impl Eval {
    pub(super) fn run(self, printer: &Printer) -> miette::Result<()> {
        let macro_files = self.macros.iter().map(|path| read_spec(path));
        let options = Options {
            target_cpu: self.target,
            profile: self.profile,
            macro_files: macro_files.collect::<Result<_, _>>().into_diagnostic()?,
            defines: self.settings.define,
            undefines: self.settings.undefine,
            with: self.settings.with,
            without: self.settings.without,
            overrides: BTreeMap::new(),
            expansions: self.expand,
            tolerant: false,
        };
        let asked = || options.with.iter().chain(&options.without);
        let readable = Readable::allowed_by_user()?;
        if let [path] = self.specs.as_slice() {
            let evaluated = evaluate(path, &options, &readable)?;
            evaluated
                .spec
                .switches
                .check(&path.to_string_lossy(), asked())?;
            for warning in &evaluated.warnings {
                printer.diagnostic(warning);
            }
            return print(printer, path, &evaluated.spec, &options);
        }
        let (mut failed, mut switches) = (0, Switches::default());
        for batch in self.specs.chunks(BATCH) {
            let results: Vec<_> = batch
                .par_iter()
                .map(|path| evaluate(path, &options, &readable))
                .collect();
            for (path, result) in batch.iter().zip(results) {
                match &result {
                    Ok(evaluated) if asked().next().is_some() => {
                        switches.extend(&evaluated.spec.switches);
                    }
                    Ok(_) => {}
                    Err(_) => failed += 1,
                }
                print_one_of_many(printer, path, result, &options)?;
            }
        }
        match failed {
            0 => Ok(switches.check("this set of specs", asked())?),
            _ => Err(miette!("{failed} of {} specs failed", self.specs.len())),
        }
    }
}

fn evaluate(path: &Path, options: &Options, readable: &Readable) -> miette::Result<Evaluated> {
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

/// Among many specs a warning is one line, and a failure keeps its place in the JSON.
fn print_one_of_many(
    printer: &Printer,
    path: &Path,
    result: miette::Result<Evaluated>,
    options: &Options,
) -> miette::Result<()> {
    match result {
        Ok(evaluated) => {
            for warning in &evaluated.warnings {
                printer.warning(warning);
            }
            print(printer, path, &evaluated.spec, options)
        }
        Err(error) => {
            printer.diagnostic(error.as_ref());
            if !printer.json {
                return Ok(());
            }
            let file = path.to_string_lossy();
            printer.data_json(&serde_json::json!({ "file": file, "error": error.to_string() }))
        }
    }
}

fn print(printer: &Printer, path: &Path, spec: &Spec, options: &Options) -> miette::Result<()> {
    if let Some(reason) = &spec.unsupported_arch {
        printer.warning(format_args!("{}: {reason}", path.display()));
    }
    if printer.json {
        printer.data_json(&SpecJson::new(path, spec))
    } else if options.expansions.is_empty() {
        printer.data(render(spec).join("\n"))
    } else {
        (options.expansions.iter()).try_for_each(|text| printer.data(&spec.expansions[text]))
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
        lines.extend(
            files
                .iter()
                .map(|(number, file)| tag(&format!("{name}{number}"), &file.location)),
        );
    }
    lines.extend(list("BuildRequires", &spec.build_requires));
    for package in &spec.packages {
        if package.name != spec.name {
            lines.push(format!("\n%package -n {}", package.name));
        }
        lines.extend([
            tag("Summary", &package.summary),
            tag("License", &package.license),
        ]);
        lines.push(tag("BuildArch", &package.arch));
        lines.extend(list("Requires", &package.requires));
        lines.extend(list("Provides", &package.provides));
    }
    for (section, script) in &spec.scripts {
        lines.push(format!(
            "\n%{}\n{}",
            section.name(),
            script_text(script).trim_end()
        ));
    }
    for package in &spec.packages {
        if let Some(files) = &package.files {
            let lists: Vec<_> = files
                .lists
                .iter()
                .map(|list| format!(" -f {list}"))
                .collect();
            lines.push(format!("\n%files -n {}{}", package.name, lists.concat()));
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
            files
                .iter()
                .map(|(number, file)| (*number, file.location.as_str()))
                .collect()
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
