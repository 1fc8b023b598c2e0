//! `specnix cache serve`

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use miette::Result;
use serde_json::json;
use specnix_cache::Storage;
use specnix_cache::server::{self, Event, Settings, TokenError, Tokens};
use specnix_manifest::{CacheSetting, CacheUrl};

use super::{Context, Printer, quantity};

const READ_VARIABLE: &str = "SPECNIX_READ_TOKEN";
const WRITE_VARIABLE: &str = "SPECNIX_WRITE_TOKEN";
/// A client can build in place of waiting for a busy bucket. A server cannot.
const BUCKET_TIMEOUT_SECONDS: u16 = 120;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  specnix cache serve --dir /srv/cache --write-token-file /etc/specnix/token --max-size 500GB
  specnix cache serve --dir 's3://bucket/prefix?region=eu-west-1' --listen 127.0.0.1:8081")]
pub(crate) struct Args {
    /// A folder, or `s3://BUCKET/PREFIX?endpoint=URL&region=REGION`
    #[arg(long, value_name = "DIR")]
    dir: CacheUrl,
    /// The address; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Accept uploads with these tokens [default: `$SPECNIX_WRITE_TOKEN`]
    #[arg(long, value_name = "FILE")]
    write_token_file: Option<PathBuf>,
    /// Require these tokens of readers [default: `$SPECNIX_READ_TOKEN`]
    #[arg(long, value_name = "FILE")]
    read_token_file: Option<PathBuf>,
    /// Let anyone read
    #[arg(long, conflicts_with = "read_token_file")]
    open_reading: bool,
    /// Evict the least recently used files beyond SIZE
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    max_size: Option<u64>,
    /// Refuse larger files
    #[arg(long, value_name = "SIZE", value_parser = quantity::size, default_value = "20GB")]
    max_upload: u64,
    /// Take S3 credentials from the cloud's instance metadata
    #[arg(long)]
    instance_credentials: bool,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let settings = Settings {
        readers: tokens(args.read_token_file.as_deref(), READ_VARIABLE)?,
        open_reading: args.open_reading,
        writers: tokens(args.write_token_file.as_deref(), WRITE_VARIABLE)?,
        capacity: args.max_size,
        largest_upload: args.max_upload,
    };
    let mut place = CacheSetting::at(args.dir.clone());
    place.instance_credentials = args.instance_credentials;
    place.timeout = NonZeroU16::new(BUCKET_TIMEOUT_SECONDS);
    let address = match args.listen.trim_start_matches(':').parse::<u16>() {
        Ok(port) => format!("127.0.0.1:{port}"),
        Err(_) => args.listen.clone(),
    };
    let printer = context.printer.clone();
    if settings.writers.is_empty() {
        printer.status("uploads are refused, since there is no --write-token-file");
    }
    let events = move |event: Event<'_>| show(&printer, event);
    let storage = Storage::open(&place)?;
    Ok(server::serve(storage, &address, settings, events)?)
}

/// A variable that is set but empty is an error, as when a CI secret is missing.
fn tokens(file: Option<&Path>, variable: &str) -> Result<Tokens, TokenError> {
    match (file, std::env::var_os(variable)) {
        (Some(file), _) => Tokens::read(file),
        (None, Some(text)) => Tokens::parse(&text.to_string_lossy(), &format!("${variable}")),
        (None, None) => Ok(Tokens::default()),
    }
}

fn show(printer: &Printer, event: Event<'_>) {
    match event {
        Event::Listening(address) => {
            let url = format!("http://{address}");
            let shown = if printer.json {
                printer.data_json(&json!({"url": url}))
            } else {
                printer.data(format_args!("listening on {url}"))
            };
            // A closed standard output is no reason to stop serving.
            if let Err(error) = shown {
                tracing::debug!(%error, "the address was not printed");
            }
        }
        Event::Answered {
            request,
            status,
            reason,
        } => match reason {
            Some(reason) if status >= 500 => printer.warning(format_args!("{request}: {reason}")),
            Some(reason) => printer.status(format_args!("{status} {request}: {reason}")),
            None => printer.detail(format_args!("{status} {request}")),
        },
        Event::Evicted(name) => printer.detail(format_args!("removed {name}")),
        Event::Stopping => printer.status("stopping, once the running requests are answered"),
    }
}
