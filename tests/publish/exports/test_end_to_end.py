import csv
import io

import openpyxl
import pytest

from tests.analysis.test_tags import TAGS, write_configured_factory
from tests.helpers.factories import (
    make_activity,
    make_copy_activity,
    make_expression,
    make_pipeline,
    make_reference,
    make_table_reference,
    write_factory,
)

PERSONAL_COLUMNS = "type = 'column' AND tags = 'personal'"


@pytest.fixture(autouse=True)
def project(tmp_path):
    write_configured_factory(tmp_path, tags=TAGS, notes={"*.src.*": {"owner": "=CRM"}, "*.pub.*": {"owner": "Sales"}})


def export_rows(adfdocs, *arguments):
    result = adfdocs("export", "--format", "csv", *arguments)
    assert result.status == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out.removeprefix("\ufeff"))))


def test_where_keeps_rows_whose_target_meets_query(adfdocs):
    rows = export_rows(adfdocs, "--where", "name = 'recipient'")
    assert [(row["Source column"], row["Target owner"], row["Target tags"]) for row in rows] == [
        ("contact", "Sales", "personal")
    ]
    assert export_rows(adfdocs, "--where", "name = 'none'") == []


def test_end_to_end_row_has_path_owners_and_tags(adfdocs):
    [row] = export_rows(adfdocs, "--end-to-end", "--where", PERSONAL_COLUMNS)
    assert row["Path"] == (
        "src.buyers.email > raw/buyers/a.parquet[contact] > raw/buyers[contact] > stg.buyers.contact"
        " > pub.mailing.recipient"
    )
    headings = "Source owner", "Target owner", "Target tags", "Pipelines", "Certainty", "Gaps"
    assert [row[heading] for heading in headings] == ["'=CRM", "Sales", "personal", "load", "inferred", ""]


def test_end_to_end_rows_name_gaps(adfdocs, tmp_path):
    service = {"linkedServiceName": make_reference("LinkedService", "dw")}
    scripts = [{"text": "INSERT INTO dbo.copy (id) SELECT recipient FROM pub.mailing; EXEC dbo.missing"}]
    dynamic_table = make_table_reference("tmp", make_expression("@pipeline().RunId"))
    pipeline = make_pipeline(
        make_activity("Run", "Script", (), service, scripts=scripts),
        make_copy_activity("Save", make_table_reference("pub", "takings"), dynamic_table, mapping={"fee": "fee"}),
    )
    write_factory(tmp_path, {"pipeline/more": pipeline})
    gaps = {row["Target column"]: row["Gaps"] for row in export_rows(adfdocs, "--end-to-end")}
    assert gaps["id"] == "opaque-code in more / Run"
    assert "dynamic-name of tmp." in gaps["fee"] and "no known source of pub.takings.fee" in gaps["fee"]


def test_end_to_end_workbook_has_columns_and_tables_as_text(adfdocs, tmp_path):
    assert adfdocs("export", "--end-to-end", "--where", "tags = 'personal'", "-o", "audit.xlsx").status == 0
    workbook = openpyxl.load_workbook(tmp_path / "audit.xlsx")
    assert {sheet.title: sheet.max_row - 1 for sheet in workbook} == {"Columns": 1, "Tables": 1, "Findings": 0}
    assert [cell.data_type for cell in workbook["Columns"][2] if cell.value == "=CRM"] == ["s"]


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["--end-to-end"], 2, "csv or xlsx"),
        (["--schema", "--format", "csv", "--end-to-end"], 2, "csv or xlsx"),
        (["--format", "dot", "--where", "name = 'a'"], 2, "csv or xlsx"),
        (["--format", "csv", "--where", ""], 2, "expected a condition"),
        (["--format", "csv", "--where", "tags = 'persnal'"], 0, "Did you mean 'personal'?"),
    ],
)
def test_export_reports_invalid_options(adfdocs, arguments, status, expected):
    result = adfdocs("export", *arguments)
    assert result.status == status and expected in result.err
