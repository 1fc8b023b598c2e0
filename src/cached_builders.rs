//! The clusters of `specnix cached`, whose compiles are each a process.
//!
//! Their list is a file in the build's folder, so that no credential is in its environment.

use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;
use miette::{IntoDiagnostic, Result, bail};
use specnix_base::json_lines;
use specnix_remote::{BuilderUsage, Builders, Machine, Sending, Settings};
use specnix_store::Store;

const MACHINES: &str = "builders";
/// Has a line for each compile that used one.
const USAGE: &str = "builder-usage";
/// How build tools are told their job count.
const JOB_VARIABLES: [(&str, &str); 3] = [
    ("CMAKE_BUILD_PARALLEL_LEVEL", ""),
    ("MAKEFLAGS", "-j"),
    ("MAX_JOBS", ""),
];

pub(crate) fn check(machines: &[Machine]) -> Result<()> {
    if let Some(other) = machines.iter().find(|it| !it.is_cluster()) {
        bail!(
            help = "name a cluster, as grpc://HOST:PORT or grpcs://HOST:PORT",
            "{} is one of Nix's builders, which cannot run this machine's own compilers",
            other.address
        );
    }
    Ok(())
}

/// Leaves them for the build's compiles, and returns the variables that fill their slots.
pub(crate) fn announce(
    folder: &Path,
    machines: &[Machine],
    jobs: usize,
) -> std::io::Result<Vec<(&'static str, String)>> {
    if machines.is_empty() {
        return Ok(Vec::new());
    }
    let mut options = fs_err::OpenOptions::new();
    let options = options.write(true).create_new(true).mode(0o600);
    serde_json::to_writer(options.open(folder.join(MACHINES))?, machines)?;
    let jobs = jobs + machines.iter().map(|it| it.slots).sum::<usize>();
    let unset = JOB_VARIABLES
        .iter()
        .filter(|it| std::env::var_os(it.0).is_none());
    Ok(unset
        .map(|(name, option)| (*name, format!("{option}{jobs}")))
        .collect())
}

/// The builders that were announced, if any.
pub(crate) fn open(
    folder: &Path,
    jobs: usize,
    store: &Store,
    warn: impl Fn(&str) + Send + Sync + 'static,
) -> Result<Option<Builders>> {
    let text = specnix_store::unless_gone(fs_err::read(folder.join(MACHINES)));
    let Some(text) = text.into_diagnostic()? else {
        return Ok(None);
    };
    let settings = Settings {
        sending: Sending::Compiles,
        jobs,
        program: &std::env::current_exe().into_diagnostic()?,
        shared: Some(folder),
    };
    let machines = serde_json::from_slice(&text).into_diagnostic()?;
    Ok(Some(Builders::new(machines, &settings, store, warn)?))
}

pub(crate) fn add_usage(folder: &Path, builders: &Builders) -> std::io::Result<()> {
    let usage = builders.usage();
    if usage.iter().all(|it| *it == unused(&it.address)) {
        return Ok(());
    }
    json_lines::append(&folder.join(USAGE), &usage)
}

/// The sums for the whole build.
pub(crate) fn usage(folder: &Path, machines: &[Machine]) -> Vec<BuilderUsage> {
    let mut sums: Vec<_> = machines.iter().map(|it| unused(&it.address)).collect();
    for each in json_lines::read::<Vec<BuilderUsage>>(&folder.join(USAGE)) {
        sums.iter_mut().zip(&each).for_each(|(sum, it)| *sum += it);
    }
    sums
}

fn unused(builder: &str) -> BuilderUsage {
    BuilderUsage {
        address: builder.to_owned(),
        ..BuilderUsage::default()
    }
}
