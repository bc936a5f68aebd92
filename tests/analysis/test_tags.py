import html
import json
from pathlib import Path

import pytest

from adfdocs.model.findings import get_finding_sort_key
from tests.helpers.factories import (
    build_test_catalog,
    get_finding_codes,
    make_activity,
    make_copy_activity,
    make_expression,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_table_reference,
    shorten_uri,
    write_factory,
)
from tests.helpers.sites import BuiltSite, write_project

PUBLISH_SQL = """
INSERT INTO pub.mailing (recipient, town) SELECT LOWER(contact), town FROM stg.buyers;
INSERT INTO pub.takings (amount) SELECT s.amount FROM stg.buyers b JOIN src.sales s ON s.payer = b.contact;
"""
RESOURCES = {
    "pipeline/load": make_pipeline(
        make_copy_activity(
            "Land",
            make_table_reference("src", "buyers"),
            make_file_reference("raw", "buyers", "a.parquet"),
            mapping={"email": "contact", "town": "town"},
        ),
        make_copy_activity(
            "Stage", make_file_reference("raw", "buyers"), make_table_reference("stg", "buyers"), ["Land"]
        ),
        make_activity(
            "Publish",
            "Script",
            ["Stage"],
            {"linkedServiceName": make_reference("LinkedService", "dw")},
            scripts=[{"type": "NonQuery", "text": PUBLISH_SQL}],
        ),
    )
}
TAGS = {"personal": "*.COLUMN.Email"}
RULES = {"Nothing personal is published": "type = 'column' AND tags = 'personal' AND uri like '*.pub.*'"}


def get_tagged_uris(catalog, tag):
    return {shorten_uri(uri) for uri, resource in catalog.resources.items() if tag in resource.tags}


def get_messages(catalog, code):
    return [finding.message for finding in catalog.findings if finding.code == code]


def test_tag_follows_values_through_files_and_not_join_keys(tmp_path):
    columns = {
        "src.buyers:email",
        "raw/buyers/a.parquet:contact",
        "raw/buyers:contact",
        "stg.buyers:contact",
        "pub.mailing:recipient",
    }
    tables = {column.partition(":")[0] for column in columns}
    assert get_tagged_uris(build_test_catalog(tmp_path, RESOURCES, tags=TAGS), "personal") == columns | tables


def test_table_pattern_tags_only_tables(tmp_path):
    catalog = build_test_catalog(tmp_path, RESOURCES, tags={"raw": ["*.src.*", "adf.*"]})
    assert get_tagged_uris(catalog, "raw") == {"src.buyers", "src.sales"}


def test_tag_stops_at_dynamic_table(tmp_path):
    dynamic_table = make_table_reference("tmp", make_expression("@pipeline().RunId"))
    pipeline = make_pipeline(
        make_copy_activity("In", make_table_reference("src", "buyers"), dynamic_table, mapping={"email": "value"}),
        make_copy_activity("Out", dynamic_table, make_table_reference("pub", "other"), mapping={"value": "value"}),
    )
    catalog = build_test_catalog(tmp_path, {"pipeline/load": pipeline}, tags=TAGS)
    assert {uri.partition(".")[0] for uri in get_tagged_uris(catalog, "personal")} == {"src", "tmp"}


def test_pattern_without_match_and_misspelt_rule_are_reported(tmp_path):
    tags, rules = {"personal": ["*.column.email", "*email"]}, {"Typo": "tags = 'persnal'"}
    assert get_messages(build_test_catalog(tmp_path, RESOURCES, tags=tags, rules=rules), "unused-setting") == [
        "`rules`: in 'Typo', the property 'tags' never has the value 'persnal'. Did you mean 'personal'?",
        "`tags`: the pattern '*email' of 'personal' matches no table or column.",
    ]


def test_rule_findings_are_sorted_and_can_be_ignored(tmp_path):
    catalog = build_test_catalog(tmp_path, RESOURCES, tags=TAGS, rules=RULES | {"Started": "finding = 'never-started'"})
    assert get_messages(catalog, "rule-broken") == [
        "The pipeline load in shop breaks the rule 'Started'.",
        "The column pub.mailing.recipient in shop.database.windows.net/dw "
        "breaks the rule 'Nothing personal is published'.",
    ]
    assert catalog.findings == sorted(catalog.findings, key=get_finding_sort_key)
    catalog = build_test_catalog(tmp_path, RESOURCES, tags=TAGS, rules=RULES, ignore=["rule-broken"])
    assert "rule-broken" not in get_finding_codes(catalog)


def write_configured_factory(root, **options):
    write_factory(root, RESOURCES)
    (root / "mkdocs.yml").write_text(json.dumps({"plugins": [{"adfdocs": {"inputs": ["shop"], **options}}]}))


@pytest.mark.parametrize(
    ("rules", "status", "expected"),
    [
        (RULES, 1, "[rule-broken]"),
        ({"No takings": "tags = 'personal' AND name = 'takings'"}, 0, ""),
        ({"Unfinished": "tags ="}, 2, "In the rule 'Unfinished' of mkdocs.yml"),
    ],
)
def test_check_status_follows_rules(adfdocs, tmp_path, rules, status, expected):
    write_configured_factory(tmp_path, tags=TAGS, rules=rules)
    result = adfdocs("check")
    assert result.status == status and expected in result.out + result.err


def test_diff_accepts_invalid_rule_only_in_old_version(adfdocs, tmp_path):
    write_configured_factory(tmp_path / "invalid", rules={"Rule": "name ="})
    write_configured_factory(tmp_path / "valid", rules={"Rule": "name = 'none'"})
    assert (adfdocs("diff", "invalid", "valid").status, adfdocs("diff", "valid", "invalid").status) == (0, 2)


def test_pages_show_tags_as_text(adfdocs, tmp_path):
    config_file = write_project(tmp_path, RESOURCES, tags={"<b>|`x": "*.column.town", **TAGS})
    assert adfdocs("build", "-f", config_file, "-o", tmp_path / "site").status == 0
    site = BuiltSite(tmp_path / "site")
    text = " ".join(html.unescape(site.read_html("dw.pub.mailing").text).replace(" ,", ",").split())
    assert "Tags <b>|`x, personal" in text and "Tags: personal" in text
    assert "Tags" not in site.read_html("dw.pub.takings").text


def test_diff_ignores_tags_and_reports_newly_broken_rule(adfdocs, tmp_path):
    write_configured_factory(tmp_path / "untagged", rules=RULES)
    write_configured_factory(tmp_path / "tagged", tags=TAGS)
    write_configured_factory(tmp_path / "broken", tags=TAGS, rules=RULES)
    assert json.loads(adfdocs("diff", "untagged", "tagged", "--format", "json").out)["changes"] == []
    assert "breaks the rule" in adfdocs("diff", "tagged", "broken").out
    assert "breaks the rule" not in adfdocs("diff", "broken", "broken").out


def test_query_on_saved_catalog_without_call_graph_asks_for_rebuild(adfdocs):
    result = adfdocs("query", "triggered = 'true'", Path(__file__).parent / "format_1/catalog.json")
    assert result.status == 0 and "Rebuild it." in result.err
