"""Generation of one factory: its shared resources, and the pipelines and triggers that run its jobs."""

import json
import random
from pathlib import Path
from typing import Any

from benchmarks.synthetic.tables import BUSINESS_AREAS, Columns, Table, TablePool

Json = dict[str, Any]


def build_expression(text: str) -> Json:
    return {"value": text, "type": "Expression"}


def build_reference(kind: str, name: str, /, **parameters: Any) -> Json:
    return {"referenceName": name, "type": f"{kind}Reference"} | ({"parameters": parameters} if parameters else {})


def build_activity(name: str, kind: str, type_properties: Json, **extra_properties: Any) -> Json:
    policy = {"timeout": "0.12:00:00", "retry": 0, "retryIntervalInSeconds": 30, "secureOutput": False}
    return {
        "name": name,
        "type": kind,
        "dependsOn": [],
        "policy": policy,
        "typeProperties": type_properties,
        **extra_properties,
    }


def build_execute_pipeline(pipeline: str, **parameters: Any) -> Json:
    type_properties = {
        "pipeline": build_reference("Pipeline", pipeline),
        "waitOnCompletion": True,
        "parameters": parameters,
    }
    return build_activity(f"Run {pipeline}", "ExecutePipeline", type_properties)


def build_copy(
    name: str, input_dataset: Json, output_dataset: Json, source: Json, sink: Json, **type_properties: Any
) -> Json:
    return build_activity(
        name,
        "Copy",
        {"source": source, "sink": sink, **type_properties},
        inputs=[input_dataset],
        outputs=[output_dataset],
    )


def build_string_parameters(*names: str) -> Json:
    return {name: {"type": "string"} for name in names}


