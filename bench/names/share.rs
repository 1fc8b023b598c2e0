//! Measures the share of Fedora's `BuildRequires` that resolve with no `[names]` entry.
//!
//! ```text
//! specnix eval --profile none specs/*.spec > evaluated.jsonl
//! cargo run --release --example name-share -- evaluated.jsonl [--all] [--verbose]
//! ```
//!
//! It fails if under 90% of the GPU specs' packaged names resolve. A name *resolves* if it leads to
//! packages whose dependencies can be met; nothing is built. It is *packaged* if a base or conda-forge
//! has it under any name. The exceptions, in `not-packaged.txt`, are model-labelled from searches of
//! those repositories, and not from the resolver's answers.

#![allow(clippy::print_stdout, reason = "the report is this program's output")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Parser;
use miette::{IntoDiagnostic as _, Result};
use regex::Regex;
use serde::Deserialize;
use specnix_fetch::{Addresses, Fetcher};
use specnix_manifest::{Config, Manifest, Repository};
use specnix_resolve::Resolver;

const BASES: [&str; 3] = ["bookworm", "trixie", "sid"];
const GOAL_PERCENT: usize = 90;

/// A spec is a GPU spec if it needs a part of a GPU computing stack to build.
const GPU_NAME: &str = "^(cmake\\(|pkgconfig\\()?(rocm|rccl|miopen|hsa\
    |hip(cc|blas|fft|rand|sparse|solver|cub|ify|-|\\))\
    |roc(blas|fft|rand|prim|solver|sparse|thrust|tracer|profiler|wmma)\
    |cuda|libcu(blas|dnn)|opencl-headers|ocl-icd|OpenCL|(oneapi-)?level-zero)";

#[derive(Parser)]
struct Arguments {
    /// Evaluated specs, a line of JSON each
    #[arg(required = true)]
    evaluated: Vec<PathBuf>,
    /// Measure all specs too, which takes minutes
    #[arg(long)]
    all: bool,
    /// Print what each name became
    #[arg(long)]
    verbose: bool,
}

#[derive(Deserialize)]
struct Evaluated {
    /// Absent where the spec did not parse.
    build_requires: Option<Vec<String>>,
}

/// For each text, the bases on which it resolves, with its packages there.
type Outcomes = BTreeMap<String, BTreeMap<&'static str, Vec<String>>>;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let all = read_specs(&arguments.evaluated)?;
    let gpu_name = Regex::new(GPU_NAME).into_diagnostic()?;
    let is_gpu = |spec: &&Vec<String>| spec.iter().any(|it| gpu_name.is_match(it));
    let gpu: Vec<_> = all.iter().filter(is_gpu).cloned().collect();

    let measured = if arguments.all { &all } else { &gpu };
    let bounded = gpu.iter().flatten().map(String::as_str);
    let outcomes = survey(&names(measured).into_iter().chain(bounded).collect())?;
    if arguments.verbose {
        for (text, bases) in &outcomes {
            println!("{text}\t{bases:?}");
        }
    }

    let labelled: BTreeSet<_> = include_str!("not-packaged.txt").lines().collect();
    let packaged = &names(&gpu) - &labelled;
    println!("{} GPU specs", gpu.len());
    report("distinct names", names(&gpu), &outcomes);
    let met = report("that are packaged", packaged.iter().copied(), &outcomes);
    let with_bounds = gpu.iter().flatten().map(String::as_str);
    let with_bounds: BTreeSet<_> = with_bounds
        .filter(|it| packaged.contains(name(it)))
        .collect();
    report("the same, with bounds", with_bounds, &outcomes);

    let missed = packaged.iter().filter(|it| outcomes[**it].is_empty());
    println!(
        "  packaged, but unresolved: {:?}",
        missed.collect::<Vec<_>>()
    );
    let has_packages = |name: &&str| outcomes[*name].values().any(|it| !it.is_empty());
    let stand_ins = (&names(&gpu) & &labelled).into_iter().filter(has_packages);
    println!(
        "  not packaged, but resolved: {:?}",
        stand_ins.collect::<Vec<_>>()
    );

    if arguments.all {
        println!("{} specs", all.len());
        report("distinct names", names(&all), &outcomes);
        let uses = all.iter().flatten().map(|it| name(it));
        report("uses of a name", uses, &outcomes);
    }
    miette::ensure!(
        !packaged.is_empty() && met * 100 >= packaged.len() * GOAL_PERCENT,
        "under {GOAL_PERCENT}% of the packaged names resolve"
    );
    Ok(())
}

fn read_specs(files: &[PathBuf]) -> Result<Vec<Vec<String>>> {
    let mut specs = Vec::new();
    for file in files {
        for line in fs_err::read_to_string(file).into_diagnostic()?.lines() {
            let spec: Evaluated = serde_json::from_str(line).into_diagnostic()?;
            specs.extend(spec.build_requires);
        }
    }
    Ok(specs)
}

/// A requirement without its bound. A rich one stays whole.
fn name(text: &str) -> &str {
    match text.split_once(' ') {
        Some((name, _)) if !text.starts_with('(') => name,
        _ => text,
    }
}

fn names(specs: &[Vec<String>]) -> BTreeSet<&str> {
    specs.iter().flatten().map(|text| name(text)).collect()
}

fn survey(texts: &BTreeSet<&str>) -> Result<Outcomes> {
    let mut manifest = Manifest::default();
    // sid's index lasts a week, and a frozen mirror makes the figures repeatable.
    let sid = Repository {
        allow_expired: Some(true),
        ..Repository::default()
    };
    manifest.repositories.insert("sid".to_owned(), sid);
    let addresses = Addresses::new(&Config::load()?.mirrors, &manifest.mirrors);
    let fetcher = Fetcher::new(addresses, false);
    let cache = tempfile::tempdir().into_diagnostic()?;

    let texts: Vec<_> = texts.iter().map(|&text| text.to_owned()).collect();
    let mut outcomes: Outcomes = texts
        .iter()
        .map(|it| (it.clone(), BTreeMap::new()))
        .collect();
    for base in BASES {
        let resolver = Resolver::new(&manifest, &fetcher, cache.path());
        let mut unreadable = 0;
        for (text, outcome) in texts.iter().zip(resolver.survey(base, &texts)?) {
            match outcome {
                Ok(packages) => {
                    outcomes
                        .entry(text.clone())
                        .or_default()
                        .insert(base, packages);
                }
                Err(miss) => unreadable += usize::from(miss.reason.contains("list of files")),
            }
        }
        if unreadable > 0 {
            println!("{base}: {unreadable} names fail because its list of files cannot be read");
        }
    }
    Ok(outcomes)
}

/// Prints a row, and returns how many of the texts resolve on some base.
fn report<'a>(row: &str, texts: impl IntoIterator<Item = &'a str>, outcomes: &Outcomes) -> usize {
    let found: Vec<_> = texts.into_iter().map(|text| &outcomes[text]).collect();
    let share = |count: usize| {
        let per_mille = count * 1000 / found.len().max(1);
        format!("{count} ({}.{}%)", per_mille / 10, per_mille % 10)
    };
    let on_base = |base| found.iter().filter(|it| it.contains_key(base)).count();
    let columns = BASES.map(|base| format!("{base} {}", share(on_base(base))));
    let anywhere = found.iter().filter(|it| !it.is_empty()).count();
    let columns = columns.join(", ");
    println!(
        "  {} {row}: {columns}, any {}",
        found.len(),
        share(anywhere)
    );
    anywhere
}
