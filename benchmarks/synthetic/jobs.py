"""The job types of a synthetic factory. Each function adds one job and the tables that it writes."""

from benchmarks.synthetic.factory import (
    FactoryGenerator,
    Json,
    build_activity,
    build_copy,
    build_execute_pipeline,
    build_expression,
    build_reference,
)
from benchmarks.synthetic.tables import Columns, Table

DATA_FLOW_TYPES = {"int": "integer", "nvarchar": "string", "decimal": "decimal(18,4)", "datetime2": "timestamp"}
SQL_EXPRESSION_TEMPLATES = {
    "int": "ISNULL({}, 0)",
    "nvarchar": "CASE WHEN {0} = '' THEN NULL ELSE UPPER({0}) END",
    "decimal": "ROUND({} * 1.2, 2)",
    "datetime2": "CAST({} AS date)",
}


def add_mapped_copy_job(factory: FactoryGenerator) -> None:
    activities = []
    for _ in range(factory.rng.choice((1, 1, 2, 3, 6))):
        columns = factory.pool.generate_columns()
        source_columns = [(name.title().replace("_", ""), sql_type) for name, sql_type in columns]
        source = factory.create_table(factory.source_server, factory.business_area, source_columns)
        target = factory.create_table(factory.warehouse_server, "stg", columns, source.name)
        mappings = [
            {"source": {"name": source_name}, "sink": {"name": sink_name}}
            for (source_name, _), (sink_name, _) in zip(source_columns, columns, strict=True)
        ]
        sink = {"type": "AzureSqlSink", "preCopyScript": f"TRUNCATE TABLE {target.qualified_name}"}
        copy_arguments = factory.add_dataset(source), factory.add_dataset(target), {"type": "SqlServerSource"}, sink
        activities.append(
            build_copy(
                f"Copy {source.name}", *copy_arguments, translator={"type": "TabularTranslator", "mappings": mappings}
            )
        )
    factory.add_job(f"ingest_{source.name}", activities, "Ingestion")


def add_table_list_job(factory: FactoryGenerator) -> None:
    """Add a ForEach that runs the generic load pipeline of `factory` for each table in an array parameter."""
    items = []
    for _ in range(factory.rng.randint(2, 9)):
        table = factory.create_table(factory.warehouse_server, "stg", factory.pool.generate_columns())
        factory.page_count += 2  # The source table and the lake directory.
        items.append(
            {"schema": factory.business_area, "table": table.name, "columns": _format_column_names(table.columns)}
        )
    arguments = {name: build_expression(f"@item().{name}") for name in items[0]}
    body = build_execute_pipeline("load_any_table", **arguments, day=build_expression("@pipeline().parameters.day"))
    loop = build_activity(
        "Each table", "ForEach", {"items": build_expression("@pipeline().parameters.tables"), "activities": [body]}
    )
    parameters = {"day": {"type": "string"}, "tables": {"type": "array", "defaultValue": items}}
    factory.job_names.append(factory.add_pipeline(f"load_{table.name}", [loop], "Ingestion", parameters=parameters))


def add_procedure_job(factory: FactoryGenerator) -> None:
    left_table = factory.pool.choose_recent_table(factory.warehouse_server)
    right_table = factory.pool.choose_popular_table(factory.warehouse_server)
    query, columns = _build_join_query(factory, left_table, right_table, "INTO #changed\n")
    target = factory.create_table(factory.warehouse_server, "dw", columns)
    assignments = ", ".join(f"{name} = s.{name}" for name, _ in columns)
    factory.page_count += 1
    column_definitions = ", ".join(f"[{name}] {sql_type} NULL" for name, sql_type in columns)
    column_names = _format_column_names(columns)
    factory.write_sql(
        target.name,
        f"CREATE TABLE {target.qualified_name} ({column_definitions})\nGO\n"
        f"CREATE PROCEDURE [dw].[load_{target.name}] @day varchar(10) AS\nBEGIN\nSET NOCOUNT ON\n{query}\n"
        f"BEGIN TRY\nMERGE {target.qualified_name} AS t USING #changed AS s ON s.row_id = t.row_id\n"
        f"WHEN MATCHED THEN UPDATE SET {assignments}\n"
        f"WHEN NOT MATCHED THEN INSERT ({column_names}) VALUES ({_format_column_names(columns, 's.')});\n"
        "END TRY\nBEGIN CATCH\nTHROW\nEND CATCH\nEND",
    )
    type_properties = {
        "storedProcedureName": f"[dw].[load_{target.name}]",
        "storedProcedureParameters": {
            "day": {"value": build_expression("@pipeline().parameters.day"), "type": "String"}
        },
    }
    activity = build_activity(
        "Merge",
        "SqlServerStoredProcedure",
        type_properties,
        linkedServiceName=factory.add_linked_service(target.server),
    )
    factory.add_job(f"merge_{target.name}", [activity], "Warehouse")


