//! `specnix cache`

use std::io::Write;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;
use specnix_cache::{SecretKey, ignore_in_git};
use specnix_project::Push;

use super::cache_options::CacheChoice;
use super::provenance::{self, ProvenanceArgs};
use super::push::{PushArgs, show_pushed};
use super::request::{Request, TARGET_HELP, TargetArgs, show_notices};
use super::{Context, Printer, nix_engine, serve};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the keys NAME.secret and NAME.public, and add the first to .gitignore
    #[command(after_help = "Example:\n  specnix cache keygen team-1")]
    Keygen {
        /// The keys' name
        name: String,
    },
    /// Build targets, and upload them with their inputs
    #[command(
        after_help = "Example:\n  specnix cache push s3://team-cache kineto-cu126 --key team-1.secret"
    )]
    Push(Box<PushCommand>),
    /// Download targets' results into the store
    #[command(
        after_help = "Example:\n  specnix cache pull s3://team-cache kineto-cu126 --trust team-1.public"
    )]
    Pull(Box<Transfer>),
    /// Serve a cache over HTTP
    ///
    /// Beyond loopback it needs a read token or `--open-reading`.
    Serve(Box<serve::Args>),
    /// Give plain `nix build` the compile cache, and print the line for nix.conf
    #[command(after_help = "Example:\n  sudo specnix cache nix /var/cache/specnix-nix")]
    Nix {
        /// A new folder, or one to renew
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(clap::Args)]
struct Transfer {
    /// The cache
    url: String,
    #[arg(required = true, value_name = "TARGET", help = TARGET_HELP)]
    targets: Vec<String>,
    #[command(flatten)]
    settings: TargetArgs,
}

#[derive(clap::Args)]
struct PushCommand {
    #[command(flatten)]
    transfer: Transfer,
    #[command(flatten)]
    push: PushArgs,
    #[command(flatten)]
    provenance: ProvenanceArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    match &args.command {
        Command::Keygen { name } => keygen(name, &context.printer),
        Command::Push(args) => push(args, context),
        Command::Pull(args) => pull(args, context),
        Command::Serve(args) => serve::run(args, context),
        Command::Nix { folder } => nix_engine::install(folder, &context.printer),
    }
}

fn keygen(name: &str, printer: &Printer) -> Result<()> {
    let key = SecretKey::generate(name)?;
    let (secret, public) = (format!("{name}.secret"), format!("{name}.public"));
    let mut files = [&secret, &public].into_iter();
    if let Some(file) = files.find(|file| fs_err::symlink_metadata(file).is_ok()) {
        return Err(miette!(
            help = "choose another name: a key that is lost cannot be made again",
            "{file} exists already"
        ));
    }
    let create = |file: &str, mode, text: String| {
        let mut options = fs_err::OpenOptions::new();
        let mut file = options.write(true).create_new(true).mode(mode).open(file)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    ignore_in_git(Path::new("."), &secret).into_diagnostic()?;
    create(&secret, 0o600, key.to_text()).into_diagnostic()?;
    create(&public, 0o644, key.public().to_string()).into_diagnostic()?;
    printer.status(format_args!(
        "wrote {secret}, which signs and is now in .gitignore, and {public}, which others trust"
    ));
    if printer.json {
        let files = json!({"key": key.public(), "secret_file": secret, "public_file": public});
        return printer.data_json(&files);
    }
    printer.data(key.public())
}

impl Transfer {
    /// Plans the targets, and puts the cache before those of the settings.
    fn plan<'a>(&self, context: &'a Context) -> Result<(Request<'a>, CacheChoice)> {
        let request = self.settings.plan(context, &self.targets)?;
        show_notices(&context.printer, &request.plan);
        let mut caches = self.settings.caches(&request.engine.project)?;
        caches.put_first(&self.url)?;
        Ok((request, caches))
    }
}

fn pull(args: &Transfer, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let (mut request, caches) = args.plan(context)?;
    request.engine.set_caches(caches.open_all(printer)?);
    let (engine, plan, names) = (&request.engine, &request.plan, &request.names);
    let executor = engine.executor().without_scripts();
    let outcome = executor.build(&plan.graph, &request.goals())?;
    let view = |name| &outcome.outputs[&plan.targets[name].view].path;
    let place = |name| engine.store.real_path(view(name));
    if printer.json {
        let described = |name| json!({"name": name, "path": place(name)});
        let targets: Vec<_> = names.iter().map(described).collect();
        return printer.data_json(&json!({"targets": targets, "cache": outcome.from_cache}));
    }
    printer.lines(names.iter().map(|name| place(name).display().to_string()))
}

fn push(args: &PushCommand, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let (mut request, caches) = args.transfer.plan(context)?;
    let (setting, pusher) = args.push.open(printer, caches, &mut request.engine)?;
    let pusher = pusher?;
    let storage = pusher.storage().clone();
    let pending = args.provenance.prepare(&request, Some(&pusher))?;
    let mut push = Push::new(&request.engine, args.push.order(&request, &setting), pusher)?;
    let outcome = push.build(&request.goals())?;
    // The results are worth pushing even if a source has gone for good.
    let lacking = push.lacking_downloads()?;
    if let Err(error) = request.engine.build(&request.plan, &lacking) {
        printer.warning(format_args!(
            "the cache will not be enough to rebuild from source: {error}"
        ));
    }
    let (mut report, failure) = push.finish();
    let statements = pending.sign(printer, &outcome.outputs)?;
    let delivered = failure.map_or_else(|| provenance::push(printer, &storage, &statements), Err);
    report.complete = delivered.is_ok();
    show_pushed(printer, &report);
    if printer.json {
        printer.data_json(&report)?;
    }
    args.provenance.write(&statements)?;
    Ok(delivered?)
}
