//! `specnix verify`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::Result;
use serde_json::Value;
use specnix_attest::{Envelope, StatementStore, Verified};
use specnix_cache::PublicKey;

use super::Context;

#[derive(clap::Args)]
#[command(after_help = "\
It opens no connection. `specnix build --provenance FILE` writes the statement.

Examples:
  specnix verify result
  specnix verify libkineto.so --statement kineto.intoto.jsonl --trust team.public")]
pub(crate) struct Args {
    /// A result, package or file
    path: PathBuf,
    /// The provenance [default: the store's]
    #[arg(long, value_name = "FILE", requires = "trust")]
    statement: Option<PathBuf>,
    /// The signer's public key, or key file [default: the store's]
    #[arg(long, value_name = "KEY")]
    trust: Vec<String>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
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
    let verified = specnix_attest::verify(&args.path, &Envelope::read_all(&file)?, &trusted)?;
    if context.printer.json {
        return context.printer.data_json(&verified);
    }
    let lines = summary(&args.path, &verified).into_iter();
    context
        .printer
        .lines(lines.map(|it| it.replace(char::is_control, " ")))
}

/// The statement's main facts, a line each.
fn summary(path: &Path, verified: &Verified) -> Vec<String> {
    let (linked, predicate) = (verified.linked, &verified.predicate);
    let mut lines = vec![format!("{} is {}", path.display(), verified.subject)];
    if linked > 0 {
        lines.push(format!(
            "the {linked} store paths that it links to are unchanged"
        ));
    }
    lines.push(format!("signed by {}", verified.signer));

    let definition = &predicate["buildDefinition"];
    for build in list(&definition["externalParameters"]["builds"]) {
        let [label, spec] = ["label", "spec"].map(|key| text(&build[key]));
        lines.push(format!("{label}: built from {spec}"));
        for it in list(&build["replacements"]) {
            let [tag, named, why] = ["tag", "replaces", "why"].map(|key| text(&it[key]));
            lines.push(format!("  {tag} ({named}) is replaced: {why}"));
        }
        let patches = list(&build["patches"]).iter();
        let patches: Vec<_> = patches.map(|it| text(&it["name"])).collect();
        if !patches.is_empty() {
            lines.push(format!("  patches: {}", patches.join(", ")));
        }
        let told = ["label", "package", "spec", "replacements", "patches"];
        let settings = build.as_object().into_iter().flatten();
        for (name, value) in settings.filter(|(name, _)| !told.contains(&name.as_str())) {
            lines.push(format!("  {name}: {}", text(value)));
        }
    }
    for step in list(&predicate["runDetails"]["byproducts"]) {
        let [label, origin, keys] =
            ["label", "origin", "vouchedBy"].map(|key| text(&step["annotations"][key]));
        let how = match (origin.as_str(), keys.as_str()) {
            ("built", "") => continue,
            ("built", _) => format!("used compiles from a cache, signed by {keys}"),
            (_, "") => "was not built by the signer, but taken by its recorded hash".to_owned(),
            _ => format!("was not built by the signer, but by {keys}"),
        };
        lines.push(format!("{label} {how}"));
    }
    let mut inputs = BTreeMap::<_, usize>::new();
    for input in list(&definition["resolvedDependencies"]) {
        let kind = ["role", "authentication"].map(|key| text(&input["annotations"][key]));
        *inputs.entry(kind).or_default() += 1;
    }
    for ([role, how], count) in inputs {
        lines.push(format!("inputs: {count} {role} ({how})"));
    }
    lines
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
