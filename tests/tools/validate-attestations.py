"""Checks a document with its format's own library, and exits with the complaints.

usage: validate-attestations.py KIND FILE [KIND FILE]...     KIND is cyclonedx, spdx or provenance
"""

import base64
import json
import sys
from pathlib import Path

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from google.protobuf import json_format
from in_toto_attestation.predicates.provenance.v1 import provenance_pb2
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
from in_toto_attestation.v1.statement import Statement
from packageurl import PackageURL
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
from spdx_tools.spdx.parser.json import json_parser
from spdx_tools.spdx.validation.document_validator import validate_full_spdx_document


def cyclonedx(file):
    text = Path(file).read_text()
    if error := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
        sys.exit(f"{file}: {error}")
    # The schema takes any text for a package URL or a licence expression.
    for component in json.loads(text)["components"]:
        if component["type"] == "operating-system":
            continue
        purl = component["purl"]
        assert PackageURL.from_string(purl).name == component["name"], purl
        for licence in component.get("licenses", []):
            if "LicenseRef-" not in licence["expression"]:
                LicenseFactory().make_with_expression(licence["expression"])


def spdx(file):
    if messages := validate_full_spdx_document(json_parser.parse_from_file(file)):
        sys.exit(f"{file}: {[message.validation_message for message in messages]}")


def provenance(file):
    """Checks the signature by the key that the envelope names, and then the statement."""
    written = json.loads(Path(file).read_text())
    keyid = written["signatures"][0]["keyid"]
    public = base64.b64decode(keyid.split(":")[1]).hex()
    envelope = Envelope.from_dict(written)
    envelope.verify([SSlibKey(keyid, "ed25519", "ed25519", {"public": public})], 1)

    statement = json_format.Parse(envelope.payload, statement_pb2.Statement())
    Statement.copy_from_pb(statement).validate()
    predicate = json.loads(envelope.payload)["predicate"]
    slsa = json_format.ParseDict(predicate, provenance_pb2.Provenance())
    for resource in [
        *slsa.build_definition.resolved_dependencies,
        *slsa.run_details.byproducts,
    ]:
        ResourceDescriptor.copy_from_pb(resource).validate()


CHECKS = {"cyclonedx": cyclonedx, "spdx": spdx, "provenance": provenance}

for kind, name in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    CHECKS[kind](name)
