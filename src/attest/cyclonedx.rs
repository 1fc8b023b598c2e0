//! An inventory as a `CycloneDX` 1.6 document.

use serde_json::{Value, json};

use super::Inventory;
use super::part::{Part, Role};
use super::statement::Hash;

/// No node has a name with a space.
const WHOLE: &str = "the result";

impl Inventory<'_> {
    /// The bill of materials in `CycloneDX`'s JSON.
    pub fn cyclonedx(&self) -> Value {
        let components = self.parts.iter().map(|(id, part)| {
            let mut component = component(&id.to_string(), part);
            // Sources and other specs' headers are compiled into what runs.
            let is_tool = part.role == Role::Prebuilt && !self.at_run_time.contains(id);
            component["scope"] = json!(if is_tool { "excluded" } else { "required" });
            component
        });
        let built = self
            .parts
            .iter()
            .map(|(id, it)| json!({"ref": id, "dependsOn": it.made_from}));
        let whole = json!({"ref": WHOLE, "dependsOn": self.at_run_time});
        let tool =
            json!({"type": "application", "name": "specnix", "version": env!("CARGO_PKG_VERSION")});
        let mut document = json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {
                "lifecycles": [{"phase": "build"}],
                "tools": {"components": [tool]},
                "component": component(WHOLE, &self.whole()),
            },
            "components": components.collect::<Vec<_>>(),
            "dependencies": std::iter::once(whole).chain(built).collect::<Vec<_>>(),
        });
        document["serialNumber"] = Self::uuid(&document).into();
        document
    }
}

fn component(reference: &str, part: &Part<'_>) -> Value {
    let property = |(name, value)| json!({"name": format!("specnix:{name}"), "value": value});
    let is_file = part.version.is_none();
    let mut component = json!({
        "bom-ref": reference,
        "type": if is_file { "file" } else { "library" },
        "name": part.name,
        "purl": part.purl,
        "properties": part.properties().into_iter().map(property).collect::<Vec<_>>(),
    });
    if let Some(version) = &part.version {
        component["version"] = json!(version);
    }
    if let Some(licence) = &part.licence {
        component["licenses"] =
            json!([{"expression": licence.expression, "acknowledgement": "declared"}]);
    }
    if let Some(Hash::Sha256(hash)) = part.pin.as_ref().map(|it| it.hash) {
        component["hashes"] = json!([{"alg": "SHA-256", "content": hash}]);
    }
    component
}
