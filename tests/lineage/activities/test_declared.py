import pytest

from tests.helpers.factories import (
    LAKE_URI,
    WAREHOUSE_URI,
    build_test_catalog,
    get_column_edges,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_expression,
    make_pipeline,
)


def build_declared_catalog(root, entry, key="p/Run"):
    return build_test_catalog(root, {"pipeline/p": make_pipeline(make_activity("Run", "Custom"))}, lineage={key: entry})


def test_declared_lineage_is_marked_and_suppresses_finding(tmp_path):
    catalog = build_declared_catalog(
        tmp_path,
        {"reads": [f"{WAREHOUSE_URI}.stg.a"], "writes": [f"{WAREHOUSE_URI}.dbo.b"], "columns": {"y": ["x", "w"]}},
    )
    assert get_column_edges(catalog) == {("stg.a:x", "dbo.b:y"), ("stg.a:w", "dbo.b:y")}
    assert all(edge.evidence[0].declared for edge in catalog.relationships if "upstream" in edge.relationship)
    assert not get_finding_codes(catalog) & {"opaque-code", "unused-setting"}


@pytest.mark.parametrize(
    ("location", "uri"),
    [
        ("dw:[stg].[a]", f"{WAREHOUSE_URI}.stg.a"),
        ("lake:raw/a.csv", f"{LAKE_URI}.raw/a.csv"),
        ("https://shoplake.blob.core.windows.net/raw/a", f"{LAKE_URI}.raw/a"),
        *[
            (uri, uri)
            for uri in (
                f"{LAKE_URI}.raw",
                f"{LAKE_URI}.raw/in.put/*/a.csv",
                "s3.my.bucket/key",
                "sftp.files.example/out/a.csv",
                "mssql.~vault.secret.dbo.a%2eb",
                "snowflake.xy1.us-east-1.db.public.t",
                "bigquery.project.set.t",
                "mysql.db.example.shop.t",
                "salesforce.x.my.salesforce.com.account",
                "rest.api.example/v1/things",
            )
        ],
    ],
)
def test_declared_location_resolves_to_uri(tmp_path, location, uri):
    catalog = build_declared_catalog(tmp_path, {"reads": [location]})
    assert [edge.target for edge in catalog.relationships if edge.relationship == "reads"] == [uri]


def test_declared_uri_is_parsed_into_address_database_and_schema(tmp_path):
    resource = build_declared_catalog(tmp_path, {"writes": [f"{WAREHOUSE_URI}.stg.a"]}).resources[
        f"{WAREHOUSE_URI}.stg.a"
    ]
    assert (resource.address, resource.database_database, resource.database_schema) == (
        "shop.database.windows.net",
        "dw",
        "stg",
    )


def test_declaration_list_keeps_sources_per_target(tmp_path):
    entries = [{"reads": ["dw:s.a"], "writes": ["dw:s.x"]}, {"reads": ["dw:s.b"], "writes": ["dw:s.y"]}]
    assert get_table_edges(build_declared_catalog(tmp_path, entries, "Shop/P/run")) == {("s.a", "s.x"), ("s.b", "s.y")}


def test_ambiguous_declared_column_is_reported(tmp_path):
    entry = {"reads": ["dw:s.a", "dw:s.b"], "writes": ["dw:s.z"], "columns": {"p": "b.x", "q": "x"}}
    catalog = build_declared_catalog(tmp_path, entry)
    assert get_column_edges(catalog) == {("s.b:x", "s.z:p")}
    assert "unused-setting" in get_finding_codes(catalog)


@pytest.mark.parametrize(
    ("key", "location", "expected_text"), [("p/Runn", "dw:a", "'p/run'?"), ("p/Run", "orders", "`orders`")]
)
def test_invalid_key_or_location_is_reported(tmp_path, key, location, expected_text):
    findings = build_declared_catalog(tmp_path, {"reads": [location]}, key).findings
    (message,) = [finding.message for finding in findings if finding.code == "unused-setting"]
    assert expected_text in message


def test_user_properties_are_evaluated_for_each_loop_item(tmp_path):
    properties = [
        {"name": "adfdocs.reads", "value": make_expression("dw:stg.@{item()}, dw:ref.rates")},
        {"name": "adfdocs.writes", "value": make_expression("@concat('dw:dbo.', item())")},
        {"name": "adfdocs.columns", "value": "total = rates.rate + rates.fee"},
    ]
    custom_activity = make_activity("Run", "Custom", extra_properties={"userProperties": properties})
    loop = make_activity(
        "Each", "ForEach", items=make_expression("@createArray('a', 'b')"), activities=[custom_activity]
    )
    catalog = build_test_catalog(tmp_path, {"pipeline/p": make_pipeline(loop)})
    assert get_table_edges(catalog) == {
        (source, f"dbo.{table_name}") for table_name in "ab" for source in (f"stg.{table_name}", "ref.rates")
    }
    assert ("ref.rates:fee", "dbo.a:total") in get_column_edges(catalog)
