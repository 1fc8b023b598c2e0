//! The `specnix` command: one file a subcommand, and the only place that prints.
//!
//! All other work is left to the crates under `crates/`, which return values and emit events.

mod arch_option;
mod audit;
mod build;
mod build_summary;
mod builder_entry;
mod builders;
mod building;
mod built_in;
mod bundle;
mod cache;
mod cache_options;
mod cached;
mod cached_builders;
mod cc;
mod compile_client;
mod completions;
mod debug;
mod diff;
mod disk_errors;
mod doctor;
mod dry_run;
mod eval;
mod export;
mod fetch;
mod folder_target;
mod graph;
mod init;
mod launcher_variables;
mod list;
mod lock;
mod log;
mod log_push;
mod logging;
mod macros;
mod mirror_prompt;
mod nix_engine;
mod no_op;
mod prep;
mod printer;
mod progress;
mod provenance;
mod push;
mod quantity;
#[cfg(test)]
mod reference;
mod request;
mod result_link;
mod run;
mod sbom;
mod serve;
mod shell;
mod step_names;
mod store;
mod verify;
mod wheel;
mod wheel_matrix;
mod wheel_status;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use miette::{IntoDiagnostic, Result, WrapErr};
use printer::Printer;
use progress::Progress;
use specnix_store::Store;

/// Builds ML GPU libraries from RPM specs, as content-addressed Nix derivations.
///
/// A TARGET is a name from `specnix list`, a FILE.spec, or a folder with a CMakeLists.txt.
///
/// Data goes to standard output, and all else to standard error. The exit status is 0 on success,
/// 1 for a failure or a difference found, and 2 for wrong usage. `cached`, `cc`, `run` and `shell`
/// exit as their command does.
///
/// Only `lock`, `init`, `wheel --init` and `cache keygen` change the project's files. An output
/// file appears only when whole, and replaces only an earlier output. Pipes and devices are
/// written directly.
#[derive(Parser)]
#[command(name = "specnix", version, after_long_help = include_str!("help_topics.txt").trim_end())]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Build targets, and link `result` to them
    ///
    /// The result has `bin`, `lib`, `include` and `share`, with the target's packages and the project's
    /// and CUDA's that they need to run. The C and C++ libraries and the GPU driver are the host's.
    /// Start programs built on `ROCm` 7.2 with `specnix run`.
    ///
    /// If the lock lacks a pin, `build` warns and keeps it in the store.
    ///
    /// `--json` prints one line with at least `targets`, `steps` (`built`, `reused`, `downloaded`) and
    /// `device_compiles` (`run`, `reused`, `whole`). Each target has `name`, `path`, `payloads` (each
    /// package's Nix path) and `builds`. Each build has `label`, `package`, `arches` (those in the
    /// result), `requested_arches`, and any `reduced` and `replacements`.
    #[command(
        after_help = "Examples:\n  specnix build kineto-cu126\n  specnix build cutlass-cu126 --arch 90a -o cutlass\n  specnix build hello.spec --with tests"
    )]
    Build(build::Args),
    /// Build a Python package's wheels, for several Pythons, torches and CUDAs
    ///
    /// `--json` adds `wheels` and `cells` to the keys of `build`.
    #[command(
        after_help = "Examples:\n  specnix wheel .\n  specnix wheel causal-conv1d==1.7.0 --python 3.12,3.13 --torch 2.11,2.12 --arch 90"
    )]
    Wheel(wheel::Args),
    /// Run any build with its compilers behind the compile cache
    Cached(cached::Args),
    /// Run one compile through the cache, as a compiler launcher
    Cc(cc::Args),
    /// Print specs with macros expanded and conditionals decided
    #[command(
        after_help = "Examples:\n  specnix eval hello.spec\n  specnix eval hello.spec --expand '%{_libdir}'"
    )]
    Eval(eval::Args),
    /// Start a project here, with a manifest, a lock and a flake
    #[command(after_help = "Examples:\n  specnix init hello.spec\n  specnix init --arch 90")]
    Init(init::Args),
    /// Pin what the targets need, and write the plan that Nix reads
    #[command(after_help = "Examples:\n  specnix lock\n  specnix lock --update cmake")]
    Lock(lock::Args),
    /// Download the targets' inputs
    #[command(after_help = "Example:\n  specnix fetch --nix kineto-cu126")]
    Fetch(fetch::Args),
    /// List the project's targets
    #[command(after_help = "Example:\n  specnix list --json")]
    List,
    /// Show the steps that make a target
    #[command(after_help = "Example:\n  specnix graph kineto-cu126")]
    Graph(graph::Args),
    /// Print a target's last build log
    #[command(after_help = "Example:\n  specnix log kineto-cu126")]
    Log(request::OneTarget),
    /// Say what a build would run, and which inputs changed
    #[command(after_help = "Example:\n  specnix why cutlass-cu126 --arch 90a")]
    Why(why::Args),
    /// Run a command with a target's result and the host's GPU
    Run(run::Args),
    /// Start a shell with a target's result and compiler, or inside its build
    Shell(shell::Args),
    /// Write a target's patched source as a git tree
    Prep(prep::Args),
    /// Share results through a binary cache
    Cache(cache::Args),
    /// Rebuild a target, and compare the bytes
    Audit(audit::Args),
    /// Explain how two files or trees differ
    Diff(diff::Args),
    /// Write a target's bill of materials
    Sbom(sbom::Args),
    /// Check files against their signed provenance
    Verify(verify::Args),
    /// Pack a target's inputs into one file
    Bundle(bundle::Args),
    /// Package a target as RPMs, an image or an archive
    Export(export::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Measure, check or clean the store
    #[command(after_help = "Examples:\n  specnix store info\n  specnix store gc --older-than 30d")]
    Store(store::Args),
    /// Say what this machine lacks, and the fix
    #[command(after_help = "Example:\n  specnix doctor")]
    Doctor(doctor::Args),
}

