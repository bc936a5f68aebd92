"""Builders of metadata-driven pipelines."""

import json

from tests.helpers.factories import (
    make_activity,
    make_copy_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
)


def make_lookup_activity(name, query=None, /, first_row_only=False, depends_on=(), dataset=None, **source):
    source = {"type": "AzureSqlSource", **({"sqlReaderQuery": query} if query else {}), **source}
    dataset = dataset or make_table_reference("etl", "feeds")
    return make_activity(name, "Lookup", depends_on, source=source, dataset=dataset, firstRowOnly=first_row_only)


def make_row_loop(lookup_name, *activities):
    """Return a ForEach activity that runs `activities` for each row of the Lookup `lookup_name`."""
    items = f"@activity('{lookup_name}').output.value"
    return make_activity(f"Each of {lookup_name}", "ForEach", [lookup_name], items=items, activities=list(activities))


def make_metadata_driven_pipeline(query="SELECT * FROM etl.feeds", copy_settings=None, **source):
    """Return a pipeline that copies `src.<source>` to `stg.<target>` for each row of the Lookup `List`."""
    copy_activity = make_copy_activity(
        "Copy",
        make_table_reference("src", "@item().source"),
        make_table_reference("stg", "@item().target"),
        **(copy_settings or {}),
    )
    return make_pipeline(make_lookup_activity("List", query, **source), make_row_loop("List", copy_activity))


def make_execute_pipeline_activity(name, pipeline_name, depends_on=(), /, **arguments):
    callee = make_reference("Pipeline", pipeline_name)
    return make_activity(name, "ExecutePipeline", depends_on, pipeline=callee, parameters=arguments)


def make_copy_tool_pipelines():
    """Return three pipelines modelled on ADF's metadata-driven Copy tool: they count, batch and copy the rows."""
    row_count = "activity('Count').output.firstRow.count"
    size, batch = "pipeline().parameters.size", "pipeline().parameters.batch"
    from_clause = "FROM @{pipeline().parameters.control} where TopLevelPipelineName = '@{%s}' and CopyEnabled = 1"
    batch_query = (
        "WITH Ordered AS (SELECT *, ROW_NUMBER() OVER (ORDER BY [TaskId], [Id] DESC) AS RowNumber "
        + from_clause % "pipeline().parameters.top"
        + " and TriggerName like '%@{pipeline().parameters.trigger}%') SELECT * FROM Ordered "
        f"WHERE RowNumber BETWEEN @{{add(mul({size}, {batch}), 1)}} AND @{{mul({size}, add({batch}, 1))}}"
    )
    batch_activity = make_execute_pipeline_activity(
        "Batch",
        "middle",
        size=f"@{size}",
        batch="@item()",
        control="@pipeline().parameters.control",
        top="@{pipeline().Pipeline}",
        trigger="@{pipeline().TriggerName}",
    )
    batch_indexes = f"@range(0, add(div({row_count}, {size}), if(equals(mod({row_count}, {size}), 0), 0, 1)))"
    source_table = make_table_reference(
        "@json(item().SourceObjectSettings).schema", "@json(item().SourceObjectSettings).table"
    )
    sink_table = make_table_reference(
        "@json(item().SinkObjectSettings).schema", "@json(item().SinkObjectSettings).table"
    )
    settings = {
        "sink": {"type": "AzureSqlSink", "preCopyScript": "@json(item().CopySinkSettings).preCopyScript"},
        "translator": {"value": "@json(item().CopyActivitySettings).translator", "type": "Expression"},
    }
    switch_activity = make_activity(
        "Route",
        "Switch",
        on="@json(item().DataLoadingBehaviorSettings).dataLoadingBehavior",
        cases=[{"value": "FullLoad", "activities": [make_copy_activity("Full", source_table, sink_table, **settings)]}],
    )
    string_parameters = {name: {"type": "String"} for name in ("control", "top", "trigger")}
    return {
        "pipeline/top": make_pipeline(
            make_lookup_activity(
                "Count", "SELECT count(*) as count " + from_clause % "pipeline().Pipeline", first_row_only=True
            ),
            make_activity("Batches", "ForEach", ["Count"], items=batch_indexes, activities=[batch_activity]),
            parameters={
                "size": {"type": "Int", "defaultValue": 20},
                "control": {"type": "String", "defaultValue": "dbo.MainControlTable"},
            },
        ),
        "pipeline/middle": make_pipeline(
            make_lookup_activity("Group", batch_query),
            make_execute_pipeline_activity("Copy group", "bottom", ["Group"], rows="@activity('Group').output.value"),
            parameters={"size": {"type": "Int"}, "batch": {"type": "Int"}, **string_parameters},
        ),
        "pipeline/bottom": make_pipeline(
            make_activity("Rows", "ForEach", items="@pipeline().parameters.rows", activities=[switch_activity]),
            parameters={"rows": {"type": "Array"}},
        ),
    }


def make_copy_tool_row(number, **overrides):
    """Return a control table row that copies `src.s<number>` to `stg.t<number>`."""
    mapping = {"source": {"name": f"a{number}", "type": "String"}, "sink": {"name": "b"}}
    return {
        "SourceObjectSettings": {"schema": "src", "table": f"s{number}"},
        "SinkObjectSettings": {"schema": "stg", "table": f"t{number}"},
        "CopySinkSettings": {"preCopyScript": None},
        "CopyActivitySettings": {"translator": {"type": "TabularTranslator", "mappings": [mapping]}},
        "TopLevelPipelineName": "top",
        "TriggerName": ["Sandbox", "nightly"],
        "DataLoadingBehaviorSettings": {"dataLoadingBehavior": "FullLoad"},
        "TaskId": 0,
        "CopyEnabled": 1,
        **overrides,
    }


def serialize_json_columns(row):
    """Return `row` with its objects and arrays serialized as JSON text, as a Lookup returns them."""
    return {name: json.dumps(value) if isinstance(value, dict | list) else value for name, value in row.items()}
