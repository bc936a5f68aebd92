"""A factory of edge cases: hostile and non-Latin names, a hub, a dynamic table, a cycle and a generic pipeline."""

import json

from tests.analysis.test_call_graph import make_call, make_trigger
from tests.helpers.factories import (
    make_activity,
    make_copy_activity,
    make_expression,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_table_reference,
    write_factory,
)
from tests.lineage.test_table_influences import PROCEDURE as WIDE_MERGE_PROCEDURE

RTL_OVERRIDE = "\N{RIGHT-TO-LEFT OVERRIDE}"
HOSTILE_NAMES = [
    "<img src=x onerror=window.owned=1>",
    "</script><script>window.owned=1</script>",
    "\"'><svg onload=window.owned=1>&amp;",
    "a]]>b",
    "../../up",
    "CON",
    "long" * 65,
    "طلبات العملاء",
    f"evil{RTL_OVERRIDE}txt",
    "__proto__",
    "constructor",
    "=cmd|' /C calc'!A0",
    "x;=1+1",
    "a.column.b",
]
NON_LATIN_NAMES = [
    "顧客マスタ一覧",
    "ЗаказыКлиентов",
    "Données_Clientèle",
    "ΠΩΛΗΣΕΙΣ",
    "고객주문",
    "ग्राहक_सूची",
    "𠮷野家",
    "ＦＵＬＬ",
]
HUB_TABLE_COUNT, HUB_FILE_COUNT = 700, 300


def _create_loop_pipeline(name, items, body):
    loop = make_activity("each", "ForEach", items=make_expression("@pipeline().parameters.items"), activities=[body])
    return {f"pipeline/{name}": make_pipeline(loop, parameters={"items": {"type": "Array", "defaultValue": items}})}


def _iter_hostile_pipelines():
    for index, name in enumerate(HOSTILE_NAMES):
        step = make_copy_activity(
            name, make_table_reference("src", "plain"), make_table_reference("odd", name), mapping={"value": name}
        )
        content = {"name": name, "properties": make_pipeline(step, description=name, annotations=[name])}
        yield f"shop/pipeline/hostile{index}.json", json.dumps(content)


def _create_call_resources():
    """Return two triggers of one generic pipeline, a join, a wide merge, and files that share only a directory."""
    table = make_expression("@pipeline().parameters.table")
    service = {"linkedServiceName": make_reference("LinkedService", "dw")}
    parameters = {"table": {"type": "string"}}
    query = {"sqlReaderQuery": "SELECT a.code, a.weight FROM crop.apples a JOIN crop.pears p ON a.code = p.lot"}
    return {
        "pipeline/harvest": make_pipeline(make_call("Stage", "pick", table=table), parameters=parameters),
        "pipeline/pick": make_pipeline(
            make_copy_activity("copy", make_table_reference("field", table), make_table_reference("crop", table)),
            parameters=parameters,
        ),
        "pipeline/blend": make_pipeline(
            make_copy_activity(
                "join", make_table_reference("crop", "apples"), make_table_reference("crop", "blend"), source=query
            )
        ),
        "pipeline/merge": make_pipeline(
            make_activity("run", "SqlServerStoredProcedure", (), service, storedProcedureName="fill")
        ),
        "shop/db/fill.sql": WIDE_MERGE_PROCEDURE,
        "trigger/apples": make_trigger("harvest", table="apples"),
        "trigger/plums": make_trigger("harvest", table="plums"),
        "pipeline/drop": make_pipeline(
            make_copy_activity("a", make_table_reference("bin", "rates"), make_file_reference("bin", "in", "a.bin")),
            make_copy_activity("b", make_file_reference("bin", "in"), make_table_reference("bin", "whole")),
            make_copy_activity(
                "c",
                make_table_reference("bin", "misc"),
                make_file_reference("bin", "in"),
                source={"sqlReaderQuery": "SELECT * FROM bin.misc"},
            ),
            make_copy_activity(
                "d",
                make_file_reference("bin", "in"),
                make_table_reference("bin", "single"),
                source={"storeSettings": {"wildcardFileName": "*.parquet"}},
            ),
        ),
    }