class FactoryGenerator:
    def __init__(self, root: Path, number: int, rng: random.Random, pool: TablePool) -> None:
        self.root = root
        self.rng = rng
        self.pool = pool
        self.business_area = rng.choice(BUSINESS_AREAS)
        self.name = f"{self.business_area}-{number:03}"
        self.source_server = f"source{number}"
        self.warehouse_server = f"warehouse{(number + 1) // 2}"
        self.page_count = 0
        self.job_names: list[str] = []
        self._written_resources: set[tuple[str, str]] = set()
        self._add_shared_resources()

    def write_resource(self, kind: str, name: str, properties: Json) -> None:
        if (kind, name) not in self._written_resources:
            self._written_resources.add((kind, name))
            self.page_count += 1
            content = json.dumps({"name": name, "properties": properties}, indent="\t")
            self._write_file(Path("factories", self.name, kind, f"{name}.json"), content)

    def write_sql(self, name: str, text: str) -> None:
        self._write_file(
            Path("database", self.warehouse_server, f"{name}.sql"), f"USE [{self.warehouse_server}]\nGO\n{text}\nGO\n"
        )

    def _write_file(self, relative_path: Path, text: str) -> None:
        path = self.root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())

    def create_table(self, server: str, schema: str, columns: Columns, name: str = "") -> Table:
        self.page_count += 1
        table = Table(server, schema, name or self.pool.generate_name(), columns)
        return self.pool.add_table(table) if server == self.warehouse_server else table

    def add_linked_service(self, server: str) -> Json:
        properties: Json = {"type": "AzureSqlDatabase"}
        type_properties = {"server": f"{server}.database.windows.net", "database": server}
        if server.startswith("source"):
            properties = {"type": "SqlServer", "connectVia": build_reference("IntegrationRuntime", "on-premises")}
            type_properties = {"connectionString": f"Data Source={server}.corp.example;Initial Catalog=erp"}
        self.write_resource("linkedService", server, properties | {"typeProperties": type_properties})
        return build_reference("LinkedService", server)

    def add_dataset(self, table: Table) -> Json:
        name = f"ds_{table.schema}_{table.name}"
        properties = {
            "type": "AzureSqlTable",
            "linkedServiceName": self.add_linked_service(table.server),
            "folder": {"name": table.schema},
            "schema": [{"name": column, "type": sql_type} for column, sql_type in table.columns],
            "typeProperties": {"schema": table.schema, "table": table.name},
        }
        self.write_resource("dataset", name, properties)
        return build_reference("Dataset", name)

    def add_pipeline(self, name: str, activities: list[Json], folder: str, **properties: Any) -> str:
        for index, activity in enumerate(activities[1:], 1):
            if self.rng.random() < 0.75:
                predecessor = self.rng.choice(activities[max(0, index - 3) : index])
                activity["dependsOn"] = [{"activity": predecessor["name"], "dependencyConditions": ["Succeeded"]}]
        metadata = {
            "description": f"{folder} for {self.business_area}: {name.replace('_', ' ')}.",
            "annotations": [self.business_area],
        }
        self.write_resource(
            "pipeline", name, {"activities": activities, "folder": {"name": folder}, **metadata, **properties}
        )
        return name

    def add_job(self, name: str, activities: list[Json], folder: str) -> None:
        """Add a pipeline whose `day` parameter is passed down by the callers that `add_orchestration` creates."""
        self.job_names.append(self.add_pipeline(name, activities, folder, parameters=build_string_parameters("day")))

    def add_orchestration(self) -> None:
        """Add two levels of pipelines that call the jobs, and a daily trigger for each top-level pipeline."""
        day = build_expression("@pipeline().parameters.day")
        callers = self._add_caller_pipelines(self._add_caller_pipelines(self.job_names, "stage", day), "run", day)
        for name in callers:
            schedule = {"hours": [self.rng.randrange(24)], "minutes": [self.rng.choice((0, 15, 30))]}
            recurrence = {"frequency": "Day", "interval": 1, "startTime": "2025-01-01T00:00:00Z", "schedule": schedule}
            pipeline_call = {"pipelineReference": build_reference("Pipeline", name)}
            pipeline_call["parameters"] = {"day": "@formatDateTime(trigger().scheduledTime, 'yyyy/MM/dd')"}
            properties = {"type": "ScheduleTrigger", "runtimeState": "Started", "pipelines": [pipeline_call]}
            self.write_resource("trigger", f"daily_{name}", properties | {"typeProperties": {"recurrence": recurrence}})

    def _add_caller_pipelines(self, pipelines: list[str], prefix: str, day: Json) -> list[str]:
        """Add pipelines that each call a batch of `pipelines`, and return their names."""
        names: list[str] = []
        while pipelines:
            call_count = self.rng.randint(3, 24)
            calls, pipelines = (
                [build_execute_pipeline(name, day=day) for name in pipelines[:call_count]],
                pipelines[call_count:],
            )
            names.append(
                self.add_pipeline(
                    f"{prefix}_{len(names) + 1}", calls, "Orchestration", parameters=build_string_parameters("day")
                )
            )
        return names

    def _add_shared_resources(self) -> None:
        self.write_resource("factory", self.name, {"globalParameters": {"zone": {"type": "string", "value": "raw"}}})
        self.write_resource("integrationRuntime", "on-premises", {"type": "SelfHosted"})
        lake = {"url": f"https://{self.business_area}lake.dfs.core.windows.net"}
        self.write_resource("linkedService", "lake", {"type": "AzureBlobFS", "typeProperties": lake})
        location = {
            "fileSystem": build_expression("@dataset().zone"),
            "folderPath": build_expression("@dataset().folder"),
        }
        directory = {"location": {"type": "AzureBlobFSLocation", **location}}
        table = {"schema": build_expression("@dataset().schema"), "table": build_expression("@dataset().table")}
        for name, kind, service, parameters, type_properties in (
            ("any_folder", "Parquet", build_reference("LinkedService", "lake"), ("zone", "folder"), directory),
            ("any_source", "SqlServerTable", self.add_linked_service(self.source_server), table, table),
            ("any_warehouse", "AzureSqlTable", self.add_linked_service(self.warehouse_server), table, table),
        ):
            properties = {
                "type": kind,
                "linkedServiceName": service,
                "parameters": build_string_parameters(*parameters),
            }
            self.write_resource("dataset", name, properties | {"typeProperties": type_properties})
        self._add_generic_load_pipeline()
        self.create_table(self.warehouse_server, "ref", self.pool.generate_columns()[:12])

    def _add_generic_load_pipeline(self) -> None:
        """Add `load_any_table`, which copies the table in its parameters to the lake and then to staging."""
        name, schema = (
            build_expression("@pipeline().parameters.table"),
            build_expression("@pipeline().parameters.schema"),
        )
        path = f"@concat('{self.name}/', pipeline().parameters.table, '/', pipeline().parameters.day)"
        zone = build_expression("@pipeline().globalParameters.zone")
        directory = build_reference("Dataset", "any_folder", zone=zone, folder=build_expression(path))
        source = build_reference("Dataset", "any_source", schema=schema, table=name)
        staging_table = build_reference("Dataset", "any_warehouse", schema="stg", table=name)
        format_parameter = "@{{pipeline().parameters.{}}}".format
        query = build_expression(
            f"SELECT {format_parameter('columns')} FROM [{format_parameter('schema')}].[{format_parameter('table')}]"
        )
        activities = [
            build_copy(
                "Extract",
                source,
                directory,
                {"type": "SqlServerSource", "sqlReaderQuery": query},
                {"type": "ParquetSink"},
            ),
            build_copy("Stage", directory, staging_table, {"type": "ParquetSource"}, {"type": "AzureSqlSink"}),
        ]
        self.add_pipeline(
            "load_any_table",
            activities,
            "Shared",
            parameters=build_string_parameters("schema", "table", "columns", "day"),
        )
