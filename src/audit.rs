//! `specnix audit`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, WrapErr};
use specnix_audit::{Audit, Baseline, Method, Report};
use specnix_base::draft::Draft;
use specnix_cache::{Caches, SecretKey};

use super::Context;
use super::printer::counted;
use super::request::{OneTarget, show_notices};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  specnix audit kineto-cu126\n  \
    specnix audit hello.spec --strict --html audit.html\n  \
    specnix audit cutlass-cu126-full --sample 20\n  \
    specnix audit kineto-cu126 --against https://cache.example.org --trust team.public")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Args {
    /// `store`, `results` or a cache's URL [default: the first two]
    #[arg(long, value_name = "WHAT")]
    against: Option<String>,
    /// Also vary the build path, host name, process ids and hash seeds
    #[arg(long, group = "method")]
    strict: bool,
    /// Have Nix rebuild
    #[arg(long, group = "method")]
    with_nix: bool,
    /// Recompile only N cached compiles
    #[arg(long, group = "method", value_name = "N", conflicts_with_all = ["key", "push", "no_compile_cache"])]
    sample: Option<NonZeroUsize>,
    /// Repeat an earlier sample
    #[arg(long, requires = "sample", value_name = "NUMBER")]
    seed: Option<u64>,
    /// Sample only remote compiles
    #[arg(long, requires = "sample")]
    remote: bool,
    /// Also rebuild all dependencies
    #[arg(long)]
    deep: bool,
    /// Also write an HTML report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Sign the verdicts with this secret key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Upload signed verdicts to this cache
    #[arg(long, value_name = "URL")]
    push: Option<String>,
    #[command(flatten)]
    target: OneTarget,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args.target.plan(context)?;
    show_notices(printer, &request.plan);
    let choice_of = |url: &str| {
        let mut choice = args.target.settings.caches(&request.engine.project)?;
        choice.put_first(url).map(|()| choice)
    };
    // Better to refuse a key, a cache or a file now than after an hour of compiling.
    let (secret, storage) = match args.push.as_deref().map(choice_of).transpose()? {
        Some(choice) => (
            Some(choice.signing_key(args.key.as_deref())?),
            Some(choice.first()?.1),
        ),
        None => (args.key.as_deref().map(SecretKey::read).transpose()?, None),
    };
    let start_page = |file| Draft::output(file, specnix_diff::PAGE_MARK).into_diagnostic();
    let page = args.html.as_deref().map(start_page).transpose()?;

    let caches;
    let against = match args.against.as_deref() {
        None => Baseline::Known,
        Some("store") => Baseline::Store,
        Some("results") => Baseline::Results,
        Some(url) => {
            let (_, storage) = choice_of(url)?
                .first()
                .wrap_err("cannot compare with that cache")?;
            let (trust, printer) = (request.engine.caches().trust().clone(), printer.clone());
            caches = Caches::new(vec![storage], trust, move |text| printer.warning(text));
            Baseline::Cache(&caches)
        }
    };
    let audit = Audit {
        engine: &request.engine,
        plan: &request.plan,
        target: &request.names[0],
        against,
        method: args.method(),
        deep: args.deep,
        events: &context.progress,
        announce: &|line| printer.status(line),
    };
    let mut report = audit.run()?;
    let verdicts = secret.map(|it| report.sign(&it)).unwrap_or_default();
    if printer.json {
        printer.data_json(&report)?;
    } else {
        printer.data(&report)?;
    }
    if let Some(page) = page {
        page.fill(report.html()).into_diagnostic()?;
    }
    if let Some(storage) = storage {
        let count = counted(verdicts.len(), "signed verdict");
        specnix_audit::push_verdicts(&storage, verdicts)?;
        printer.status(format_args!("pushed {count}"));
    }
    conclude(report, args.method())
}

impl Args {
    fn method(&self) -> Method {
        match self.sample {
            Some(count) => Method::Sample {
                count,
                // Small enough to be read out, and to survive any reader of JSON.
                seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
                remote: self.remote,
            },
            None if self.strict => Method::Strict,
            None if self.with_nix => Method::Nix,
            None => Method::Rebuild,
        }
    }
}

fn conclude(report: Report, method: Method) -> Result<()> {
    if report.passed {
        return Ok(());
    }
    let advice = match method {
        Method::Rebuild | Method::Nix => {
            Some("`specnix audit --strict` finds which variation causes a difference")
        }
        Method::Strict | Method::Sample { .. } => None,
    };
    let target = report.target;
    Err(specnix_audit::Error::Failed { target, advice }.into())
}
