//! The signed statement that `build` makes of each result, and that a push carries.

use std::collections::BTreeMap;
use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use specnix_attest::{FoundArches, Inventory, SignedStatement, StatementStore};
use specnix_base::draft;
use specnix_build::Output;
use specnix_cache::{LARGEST_SMALL_OBJECT, Pusher, SecretKey, Storage};
use specnix_plan::NodeId;
use specnix_project::PushError;

use super::Printer;
use super::request::Request;

/// An envelope whose payload holds `specnix`, at any of the three offsets that base64 tells apart.
const MARK: &str = r#"\A\{"payloadType":"[^"]*","payload":"[^"]*(c3BlY25p|NwZWNuaX|zcGVjbml4)"#;

/// How to sign, and where to write.
#[derive(clap::Args)]
pub(crate) struct ProvenanceArgs {
    /// Write each target's signed provenance to FILE
    #[arg(long, value_name = "FILE", help_heading = "Push options")]
    provenance: Option<PathBuf>,
    /// The provenance's secret key [default: the push's, or the store's]
    #[arg(
        long,
        value_name = "FILE",
        env = "SPECNIX_SIGN",
        help_heading = "Push options"
    )]
    sign: Option<PathBuf>,
}

/// Statements that wait for their results.
pub(crate) struct Pending<'a> {
    args: &'a ProvenanceArgs,
    statements: StatementStore<'a>,
    inventories: Vec<Inventory<'a>>,
    /// The user's key, if they have named one.
    key: Option<SecretKey>,
}

impl ProvenanceArgs {
    /// Reads the key and the specs, so that a mistake shows before the build and not after.
    pub(crate) fn prepare<'a>(
        &'a self,
        request: &'a Request,
        pusher: Option<&Pusher>,
    ) -> Result<Pending<'a>> {
        let (engine, names) = (&request.engine, &request.names);
        let inventory =
            |name: &'a String| Inventory::of(&engine.project, &request.plan, &request.lock, name);
        let chosen = self.sign.as_deref().map(SecretKey::read).transpose()?;
        Ok(Pending {
            args: self,
            statements: StatementStore(&engine.store),
            inventories: names.iter().map(inventory).collect::<Result<_, _>>()?,
            key: chosen.or_else(|| pusher.map(|it| it.key().clone())),
        })
    }

    /// Writes the file that the user has named, if any.
    pub(crate) fn write(&self, statements: &[SignedStatement]) -> Result<()> {
        let Some(file) = &self.provenance else {
            return Ok(());
        };
        let lines: String = statements.iter().map(|it| it.line.as_str()).collect();
        draft::write_output(file, MARK, lines).into_diagnostic()
    }
}

impl Pending<'_> {
    /// For each target, the GPU architectures that its result holds.
    pub(crate) fn found_arches(
        &self,
        outputs: &BTreeMap<NodeId, Output>,
    ) -> Result<Vec<FoundArches>> {
        let each = self.inventories.iter();
        let found = each.map(|it| Ok(it.found_arches(outputs, self.statements.0)?));
        found.collect()
    }

    /// Signs a statement for each target. Unless one was asked for, a failure is a warning.
    pub(crate) fn sign(
        self,
        printer: &Printer,
        outputs: &BTreeMap<NodeId, Output>,
    ) -> Result<Vec<SignedStatement>> {
        let is_asked_for = self.key.is_some() || self.args.provenance.is_some();
        let key = self.key.map_or_else(|| self.statements.own_key(), Ok);
        let signed = key.and_then(|key| {
            let each = self.inventories.iter();
            each.map(|it| self.statements.sign(it, outputs, &key))
                .collect()
        });
        match signed {
            Err(error) if !is_asked_for => {
                printer.warning(format_args!("the result has no provenance: {error}"));
                Ok(Vec::new())
            }
            signed => Ok(signed?),
        }
    }
}

/// Puts statements into a cache that has their results.
pub(crate) fn push(
    printer: &Printer,
    storage: &Storage,
    statements: &[SignedStatement],
) -> Result<(), PushError> {
    for SignedStatement { line, object, .. } in statements {
        if line.len() as u64 > LARGEST_SMALL_OBJECT {
            printer.warning(format_args!(
                "{object} lists too many files for a cache; pass it on with `--provenance FILE`"
            ));
        } else if let Err(source) = storage.write(object, line.as_bytes()) {
            let cache = storage.to_string();
            return Err(PushError { cache, source });
        }
    }
    Ok(())
}
