//! Applies `extends`, and checks what the manifest's types alone cannot.

use toml::{Table, Value};

use super::file::variant_name;
use super::{CacheSetting, Document, Manifest, ManifestError, Target};

/// Settings that describe one target alone, so `extends` does not pass them on.
const NOT_INHERITED: [&str; 3] = ["description", "record", "variants"];

/// Holds the text being read, for errors that point into it.
pub(super) struct Checker<'a>(pub(super) Document<'a>);

impl Checker<'_> {
    /// An error at a target's setting, or at its name if it inherits or lacks the setting.
    fn target_error(&self, name: &str, key: &str, problem: &str, fix: &str) -> ManifestError {
        let span = || {
            let targets = self.0.table().get("targets")?.get_ref().as_table()?;
            let (heading, target) = targets.get_key_value(name)?;
            let setting = target.get_ref().get(key);
            Some(setting.map_or(heading.span(), toml::Spanned::span))
        };
        let problem = format!("target `{name}` {problem}");
        ManifestError::invalid(self.0.flaw(&problem, span()), fix)
    }

    /// The settings of the last target in `chain`, over those of the targets that it extends.
    pub(super) fn inherit<'t>(
        &self,
        targets: &'t Table,
        chain: &mut Vec<&'t str>,
    ) -> Result<Table, ManifestError> {
        let name = chain[chain.len() - 1];
        let own = targets[name].as_table().cloned().unwrap_or_default();
        let Some(parent) = targets[name].get("extends").and_then(Value::as_str) else {
            return Ok(own);
        };
        if chain.contains(&parent) {
            let problem = format!("extends itself: {} → {parent}", chain.join(" → "));
            return Err(self.target_error(name, "extends", &problem, "remove one `extends`"));
        }
        if !targets.contains_key(parent) {
            let problem = format!("extends `{parent}`, which is not a target");
            let fix = specnix_base::suggest::choose_from(parent, targets.keys());
            return Err(self.target_error(name, "extends", &problem, &fix));
        }
        chain.push(parent);
        let mut merged = self.inherit(targets, chain)?;
        merged.retain(|key, _| !NOT_INHERITED.contains(&key));
        for (key, value) in own {
            match (merged.get_mut(&key), value) {
                (Some(Value::Table(inherited)), Value::Table(own)) => inherited.extend(own),
                (_, value) => drop(merged.insert(key, value)),
            }
        }
        Ok(merged)
    }

    pub(super) fn check_caches(&self, caches: &[CacheSetting]) -> Result<(), ManifestError> {
        let mut settings = caches.iter().enumerate();
        let Some((index, key)) = settings.find_map(|(at, it)| Some((at, it.personal_setting()?)))
        else {
            return Ok(());
        };
        let span = || {
            let cache = self.0.table().get("caches")?.get_ref().get(index)?;
            Some(cache.get_ref().get(key)?.span())
        };
        let problem = format!("`{key}` is about a user's secrets, so a project may not set it");
        let fix = "repeat this cache in ~/.config/specnix/config.toml, and set it there";
        Err(ManifestError::invalid(self.0.flaw(&problem, span()), fix))
    }

    pub(super) fn check_target(
        &self,
        name: &str,
        target: &Target,
        manifest: &Manifest,
    ) -> Result<(), ManifestError> {
        if name.is_empty() || Target::name_for(name) != name {
            let fix = "use only letters, digits, `-` and `_`, since it is also a flake attribute";
            return Err(self.target_error(name, "", "has an unusable name", fix));
        }
        if target.spec.is_empty() {
            let fix = "add a line such as spec = \"hello.spec\"";
            return Err(self.target_error(name, "spec", "names no spec", fix));
        }
        if !target.variants.is_plain() {
            let problem = "has a variant that is not one plain architecture";
            let fix = "name each by its number alone, as in [\"80\", \"90a\"]";
            return Err(self.target_error(name, "variants", problem, fix));
        }
        let known_targets = &manifest.targets;
        let mut variants = target.variants.iter().map(|&it| variant_name(name, it));
        if let Some(taken) = variants.find(|it| known_targets.contains_key(it)) {
            let problem = format!("has a variant `{taken}`, which is also a target");
            return Err(self.target_error(name, "variants", &problem, "rename that target"));
        }
        for (key, others) in [("uses", &target.uses), ("include", &target.include)] {
            if let Some(other) = others.iter().find(|it| !known_targets.contains_key(*it)) {
                let problem = format!("names `{other}`, which is not a target");
                let fix = specnix_base::suggest::choose_from(other, known_targets.keys());
                return Err(self.target_error(name, key, &problem, &fix));
            }
        }
        let mut sources = target.sources.values();
        if let Some(source) = sources.find(|it| !manifest.sources.contains_key(*it)) {
            let problem = format!("names `{source}`, which is not under [sources]");
            let fix = specnix_base::suggest::choose_from(source, manifest.sources.keys());
            return Err(self.target_error(name, "sources", &problem, &fix));
        }
        Ok(())
    }
}