def add_query_copy_job(factory: FactoryGenerator) -> None:
    """Add a copy that loads a mart table from a query, often on the warehouse of another factory."""
    left_table = factory.pool.choose_popular_table()
    query, columns = _build_join_query(factory, left_table, factory.pool.choose_popular_table(left_table.server))
    target = factory.create_table(factory.warehouse_server, "mart", columns)
    source = {"type": "AzureSqlSource", "sqlReaderQuery": query}
    activity = build_copy(
        "Fill mart", factory.add_dataset(left_table), factory.add_dataset(target), source, {"type": "AzureSqlSink"}
    )
    count_source = {
        "type": "AzureSqlSource",
        "sqlReaderQuery": f"SELECT COUNT(*) AS n FROM {left_table.qualified_name}",
    }
    lookup = build_activity(
        "Count rows", "Lookup", {"source": count_source, "dataset": factory.add_dataset(left_table)}
    )
    condition = {"expression": build_expression("@greater(activity('Count rows').output.firstRow.n, 0)")}
    branch = build_activity("If there are rows", "IfCondition", condition | {"ifTrueActivities": [activity]})
    branch["dependsOn"] = [{"activity": "Count rows", "dependencyConditions": ["Succeeded"]}]
    factory.add_job(f"publish_{target.name}", [lookup, branch], "Marts")


def add_data_flow_job(factory: FactoryGenerator) -> None:
    left_table = factory.pool.choose_recent_table(factory.warehouse_server)
    right_table = factory.pool.choose_popular_table()
    left_columns, right_columns = _choose_columns(factory, left_table, right_table)
    derived_columns = [(f"{name}_clean", sql_type) for name, sql_type in left_columns[1:4]]
    derived_columns = [column for column in derived_columns if column not in left_columns + right_columns]
    target = factory.create_table(factory.warehouse_server, "report", left_columns + right_columns + derived_columns)
    select_mappings = [
        *(f"{name} = Main@{name}" for name, _ in left_columns),
        *(f"{name} = Other@{name}" for name, _ in right_columns),
    ]
    derived_expressions = [
        f"{name} = coalesce({name.removesuffix('_clean')}, toString($day))" for name, _ in derived_columns
    ]
    script = [
        "parameters{ day as string ('') }",
        *_format_flow_source(left_table, "Main"),
        *_format_flow_source(right_table, "Other"),
        "Main, Other join(Main@row_id == Other@row_id, joinType:'left', broadcast: 'auto') ~> Joined",
        f"Joined select(mapColumn({', '.join(select_mappings)}), skipDuplicateMapInputs: true) ~> Picked",
        f"Picked derive({', '.join(['row_id = abs(row_id)', *derived_expressions])}) ~> Tidied",
        "Tidied filter(row_id > 0) ~> Valid",
        "Valid sink(allowSchemaDrift: true, validateSchema: false, format: 'table') ~> Report",
    ]
    type_properties = {
        "sources": [_build_stream(factory, left_table, "Main"), _build_stream(factory, right_table, "Other")],
        "sinks": [_build_stream(factory, target, "Report")],
        "transformations": [{"name": name} for name in ("Joined", "Picked", "Tidied", "Valid")],
        "scriptLines": script,
    }
    factory.write_resource(
        "dataflow", f"df_{target.name}", {"type": "MappingDataFlow", "typeProperties": type_properties}
    )
    flow = build_reference("DataFlow", f"df_{target.name}", day=build_expression("'@{pipeline().parameters.day}'"))
    factory.add_job(
        f"report_{target.name}", [build_activity("Transform", "ExecuteDataFlow", {"dataflow": flow})], "Reports"
    )


def _build_stream(factory: FactoryGenerator, table: Table, name: str) -> Json:
    return {"name": name, "dataset": factory.add_dataset(table)}


def _format_flow_source(table: Table, stream: str) -> list[str]:
    column_list = ",\n".join(f"     {name} as {DATA_FLOW_TYPES[sql_type]}" for name, sql_type in table.columns)
    return f"source(output(\n{column_list}\n),\nallowSchemaDrift: true,\nformat: 'table') ~> {stream}".split("\n")


def _format_column_names(columns: Columns, prefix: str = "") -> str:
    return ", ".join(prefix + name for name, _ in columns)


def _choose_columns(factory: FactoryGenerator, left_table: Table, right_table: Table) -> tuple[Columns, Columns]:
    """Return the key and most columns of `left_table`, and up to five other columns of `right_table`."""
    left_columns = [
        left_table.columns[0],
        *(column for column in left_table.columns[1:] if factory.rng.random() < 0.85),
    ]
    other_columns = [column for column in right_table.columns if column not in left_columns]
    return left_columns, other_columns[: factory.rng.randint(1, 5)]


def _build_join_query(
    factory: FactoryGenerator, left_table: Table, right_table: Table, into_clause: str = ""
) -> tuple[str, Columns]:
    """Return a SELECT that joins `left_table` to `right_table`, and its output columns."""
    left_columns, right_columns = _choose_columns(factory, left_table, right_table)
    select_items = []
    for alias, columns in (("m", left_columns), ("o", right_columns)):
        for name, sql_type in columns:
            select_item = f"{alias}.{name}"
            if factory.rng.random() < 0.25:
                select_item = f"{SQL_EXPRESSION_TEMPLATES[sql_type].format(select_item)} AS {name}"
            select_items.append(select_item)
    from_clause = (
        f"FROM {left_table.qualified_name} AS m\n"
        f"LEFT JOIN {right_table.qualified_name} AS o ON o.row_id = m.row_id\nWHERE m.row_id > 0"
    )
    return "SELECT " + ",\n       ".join(select_items) + f"\n{into_clause}{from_clause}", left_columns + right_columns


JOB_WEIGHTS = {
    add_mapped_copy_job: 30,
    add_table_list_job: 8,
    add_procedure_job: 24,
    add_query_copy_job: 22,
    add_data_flow_job: 16,
}
