from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_pipeline,
    make_reference,
)

CLUSTER = {"type": "HDInsight", "typeProperties": {"clusterUri": "https://c1.azurehdinsight.net"}}
HIVE_SCHEMA_URI = "hive.c1.azurehdinsight.net.default"
SCRIPT = """
DROP TABLE IF EXISTS logs;
CREATE EXTERNAL TABLE logs (ip string, bytes int) STORED AS TEXTFILE LOCATION '${hiveconf:Input}';
CREATE EXTERNAL TABLE totals (client string, sent int) LOCATION '${hiveconf:Output}';
INSERT OVERWRITE TABLE totals SELECT ip, sum(bytes) FROM logs GROUP BY ip;
"""


def build_hive_catalog(root, files):
    defines = {name: f"wasb://{name.lower()}@shoplake.blob.core.windows.net/web" for name in ("Input", "Output")}
    cluster_properties = {"linkedServiceName": make_reference("LinkedService", "cluster")}
    hive_activity = make_activity(
        "Run", "HDInsightHive", extra_properties=cluster_properties, scriptPath="code\\hive\\sum.hql", defines=defines
    )
    return build_test_catalog(
        root, {"linkedService/cluster": CLUSTER, "pipeline/p": make_pipeline(hive_activity), **files}
    )


def test_hive_script_links_input_directory_to_output_directory(tmp_path):
    catalog = build_hive_catalog(tmp_path, {"hive/sum.hql": SCRIPT})
    logs, totals = f"{HIVE_SCHEMA_URI}.logs", f"{HIVE_SCHEMA_URI}.totals"
    assert get_table_edges(catalog) == {("input/web", logs), (logs, totals), (logs, "output/web")}
    assert (f"{logs}:bytes", f"{totals}:sent") in get_column_edges(catalog)
    assert "opaque-code" not in get_finding_codes(catalog)


def test_missing_hive_script_is_reported_as_opaque(tmp_path):
    assert "opaque-code" in get_finding_codes(build_hive_catalog(tmp_path, {}))
