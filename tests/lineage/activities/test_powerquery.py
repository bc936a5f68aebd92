from adfdocs.model.serialization import serialize_catalog
from tests.helpers.factories import build_test_catalog, get_edge_pairs, get_table_edges
from tests.helpers.flows import create_power_query_resources

CASE = {"sources": {"a": ["x"], "b": ["x"]}, "query": "let Source = a, b2 = Table.Combine({Source, b}) in b2"}


def test_power_query_accepts_legacy_sinks_format(tmp_path):
    resources = create_power_query_resources(CASE)
    type_properties = resources["pipeline/load"]["activities"][0]["typeProperties"]
    type_properties["sinks"] = {"UserQuery": type_properties.pop("queries")[0]["dataflowSinks"][0]}
    type_properties["dataflow"]["datasetParameters"] = {"out": {"table": "chosen"}}
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == {
        ("dbo.a", "dbo.chosen"),
        ("dbo.b", "dbo.chosen"),
    }


def test_unreferenced_power_query_only_reads(tmp_path):
    resources = create_power_query_resources(CASE)
    del resources["pipeline/load"]
    catalog = build_test_catalog(tmp_path, resources)
    assert get_edge_pairs(catalog, "reads") == {("dataflow.shape", "dbo.a"), ("dataflow.shape", "dbo.b")}
    assert not get_edge_pairs(catalog, "defines")


def test_power_query_steps_have_unique_names(tmp_path):
    document = """section Section1; shared a = 1;
        shared Other = let Source = a in Source;
        shared UserQuery = let Source = Table.Combine({a, Other}), n = 3 in Source;"""
    catalog = build_test_catalog(tmp_path, create_power_query_resources({"sources": {"a": []}, "document": document}))
    steps = catalog.resources["adf.shop.dataflow.shape"].details.steps
    assert [(step.name, step.kind, step.inputs) for step in steps] == [
        ("a", "source", ()),
        ("Source", "reference", ("a",)),
        ("Other", "query", ("Source",)),
        ("UserQuery / Source", "Table.Combine", ("a", "Other")),
        ("n", "value", ()),
        ("UserQuery", "query", ("UserQuery / Source",)),
    ]
    assert steps[0].uses == "adf.shop.dataset.a"


def test_sas_signature_in_generated_m_is_redacted(tmp_path):
    query = 'let f = Web.Contents("https://shoplake.blob.core.windows.net/raw/f.csv?sv=1&sig=madeUpSignature") in f'
    catalog = build_test_catalog(tmp_path, create_power_query_resources({"sources": {}, "query": query}))
    assert get_table_edges(catalog) == {("raw/f.csv", "dbo.out")}
    assert b"madeupsignature" not in b"".join(serialize_catalog(catalog)).lower()