/// Options that every command takes, before or after its name.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// The store [default: specnix in the XDG data folder]
    #[arg(long, global = true, env = "SPECNIX_STORE", value_name = "DIR")]
    store: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Show every step, and build logs
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
    /// Show only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
}

/// What every command is given.
struct Context {
    printer: Printer,
    progress: Progress,
    store_dir: Option<PathBuf>,
    /// The command line, which also tells what was left to its default.
    matches: ArgMatches,
}

impl Context {
    /// Opens the store, which only some commands need.
    fn store(&self) -> Result<Store> {
        open_store(self.store_dir.clone())
    }

    /// Whether the command was given an option, or one of a group.
    fn has_option(&self, id: &str) -> bool {
        self.matches
            .subcommand()
            .is_some_and(|(_, given)| given.contains_id(id))
    }
}

fn main() -> ExitCode {
    if let Some(code) = compile_client::run_if_asked()
        .or_else(cc::run_if_asked)
        .or_else(builder_entry::run_if_asked)
        .or_else(nix_engine::run_if_asked)
        .or_else(run::continue_if_asked)
    {
        return code;
    }
    let matches = Cli::command().get_matches();
    let Cli { command, global } = Cli::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
    let printer = Printer::new(global.json, global.verbose, global.quiet);
    let context = Context {
        progress: Progress::new(&printer),
        printer: printer.clone(),
        store_dir: global.store.clone(),
        matches,
    };
    let done = (logging::start())
        .and_then(|()| enter(global.directory))
        .and_then(|()| run(command, &context));
    // Progress bars go before the error comes.
    drop(context);
    match done {
        Ok(code) => code,
        Err(report) => {
            let store = global.store.or_else(|| Store::default_dir().ok());
            printer.diagnostic(disk_errors::with_fix(report, store.as_deref()).as_ref());
            ExitCode::FAILURE
        }
    }
}

fn open_store(dir: Option<PathBuf>) -> Result<Store> {
    Ok(Store::open(dir.map_or_else(Store::default_dir, Ok)?)?)
}

fn enter(directory: Option<PathBuf>) -> Result<()> {
    directory.map_or(Ok(()), |directory| {
        let entered = std::env::set_current_dir(&directory).into_diagnostic();
        entered.wrap_err_with(|| format!("cannot enter {}", directory.display()))
    })
}

fn run(command: Command, context: &Context) -> Result<ExitCode> {
    let done = match command {
        Command::Cached(args) => return cached::run(&args, context),
        Command::Cc(args) => return Ok(cc::run(&args.command, context.store_dir.clone())),
        Command::Build(args) => build::run(&args, context),
        Command::Wheel(args) => wheel::run(&args, context),
        Command::Eval(args) => eval::run(args, &context.printer),
        Command::Init(args) => init::run(&args, context),
        Command::Lock(args) => lock::run(&args, context),
        Command::Fetch(args) => fetch::run(&args, context),
        Command::List => list::run(context),
        Command::Graph(args) => graph::run(&args, context),
        Command::Log(args) => log::run(&args, context),
        Command::Why(args) => why::run(&args, context),
        Command::Run(args) => run::run(&args, context),
        Command::Shell(args) => shell::run(&args, context),
        Command::Prep(args) => prep::run(&args, context),
        Command::Cache(args) => cache::run(&args, context),
        Command::Audit(args) => audit::run(&args, context),
        Command::Diff(args) => diff::run(&args, context),
        Command::Sbom(args) => sbom::run(&args, context),
        Command::Verify(args) => verify::run(&args, context),
        Command::Bundle(args) => bundle::run(&args, context),
        Command::Export(args) => export::run(&args, context),
        Command::Completions(args) => completions::run(&args, context),
        Command::Store(args) => store::run(&args, context),
        Command::Doctor(args) => doctor::run(&args, context),
    };
    done.map(|()| ExitCode::SUCCESS)
}
