//! The log that `SPECNIX_LOG` asks for.

use miette::{IntoDiagnostic, Result, WrapErr};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

const VARIABLE: &str = "SPECNIX_LOG";

/// Sends what passes the filter to standard error. With no filter, nothing is logged.
pub(crate) fn start() -> Result<()> {
    let Some(filter) = std::env::var(VARIABLE).ok().filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let filter: Targets = filter.parse().into_diagnostic().wrap_err_with(|| {
        format!(
            "{VARIABLE} takes a level such as `debug`, or a list such as `specnix_compile=debug`"
        )
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .init();
    Ok(())
}
