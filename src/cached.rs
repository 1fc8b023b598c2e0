//! `specnix cached`

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr};
use serde_json::{Value, json};
use specnix_base::draft;
use specnix_compile::Tally;
use specnix_compile::launcher::{Statistics, last_log};
use specnix_manifest::Config;
use specnix_store::Store;

use super::builders::{job_slots, machines, show_usage};
use super::cache_options::{CacheArgs, KEY_VARIABLE};
use super::cc::{BuildSettings, size_limit};
use super::log_push::LogPush;
use super::printer::counted;
use super::progress::{by_arch, span};
use super::why::show_compiles;
use super::{Context, Printer, cached_builders, launcher_variables};

/// What every report holds.
const REPORT_MARK: &str = "\"device_compiles\"";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  specnix cached -- sh -c 'cmake -B build && cmake --build build'\n  \
    specnix cached -- pip wheel --no-build-isolation .\n  specnix cached --stats"
)]
pub(crate) struct Args {
    /// Write the counts and misses as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Only show the last build's counts and misses
    #[arg(long, conflicts_with_all = ["command", "push", "report", "builders"])]
    stats: bool,
    /// Run N local compiles at once [default: one per processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Also compile on a Remote Execution cluster
    #[arg(long, value_name = "LIST")]
    builders: Option<String>,
    #[command(flatten)]
    caches: CacheArgs,
    /// Upload the compiles to the first cache
    #[arg(long, help_heading = "Push options")]
    push: bool,
    /// The secret key to sign with [default: `$SPECNIX_CACHE_KEY`]
    #[arg(
        long,
        value_name = "FILE",
        requires = "push",
        help_heading = "Push options"
    )]
    key: Option<PathBuf>,
    /// Also upload preprocessed text, which holds the source
    #[arg(long, requires = "push", help_heading = "Push options")]
    private: bool,
    /// The build's command
    #[arg(trailing_var_arg = true, required_unless_present = "stats")]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let printer = &context.printer;
    if args.stats {
        return show_last(&context.store()?, printer).map(|()| ExitCode::SUCCESS);
    }
    // Mistakes in the settings are told now, and not by every compile.
    let config = Config::load()?;
    size_limit(&config)?;
    let machines = machines(args.builders.as_deref())?;
    cached_builders::check(&machines)?;
    let mut settings = BuildSettings {
        folder: None,
        caches: args.caches.for_any_folder()?,
        jobs: args.jobs,
        pushes: args.push,
    };
    let mut caches = settings.caches.choose_own(config, false)?;
    let destination = (args.push).then(|| {
        Ok::<_, miette::Report>((caches.first()?, caches.signing_key(args.key.as_deref())?))
    });
    let destination = destination.transpose()?;
    if let Some((_, key)) = &destination {
        // Whoever signs believes their own earlier pushes too.
        settings.caches.trust(&key.public());
        caches.trust(key.public());
    }
    caches.open_all(printer)?;
    if let Some(file) = args.report.as_deref().filter(|it| it.is_file()) {
        // A file that may not be replaced is refused before the build.
        draft::Draft::output(file, REPORT_MARK).into_diagnostic()?;
    }

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).env_remove(KEY_VARIABLE);
    let prepared = context.store().and_then(|store| {
        store.sweep()?;
        let scratch = store.scratch()?;
        settings.folder = Some(scratch.path().to_owned());
        command.envs(launcher_variables::of(&store, &settings).into_diagnostic()?);
        let jobs = cached_builders::announce(scratch.path(), &machines, job_slots(args.jobs));
        command.envs(jobs.into_diagnostic()?);
        Ok((settings.log(&store)?, scratch, store))
    });
    let warn = |error: &miette::Report| {
        printer.warning(format_args!("building without the cache: {error}"));
    };
    let prepared = prepared.inspect_err(warn).ok();

    let status = match (destination, &prepared) {
        (Some(((setting, storage), key)), Some((log, _, store))) => {
            let push = LogPush {
                log,
                store,
                is_private: setting.private || args.private,
            };
            push.during(storage, key, printer, || command.status())
        }
        _ => command.status(),
    };
    let status = (status.into_diagnostic())
        .wrap_err_with(|| format!("cannot run {}", args.command[0].display()))?;

    let (mut statistics, mut usage) = (Statistics::default(), Vec::new());
    if let Some((log, scratch, store)) = &prepared {
        usage = cached_builders::usage(scratch.path(), &machines);
        statistics = Statistics::of_log(log);
        let text = fs_err::read(log).unwrap_or_default();
        if let Err(error) = last_log(store).and_then(|last| draft::write_unsynced(&last, text)) {
            printer.warning(error);
        }
    }
    printer.status(format_args!("specnix: {}", summary(&statistics)));
    show_usage(printer, &usage);
    if let Some(file) = &args.report {
        let mut report = described(&statistics);
        report["builders"] = json!(usage);
        let text = report.to_string() + "\n";
        draft::write_output(file, REPORT_MARK, text).into_diagnostic()?;
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|it| u8::try_from(it).ok())
        .unwrap_or(1)
        .into())
}

fn show_last(store: &Store, printer: &Printer) -> Result<()> {
    let log = last_log(store).into_diagnostic()?;
    let statistics = Statistics::of_log(&log);
    if printer.json {
        return printer.data_json(&described(&statistics));
    }
    printer.data(summary(&statistics))?;
    show_compiles(printer, "compiled", &statistics.misses)
}

fn summary(statistics: &Statistics) -> String {
    let Tally { units, whole, .. } = &statistics.tally;
    let all = units.run + units.reused + whole;
    if all == 0 {
        return "no compile came through the cache; CMake must configure under `specnix cached` too".into();
    }
    let mut parts = vec![format!(
        "reused {} of {}",
        units.reused,
        counted(all, "compile")
    )];
    parts.extend(
        by_arch(&statistics.tally)
            .iter()
            .map(|(arch, it)| format!("{arch} {} of {}", it.reused, it.reused + it.run)),
    );
    parts.extend((*whole > 0).then(|| format!("{whole} ran whole")));
    let saved = span(Duration::from_millis(statistics.saved_milliseconds));
    format!("{}; saved {saved} of processor time", parts.join(", "))
}

fn described(statistics: &Statistics) -> Value {
    let Tally {
        units,
        arches,
        whole,
        whole_on_device,
        ..
    } = &statistics.tally;
    let on_device = statistics.tally.on_device();
    json!({
        "device_compiles": {"run": on_device.run, "reused": on_device.reused, "whole": whole_on_device},
        "compiles": {"run": units.run, "reused": units.reused, "whole": whole},
        "arches": arches,
        "saved_seconds": Duration::from_millis(statistics.saved_milliseconds).as_secs_f64(),
        "misses": statistics.misses,
    })
}
