//! An inventory as a `CycloneDX` 1.6 document.

use serde_json::{Value, json};

use super::Inventory;
use super::part::{Part, Role};
use super::statement::Hash;

/// No node has a name with a space.
const WHOLE: &str = "the result";
const SYSTEM: &str = "the operating system";

impl Inventory<'_> {
    /// The bill of materials in `CycloneDX`'s JSON.
    pub fn cyclonedx(&self) -> Value {
        let components = self.parts.iter().map(|(id, part)| {
            let mut component = component(&id.to_string(), part);
            // Sources and other specs' headers are compiled into what runs.
            let is_tool = part.role == Role::Prebuilt
                && !self.at_run_time.contains(id)
                && !part.is_compiled_in();
            component["scope"] = json!(if is_tool { "excluded" } else { "required" });
            component
        });
        let system = json!({
            "bom-ref": SYSTEM,
            "type": "operating-system",
            "name": self.distribution.name,
            "version": self.distribution.release,
        });
        let built = self.parts.iter();
        let built = built.map(|(id, it)| json!({"ref": id, "dependsOn": it.made_from}));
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
            "components": components.chain([system]).collect::<Vec<_>>(),
            "dependencies": std::iter::once(whole).chain(built).collect::<Vec<_>>(),
        });
        document["serialNumber"] = Self::uuid(&document).into();
        document
    }
}

fn component(reference: &str, part: &Part<'_>) -> Value {
    let property = |name: String, value: &str| json!({"name": name, "value": value});
    let own = part.properties().into_iter();
    let own = own.map(|(name, value)| property(format!("specnix:{name}"), &value));
    // The standard has no field for the source package, and Trivy does not read the package URL's.
    let source = part.source_package.iter().flat_map(|(name, version)| {
        let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
        let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
        [
            ("Name", name.as_str()),
            ("Epoch", epoch),
            ("Version", upstream),
            ("Release", revision),
        ]
    });
    let source = source.filter(|(_, value)| !value.is_empty());
    let source = source.map(|(name, it)| property(format!("aquasecurity:trivy:Src{name}"), it));
    let is_file = part.version.is_none();
    let mut component = json!({
        "bom-ref": reference,
        "type": if is_file { "file" } else { "library" },
        "name": part.name,
        "purl": part.purl,
        "properties": own.chain(source).collect::<Vec<_>>(),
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
