//! An inventory as an SPDX 2.3 document.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use specnix_base::digest::Digest;
use specnix_plan::NodeId;

use super::Inventory;
use super::part::{Part, Role};
use super::statement::Hash;

const DOCUMENT: &str = "SPDXRef-DOCUMENT";
const WHOLE: &str = "SPDXRef-result";
/// Trivy knows an operating system by the start of this name.
const SYSTEM: &str = "SPDXRef-OperatingSystem";
const UNKNOWN: &str = "NOASSERTION";

impl Inventory<'_> {
    /// The bill of materials in SPDX's JSON.
    pub fn spdx(&self) -> Value {
        let whole = self.whole();
        let parts = self
            .parts
            .iter()
            .map(|(id, it)| package(&reference(id), it));
        let system = json!({
            "SPDXID": SYSTEM,
            "name": self.distribution.name,
            "versionInfo": self.distribution.release,
            "downloadLocation": UNKNOWN,
            "filesAnalyzed": false,
            "primaryPackagePurpose": "OPERATING_SYSTEM",
        });
        let packages = [package(WHOLE, &whole), system].into_iter();
        let packages: Vec<_> = packages.chain(parts).collect();

        let all = self.parts.values().chain([&whole]);
        let licences = all.filter_map(|it| it.licence.as_ref());
        let own = licences.flat_map(|it| it.references().into_iter().map(|id| (id, &it.stated)));
        let own: BTreeMap<_, _> = own.collect();
        let own = own.into_iter().map(|(id, stated)| {
            let text = format!("The package states its licence as: {stated}");
            json!({"licenseId": id, "extractedText": text})
        });

        let mut document = json!({
            "spdxVersion": "SPDX-2.3",
            "dataLicense": "CC0-1.0",
            "SPDXID": DOCUMENT,
            "name": self.name,
            "creationInfo": {
                "created": self.date().to_string(),
                "creators": [concat!("Tool: specnix-", env!("CARGO_PKG_VERSION"))],
                "comment": "The date is that of the newest changelog entry, so that it repeats.",
            },
            "packages": packages,
            "hasExtractedLicensingInfos": own.collect::<Vec<_>>(),
            "relationships": self.relationships(),
        });
        document["documentNamespace"] = Self::uuid(&document).into();
        document
    }

    fn date(&self) -> jiff::Timestamp {
        let specs = self.builds.iter().map(|it| &it.planned.unit.source.spec);
        let newest = specs.filter_map(|it| it.changelog_time).max();
        let date = newest.and_then(|it| jiff::Timestamp::from_second(it.try_into().ok()?).ok());
        date.unwrap_or_default()
    }

    fn relationships(&self) -> Vec<Value> {
        let link = |from: &str, kind: &str, to: &str| json!({"spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to});
        let mut links = vec![
            link(DOCUMENT, "DESCRIBES", WHOLE),
            link(SYSTEM, "BUILD_DEPENDENCY_OF", WHOLE),
        ];
        for id in &self.at_run_time {
            let is_own = self.parts[id].role == Role::Built;
            let kind = if is_own { "CONTAINS" } else { "DEPENDS_ON" };
            links.push(link(WHOLE, kind, &reference(id)));
        }
        for (id, part) in &self.parts {
            let made = reference(id);
            if part.is_compiled_in() {
                links.push(link(WHOLE, "STATIC_LINK", &made));
            }
            links.extend(part.made_from.iter().map(|input| {
                let from = reference(input);
                match self.parts[input].role {
                    Role::Source => link(&made, "GENERATED_FROM", &from),
                    Role::Patch => link(&from, "PATCH_APPLIED", &made),
                    Role::Built | Role::Prebuilt => link(&from, "BUILD_DEPENDENCY_OF", &made),
                }
            }));
        }
        links
    }
}

/// SPDX allows few characters, so a hash keeps `g++` apart from `g--`.
fn reference(id: &NodeId) -> String {
    let id = id.to_string();
    let name = id.replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
    format!("SPDXRef-{name}-{:.8}", Digest::of(&id))
}

fn package(reference: &str, part: &Part<'_>) -> Value {
    let properties = part.properties().into_iter();
    let comment = properties.map(|(name, value)| format!("{name}: {value}"));
    let mut package = json!({
        "SPDXID": reference,
        "name": part.name,
        // The URL of a repository is each user's own.
        "downloadLocation": UNKNOWN,
        "filesAnalyzed": false,
        "licenseDeclared": part.licence.as_ref().map_or(UNKNOWN, |it| &it.expression),
        "primaryPackagePurpose": match part.role {
            Role::Built | Role::Prebuilt => "LIBRARY",
            Role::Source | Role::Patch => "SOURCE",
        },
        "externalRefs": [{
            "referenceCategory": "PACKAGE-MANAGER",
            "referenceType": "purl",
            "referenceLocator": part.purl,
        }],
        "comment": comment.collect::<Vec<_>>().join("\n"),
    });
    if let Some(version) = &part.version {
        package["versionInfo"] = json!(version);
    }
    if let Some((name, version)) = &part.source_package {
        package["sourceInfo"] = json!(format!("built package from: {name} {version}"));
    }
    if let Some(Hash::Sha256(hash)) = part.pin.as_ref().map(|it| it.hash) {
        package["checksums"] = json!([{"algorithm": "SHA256", "checksumValue": hash}]);
    }
    package
}
