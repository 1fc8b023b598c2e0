//! `specnix cache`

use std::io::{ErrorKind, Write};

use fs_err::os::unix::fs::OpenOptionsExt;
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;

use super::build::goals_of;
use super::provenance::{self, ProvenanceArgs};
use super::push::{PushArgs, show_pushed};
use super::request::{TargetArgs, show_notices};
use super::{Context, Printer, serve};
use crate::cache::SecretKey;
use crate::project::{Planned, Push};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a new pair of keys to NAME.secret and NAME.public
    #[command(after_help = "Example:\n  specnix cache keygen team-1")]
    Keygen {
        /// The name that signatures will carry
        name: String,
    },
    /// Build targets if need be, and upload them with all that they are made of
    #[command(
        after_help = "Example:\n  specnix cache push s3://team-cache kineto-cu126 --key team-1.secret"
    )]
    Push(Box<PushCommand>),
    /// Serve a cache over HTTP
    Serve(Box<serve::Args>),
}

#[derive(clap::Args)]
struct PushCommand {
    /// The cache: a folder, https://… or s3://…
    url: String,
    /// A target of the project, or a FILE.spec
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    #[command(flatten)]
    settings: TargetArgs,
    #[command(flatten)]
    push: PushArgs,
    #[command(flatten)]
    provenance: ProvenanceArgs,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    match &args.command {
        Command::Keygen { name } => keygen(name, &context.printer),
        Command::Push(args) => push(args, context),
        Command::Serve(args) => serve::run(args, context),
    }
}

fn keygen(name: &str, printer: &Printer) -> Result<()> {
    let key = SecretKey::generate(name)?;
    let (secret, public) = (format!("{name}.secret"), format!("{name}.public"));
    let create = |file: &str, mode| {
        let mut options = fs_err::OpenOptions::new();
        match options.write(true).create_new(true).mode(mode).open(file) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(miette!(
                help = "choose another name: a key that is lost cannot be made again",
                "{file} exists already"
            )),
            created => created.into_diagnostic(),
        }
    };
    let mut secret_file = create(&secret, 0o600)?;
    let mut public_file = create(&public, 0o644).inspect_err(|_| {
        // It is still empty.
        fs_err::remove_file(&secret).ok();
    })?;
    write!(secret_file, "{}", key.to_text()).into_diagnostic()?;
    write!(public_file, "{}", key.public()).into_diagnostic()?;
    printer.status(format_args!(
        "wrote {secret}, which signs and must stay out of git, and {public}, which others trust"
    ));
    if printer.json {
        let files = json!({"key": key.public(), "secret_file": secret, "public_file": public});
        return printer.data_json(&files);
    }
    printer.data(key.public())
}

fn push(args: &PushCommand, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let (mut workshop, planned, names) = args.settings.planned(context, &args.targets)?;
    let Planned { plan, lock, .. } = &planned;
    show_notices(printer, plan);
    let mut caches = args.settings.caches(&workshop.project)?;
    caches.put_first(&args.url)?;
    let (setting, pusher) = args.push.open(printer, caches, &mut workshop)?;
    let order = args.push.order(plan, lock, &names, &setting);
    let pusher = pusher?;
    let storage = pusher.storage().clone();
    let pending = args
        .provenance
        .prepare(&workshop, (plan, lock), &names, Some(&pusher))?;
    let mut push = Push::new(&workshop, order, pusher)?;
    let outcome = push.build(&goals_of(plan, &names))?;
    // The results are worth pushing even if a source has gone for good.
    let lacking = push.lacking_downloads()?;
    if let Err(error) = workshop.build(plan, &lacking) {
        printer.warning(format_args!(
            "the cache will not be enough to rebuild from source: {error}"
        ));
    }
    let (report, failure) = push.finish();
    show_pushed(printer, &report);
    if printer.json {
        printer.data_json(&report)?;
    }
    failure.map_or(Ok(()), Err)?;
    let statements = pending.sign(printer, &outcome.outputs)?;
    Ok(provenance::push(printer, &storage, &statements)?)
}
