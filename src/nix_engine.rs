//! `specnix cache nix`, and the engine that it lets into Nix's sandbox.
//!
//! There `root-step.sh` hands a spec's build to the engine, which runs it in a sandbox of its own.
//! So the spec sees no more of the compile cache than it does without Nix.

use std::num::NonZeroUsize;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result, miette};
use rustix::fs::Mode;
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_cache::Caches;
use specnix_compile::{Client, Compiles, PackageStep, Server, Service, ServiceSettings};
use specnix_sandbox::{JOBS_VARIABLE, Mount, Request, Root, Streams, for_each_line};
use specnix_store::{STORE_DIR, Store};

use super::Printer;

/// The folder, as Nix's sandbox sees it.
const INSIDE: &str = "/specnix";
const STEP_COMMAND: &str = "__nix-step";
/// Tells `root-step.sh` that nothing has run, so that it runs the step itself.
const NOT_STARTED: u8 = 111;

/// Puts this program and an empty store into a folder, and prints the setting that shows it to Nix.
pub(crate) fn install(folder: &Path, printer: &Printer) -> Result<()> {
    let folder = std::path::absolute(folder).into_diagnostic()?;
    let (engine, store) = (folder.join("engine"), folder.join("store"));
    let is_empty = folder
        .read_dir()
        .map_or(true, |mut names| names.next().is_none());
    let launch = fs_err::read_to_string(folder.join("run"));
    if !is_empty && !launch.is_ok_and(|it| it.contains(STEP_COMMAND)) {
        let help = "name a new folder, or one that this command has made";
        return Err(miette!(
            help = help,
            "{} holds other files",
            folder.display()
        ));
    }
    if folder.to_string_lossy().contains(char::is_whitespace) {
        return Err(miette!(
            "Nix's settings take no path with a space: {}",
            folder.display()
        ));
    }
    let client = Client::find(&std::env::current_exe().into_diagnostic()?).into_diagnostic()?;
    let command = client.command_in(&format!("{INSIDE}/engine")).join(" ");
    // Where builds run as users of their own, they are the group that may write to Nix's store.
    let builders = fs_err::metadata(STORE_DIR)
        .ok()
        .filter(|it| it.mode() & 0o020 != 0);
    let set_up = || {
        fs_err::create_dir_all(&store)?;
        if let Some(builders) = &builders {
            fs_err::os::unix::fs::chown(&store, None, Some(builders.gid()))?;
        }
        let mode = if builders.is_some() { 0o2770 } else { 0o700 };
        fs_err::set_permissions(&store, PermissionsExt::from_mode(mode))?;
        specnix_store::remove_tree(&engine)?;
        client.copy_to(&engine)?;
        draft::write(
            &folder.join("run"),
            format!("exec {command} {STEP_COMMAND} \"$@\"\n"),
        )
    };
    set_up().into_diagnostic()?;
    printer.status("add this line to nix.conf:");
    printer.data(format_args!(
        "extra-sandbox-paths = {INSIDE}={}",
        folder.display()
    ))
}

/// Takes a step's name, its job count, a file that lists its layers, its output and its variables.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == STEP_COMMAND)?;
    let args: Vec<_> = args.map(|it| it.to_string_lossy().into_owned()).collect();
    let (printer, mut has_started) = (Printer::new(false, false, false), false);
    Some(match run_step(&args, &printer, &mut has_started) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) if has_started => {
            printer.diagnostic(error.as_ref());
            ExitCode::FAILURE
        }
        Err(error) => {
            printer.warning(format_args!("building without the compile cache: {error}"));
            NOT_STARTED.into()
        }
    })
}

fn run_step(args: &[String], printer: &Printer, has_started: &mut bool) -> Result<bool> {
    let [name, jobs, layers, out, variables @ ..] = args else {
        return Err(miette!(
            "the flake and the engine are of different versions"
        ));
    };
    let slots = jobs.parse::<NonZeroUsize>().into_diagnostic()?.get();
    let layers = fs_err::read_to_string(layers).into_diagnostic()?;
    let layers: Vec<_> = layers.lines().map(PathBuf::from).collect();
    let work = std::env::current_dir().into_diagnostic()?;
    let mut request = Request::new(Root::Layers(layers.clone()), "/bin/bash");
    (request.args, request.cwd) = (vec!["/step/script".into()], "/build".into());
    let variables = variables.iter().filter_map(|it| it.split_once('='));
    request.env = variables
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    request.env.insert(JOBS_VARIABLE.into(), jobs.clone());
    request.mounts = vec![
        Mount::read_only(work.join("step"), "/step"),
        Mount::writable(work.join("build"), "/build"),
        Mount::writable(work.join("tmp"), "/tmp"),
        Mount::writable(out, "/out"),
    ];

    // The next build may be another user's.
    rustix::process::umask(Mode::RWXO);
    let store = Store::open(Path::new(INSIDE).join("store"))?;
    store.sweep()?;
    let client = Client::in_folder(&Path::new(INSIDE).join("engine")).into_diagnostic()?;
    let settings = ServiceSettings {
        jobs: slots,
        slots,
        splits: true,
        remote: None,
    };
    let service = Service::new(&store, client, settings, &Caches::default(), None)?;
    let step = PackageStep {
        compiles: Compiles {
            key: Digest::of(out),
            name: name.clone(),
            package: request.env.get("RPM_PACKAGE_NAME").unwrap_or(name).clone(),
        },
        layers: &layers,
        mounts: &request.mounts.clone(),
        folder: &work.join("run"),
        sampler: None,
    };
    let server = Server::open(&service, step, &|_| ()).into_diagnostic()?;
    request.mounts.extend_from_slice(server.mounts());

    *has_started = true;
    let finished = server.serve(|| {
        let (streams, output) = Streams::with_one_pipe().into_diagnostic()?;
        let running = request.spawn(streams)?;
        let print = |_: &[u8], text: &str| {
            printer.to_stderr(text);
            Ok(())
        };
        for_each_line(output, print).into_diagnostic()?;
        Ok::<_, miette::Report>(running.wait()?)
    })?;
    if let Ok(tally) = server.finish() {
        let counts = std::iter::once(("units", &tally.units))
            .chain(tally.arches.iter().map(|(arch, it)| (arch.as_str(), it)));
        let counts =
            counts.map(|(what, it)| format!("{what} {} compiled, {} reused", it.run, it.reused));
        printer.status(format_args!(
            "specnix: {}; {} ran whole",
            counts.collect::<Vec<_>>().join("; "),
            tally.whole
        ));
    }
    Ok(finished.exit.success())
}
