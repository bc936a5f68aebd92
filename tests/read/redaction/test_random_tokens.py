"""A GUID without hyphens is kept where it names a file or a resource, and masked where it may grant access."""

import pytest

from adfdocs.model.definitions import MASK, MASK_PLACEHOLDER
from adfdocs.read.redaction.rows import mask_cells
from adfdocs.read.redaction.text import redact_text
from tests.helpers.factories import make_activity
from tests.helpers.inputs import build_resource, read_inputs

HEXADECIMAL_ID = "7c41e0b95a2d4f68b3a19e5d07c2f8a4"


@pytest.mark.parametrize("identifier", [HEXADECIMAL_ID, HEXADECIMAL_ID.upper()])
@pytest.mark.parametrize(
    "template",
    [
        "landing/§.json",
        "part-00000-§-c000.snappy.parquet",
        "https://files.example/samples/Attendance_Report/§_13_16.json",
        "https://acme.blob.core.windows.net/raw/§.csv",
        "https://prod-1.westeurope.logic.azure.com/workflows/§/triggers/manual",
        "https://acme.vault.azure.net/secrets/erp-login/§",
        'run_id = "§"',
        '{"id": "§"}',
    ],
)
def test_id_of_file_or_resource_is_kept(template, identifier):
    text = template.replace("§", identifier)
    assert redact_text(text) == text


@pytest.mark.parametrize(
    "template",
    [
        "https://files.example/export/§.csv",
        "https://files.example/export/§/orders.csv",
        "https://status.example/ping/§",
        "https://files.example/export?id=§",
        'app_id = "§"',
        '{"sessionId": "§"}',
        'x = "§"',
    ],
)
def test_token_that_may_grant_access_is_masked(template):
    assert redact_text(template.replace("§", HEXADECIMAL_ID)) == template.replace("§", MASK)


def test_file_name_with_other_random_token_is_masked():
    assert redact_text("landing/Zk3vQ9xT1mW8bR5nY2cJ7hL4pD6sG0aF9eU.csv") == f"landing/{MASK}.csv"


@pytest.mark.parametrize(("name", "is_masked"), [("runId", False), ("secretVersion", False), ("sessionId", True)])
def test_property_name_decides_whether_id_is_masked(tmp_path, name, is_masked):
    pipeline = {"activities": [make_activity("Run", "Custom", extendedProperties={name: HEXADECIMAL_ID})]}
    sources = read_inputs(tmp_path, {"pipeline/p.json": build_resource("p", pipeline)})
    assert (HEXADECIMAL_ID in sources.masked_values.values) == is_masked
    assert mask_cells({name: HEXADECIMAL_ID}) == {name: MASK_PLACEHOLDER if is_masked else HEXADECIMAL_ID}
