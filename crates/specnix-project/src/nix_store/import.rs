//! `build --to-nix`: a target's result in the Nix store, at the paths that the flake asks for.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use miette::Result;
use specnix_build::Outcome;
use specnix_manifest::Mirrors;
use specnix_plan::Plan;
use specnix_store::StorePath;

use super::{NixError, NixStore, nix_store, nix_store_fed};
use crate::ProjectEngine;
use crate::nix_paths::nix_paths;
use crate::relink::relink;

/// Follows each archive in the format of `nix-store --export`.
const EXPORT_MAGIC: u64 = 0x4558_494e;

/// A path, where its content is, and the paths that it needs.
struct Export<'a>(&'a StorePath, &'a Path, &'a [StorePath]);

/// Adds a built target to the Nix store, and keeps it from Nix's clean-up until the next time.
///
/// Returns the path that `nix build` gives for it.
pub fn result_to_nix(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    name: &str,
    built: &Outcome,
) -> Result<StorePath> {
    let view = &plan.targets[name].view;
    let has_mirrors = engine.project.manifest.mirrors != Mirrors::default();
    let goals = std::slice::from_ref(view);
    let theirs = nix_paths(plan, &engine.results, &engine.store, goals, has_mirrors)?;
    let linked = plan.graph[view].recipe.inputs().into_iter();
    let renames: BTreeMap<_, _> = linked
        .map(|id| (built.outputs[id].path.clone(), theirs[id].clone()))
        .collect();

    // Nix takes our word for what these paths hold.
    (engine.store).check(renames.keys().chain([&built.outputs[view].path]))?;
    let scratch = engine.store.scratch()?;
    let copy = scratch.path().join("view");
    let real_view = engine.store.real_path(&built.outputs[view].path);
    let references = relink(&real_view, &renames, &copy)?;
    let real: Vec<_> = renames
        .keys()
        .map(|it| engine.store.real_path(it))
        .collect();
    let parts = renames.values().zip(&real);
    let mut exports: Vec<_> = parts.map(|(path, real)| Export(path, real, &[])).collect();
    exports.push(Export(&theirs[view], &copy, &references));

    let all: Vec<_> = exports.iter().map(|it| it.0.to_string()).collect();
    let missing = nix_store(&["--check-validity", "--print-invalid"], &all)?;
    exports.retain(|it| missing.contains(&it.0.to_string()));
    let import = |input: &mut dyn Write| {
        exports.iter().try_for_each(|it| it.write(input))?;
        input.write_all(&0_u64.to_le_bytes())
    };
    match nix_store_fed(&["--import"], &[] as &[&str], &import) {
        Err(NixError::Failed { message, .. }) if message.contains("signature") => {
            return Err(NixError::Untrusted.into());
        }
        imported => imported?,
    };
    NixStore::new(engine).keep(&format!("{name}-result"), "result", &all)?;
    Ok(theirs[view].clone())
}

impl Export<'_> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self(path, real, references) = self;
        let number = |number: u64| number.to_le_bytes().to_vec();
        let text = |path: &StorePath| {
            let text = path.to_string();
            let mut field = [number(text.len() as u64), text.into_bytes()].concat();
            field.resize(field.len().next_multiple_of(8), 0);
            field
        };
        out.write_all(&number(1))?;
        specnix_store::write_nar(real, &mut *out).map_err(io::Error::other)?;
        let mut fields = vec![
            number(EXPORT_MAGIC),
            text(path),
            number(references.len() as u64),
        ];
        fields.extend(references.iter().map(text));
        // No deriver, and no signature.
        fields.extend([number(0), number(0)]);
        out.write_all(&fields.concat())
    }
}
