"""Reporting of credentials in files that another file supersedes, such as an older export of the same factory."""

from adfdocs.model.catalog import Finding
from adfdocs.model.definitions import Factory
from adfdocs.model.findings import create_finding
from adfdocs.read.redaction.code_files import redact_code_files
from adfdocs.read.redaction.factory import redact_factory


def report_superseded_credentials(factory: Factory) -> list[Finding]:
    """Return a finding for each credential in `factory.superseded`, and discard that unredacted content."""
    findings: list[Finding] = []
    while factory.superseded:
        superseded = factory.superseded.pop()
        superseded.name, superseded.subscription = factory.name, factory.subscription
        redact_code_files(superseded.code, findings)
        findings += redact_factory(superseded)
        for definition in superseded.definitions.values():
            if definition.secret_paths and definition.file:
                message = (
                    f"The superseded copy of {definition.name} contains a credential at "
                    f"{', '.join(definition.secret_paths)}."
                )
                findings.append(create_finding("inline-secret", message, file=definition.file))
    return findings