def write_project(root):
    item, identity_mapping = make_expression("@item()"), {"id": "id"}
    unknown = make_table_reference("stg", make_expression("@activity('which').output.firstRow.name"))
    lookup = make_activity("which", "Lookup", source={}, dataset=make_table_reference("etl", "control"))
    pairs = [{"a": f"in{index}", "b": f"out{index}"} for index in range(3)]
    hub = make_table_reference("dbo", "hub")
    resources = {
        **dict(_iter_hostile_pipelines()),
        **_create_call_resources(),
        **_create_loop_pipeline(
            "foreign",
            NON_LATIN_NAMES,
            make_copy_activity("copy", make_table_reference("src", "world"), make_table_reference("intl", item)),
        ),
        **_create_loop_pipeline(
            "spread",
            [f"t{n:03}" for n in range(HUB_TABLE_COUNT)],
            make_copy_activity("copy", hub, make_table_reference("out", item), mapping=identity_mapping),
        ),
        **_create_loop_pipeline(
            "dump",
            [f"f{n:03}" for n in range(HUB_FILE_COUNT)],
            make_copy_activity("copy", hub, make_file_reference("out", item), mapping=identity_mapping),
        ),
        **_create_loop_pipeline(
            "generic",
            pairs,
            make_copy_activity(
                "copy", make_table_reference("gen", "@item().a"), make_table_reference("gen", "@item().b")
            ),
        ),
        "pipeline/through": make_pipeline(
            lookup,
            make_copy_activity(
                "in", make_table_reference("dbo", "before"), unknown, ["which"], mapping=identity_mapping
            ),
            make_copy_activity("out", unknown, make_table_reference("dbo", "after"), ["in"], mapping=identity_mapping),
        ),
        "pipeline/circle": make_pipeline(
            make_copy_activity(
                "there",
                make_table_reference("dbo", "ping"),
                make_table_reference("dbo", "pong"),
                mapping=identity_mapping,
            ),
            make_copy_activity(
                "back",
                make_table_reference("dbo", "pong"),
                make_table_reference("dbo", "ping"),
                mapping=identity_mapping,
            ),
            description="Reconciles the quarterly ledger.",
            annotations=["gdpr"],
        ),
        "pipeline/land": make_pipeline(
            make_copy_activity(
                "a",
                make_table_reference("dbo", "DimCustomerAddress"),
                make_file_reference("raw", "sales/eu", "orders.csv"),
            ),
            make_copy_activity(
                "b",
                make_table_reference("dbo", "Orders"),
                make_file_reference("raw", make_expression("daily/@{utcNow('yyyy')}"), "my orders.csv"),
            ),
            make_copy_activity(
                "c", make_table_reference("stg", "Orders"), make_table_reference("dbo", "OrdersArchive")
            ),
            make_copy_activity(
                "d",
                make_table_reference("stg", "BackOrders"),
                make_file_reference("raw", "whole/folder"),
                source={"sqlReaderQuery": "SELECT * FROM stg.BackOrders"},  # With a query, the sink is the directory.
            ),
        ),
        "trigger/nightly": {
            "type": "ScheduleTrigger",
            "pipelines": [{"pipelineReference": make_reference("Pipeline", "land")}],
            "typeProperties": {"recurrence": {"frequency": "Day", "interval": 1, "schedule": {"hours": [2]}}},
        },
        "docs/runbook.md": "# Night runbook\n\nWhen the load stalls, page the zookeeper.\n",
        "mkdocs.yml": "site_name: Odd\nplugins:\n  - adfdocs:\n      inputs: [shop]\n",
    }
    write_factory(root, resources)
    return root / "mkdocs.yml"
