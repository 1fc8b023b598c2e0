//! `specnix verify`

use std::collections::BTreeMap;
use std::path::PathBuf;

use miette::Result;
use serde_json::Value;

use super::{Context, Printer};
use crate::attest::{self, Envelope, StatementStore, Verified};
use specnix_cache::PublicKey;

#[derive(clap::Args)]
#[command(after_help = "\
It opens no connection. `specnix build --provenance FILE` writes the statement.

Examples:
  specnix verify result
  specnix verify libkineto.so --statement kineto.intoto.jsonl --trust team.public")]
pub(super) struct Args {
    /// A result, one of its packages, or one file of those
    path: PathBuf,
    /// The signed statement [default: the one that the store keeps for the result]
    #[arg(long, value_name = "FILE", requires = "trust")]
    statement: Option<PathBuf>,
    /// A public key that may have signed it, or its file [default: the store's own]
    #[arg(long, value_name = "KEY")]
    trust: Vec<String>,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let trusted = args.trust.iter().map(|it| PublicKey::from_argument(it));
    let mut trusted = trusted.collect::<Result<Vec<_>, _>>()?;
    let file = if let Some(file) = &args.statement {
        file.clone()
    } else {
        let store = context.store()?;
        let file = StatementStore(&store).statement_about(&args.path)?;
        if trusted.is_empty() {
            trusted.push(StatementStore(&store).own_key()?.public());
        }
        file
    };
    let verified = attest::verify(&args.path, &Envelope::read_all(&file)?, &trusted)?;
    if context.printer.json {
        return context.printer.data_json(&verified);
    }
    summarise(&context.printer, args, &verified)
}

fn summarise(printer: &Printer, args: &Args, verified: &Verified) -> Result<()> {
    let Verified {
        subject,
        signer,
        linked,
        predicate,
    } = verified;
    let line = |text: String| printer.data(text.replace(char::is_control, " "));
    line(format!("{} is {subject}", args.path.display()))?;
    if *linked > 0 {
        line(format!(
            "the {linked} store paths that it links to are unchanged"
        ))?;
    }
    line(format!("signed by {signer}"))?;

    let definition = &predicate["buildDefinition"];
    for build in list(&definition["externalParameters"]["builds"]) {
        line(format!(
            "{}: built from {}",
            text(&build["label"]),
            text(&build["spec"])
        ))?;
        for it in list(&build["replacements"]) {
            let [tag, named, why] = ["tag", "replaces", "why"].map(|key| text(&it[key]));
            line(format!("  {tag} ({named}) is replaced: {why}"))?;
        }
        let patches: Vec<_> = list(&build["patches"])
            .iter()
            .map(|it| text(&it["name"]))
            .collect();
        if !patches.is_empty() {
            line(format!("  patches: {}", patches.join(", ")))?;
        }
        let told = ["label", "package", "spec", "replacements", "patches"];
        let settings = build.as_object().into_iter().flatten();
        for (name, value) in settings.filter(|(name, _)| !told.contains(&name.as_str())) {
            line(format!("  {name}: {}", text(value)))?;
        }
    }
    for step in list(&predicate["runDetails"]["byproducts"]) {
        let [label, origin, keys] =
            ["label", "origin", "vouchedBy"].map(|key| text(&step["annotations"][key]));
        match (origin.as_str(), keys.as_str()) {
            ("built", "") => {}
            ("built", _) => line(format!(
                "{label} used compiles from a cache, signed by {keys}"
            ))?,
            (_, "") => line(format!(
                "{label} was not built by the signer, but taken by its recorded hash"
            ))?,
            _ => line(format!(
                "{label} was not built by the signer, but by {keys}"
            ))?,
        }
    }
    let mut inputs = BTreeMap::<_, usize>::new();
    for input in list(&definition["resolvedDependencies"]) {
        let kind = ["role", "authentication"].map(|key| text(&input["annotations"][key]));
        *inputs.entry(kind).or_default() += 1;
    }
    inputs
        .iter()
        .try_for_each(|([role, how], count)| line(format!("inputs: {count} {role} ({how})")))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
