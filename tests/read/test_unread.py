import json

import pytest

from tests.helpers.factories import build_test_catalog


def list_unsupported_findings(catalog):
    return [(finding.message, finding.file) for finding in catalog.findings if finding.code == "unresolved-activity"]


@pytest.mark.parametrize(
    ("directory", "properties", "description"),
    [
        ("adfcdc", {"SourceConnectionsInfo": [], "Policy": {"mode": "Microbatch"}}, "change data capture resource"),
        ("sparkJobDefinition", {"jobProperties": {"file": "job.py"}}, "Spark job definition"),
        ("kqlscript", {"content": {"query": "T | take 1"}}, "KQL script"),
        ("linkConnection", {"sourceDatabase": {}, "targetDatabase": {}}, "Synapse Link connection"),
    ],
)
def test_unsupported_resource_is_reported(tmp_path, directory, properties, description):
    catalog = build_test_catalog(
        tmp_path, {f"{directory}/feed": properties, "credential/identity": {"type": "ManagedIdentity"}}
    )
    assert list_unsupported_findings(catalog) == [
        (f"The {description} feed is not supported, so its lineage is not shown.", f"shop/{directory}/feed.json")
    ]


def test_unsupported_resource_in_template_is_reported(tmp_path):
    resources = [
        {"type": f"Microsoft.DataFactory/factories/{kind}", "name": f"acme/{kind}", "properties": {"activities": []}}
        for kind in ("pipelines", "adfcdcs")
    ]
    catalog = build_test_catalog(tmp_path, {"arm/template.json": json.dumps({"resources": resources})})
    assert [file for _, file in list_unsupported_findings(catalog)] == ["arm/template.json"]
