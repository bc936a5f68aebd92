import base64
import gzip
import itertools
import json
import re
import subprocess
import sys

import pytest

from adfdocs.model.definitions import MASK, DefinitionKind
from adfdocs.read.redaction.factory import redact_factory
from tests.helpers.factories import (
    make_activity,
    make_copy_activity,
    make_expression,
    make_pipeline,
    make_reference,
    make_standard_resources,
    make_table_reference,
)
from tests.helpers.inputs import (
    build_arm_export,
    build_arm_resource,
    build_factory_resource,
    build_parameter_file,
    build_resource,
    get_definition_properties,
    list_finding_locations,
    read_inputs,
)


def create_secure_string(value):
    return {"type": "SecureString", "value": value}


def create_service(kind, **settings):
    return {"type": kind, "typeProperties": settings}


def declare_parameters(**values):
    return {name: {"type": "string", "defaultValue": value} for name, value in values.items()}


def create_pipeline_call(name, **arguments):
    return make_activity(
        f"Run {name}", "ExecutePipeline", pipeline=make_reference("Pipeline", name), parameters=arguments
    )


def create_web_activity(name, **settings):
    return make_activity(name, "WebActivity", **settings)


def create_factory_files(resources):
    return {
        f"shop/{path}.json": build_resource(path.split("/")[1], body)
        for path, body in (make_standard_resources() | resources).items()
    }


KEY_VAULT_REFERENCE = {
    "type": "AzureKeyVaultSecret",
    "store": make_reference("LinkedService", "kv"),
    "secretName": "sql-password",
}
SSIS_PACKAGE = '<DTS:ConnectionManager DTS:ConnectionString="Data Source=s;Password=PLANTED-embedded-9x;"/>'
INLINE_SERVICE = {"name": "x", "properties": create_service("Sftp", host="h", oddSetting="§")}
# Each § is replaced by a unique credential.
RESOURCES = {
    "linkedService/sql": create_service(
        "SqlServer", connectionString=create_secure_string("Server=erp;Database=d;Pwd=§;Odd=§"), password="§"
    ),
    "linkedService/blob": create_service("AzureBlobStorage", sasUri="https://a.blob.core.windows.net/?sv=1&sig=§&x=§"),
    "linkedService/odd": create_service(
        "New", unheardOf="§", nested={"more": ["§"]}, encryptedCredential="§", key=create_secure_string("§")
    ),
    "linkedService/rest": create_service(
        "RestService", url="https://u:§@api.example/v1", authHeaders={"X-Id": create_secure_string("§")}
    ),
    "linkedService/mongo": create_service("MongoDbV2", connectionString="mongodb://u:§@h/?ssl=true", database="d"),
    "linkedService/spark": create_service(
        "AzureDatabricks", newClusterSparkEnvVars={"DB": "§"}, accessToken=create_secure_string("§")
    ),
    "linkedService/passed": create_service(
        "SqlServer", connectionString="Server=@{linkedService().s};Pwd=@{linkedService().a}"
    )
    | {"parameters": declare_parameters(a="§", s="kept-server")},
    "dataset/passed": {
        "type": "SqlServerTable",
        "linkedServiceName": make_reference("LinkedService", "passed", a=make_expression("@dataset().b")),
        "parameters": declare_parameters(b="§"),
    },
    "integrationRuntime/setup": {"typeProperties": {"variableName": "DB_PASSWORD", "variableValue": "§"}},
    "dataset/http": {
        "type": "HttpFile",
        "typeProperties": {"relativeUrl": "x?token=§", "additionalHeaders": "Cookie: §"},
    },
    "pipeline/child": make_pipeline(
        make_copy_activity(
            "Copy",
            make_reference("Dataset", "passed", b="@{pipeline().parameters.c}"),
            make_table_reference("stg", "t"),
        ),
        parameters=declare_parameters(c="§"),
    ),
    "pipeline/parent": make_pipeline(
        create_pipeline_call("child", c="§"),
        make_activity(
            "Set", "SetVariable", variableName="v", value=make_expression("@coalesce(pipeline().parameters.d, '§')")
        ),
        create_pipeline_call("child", c=make_expression("@variables('v')")) | {"name": "Again"},
        create_web_activity("Member", headers={"Authorization": "Bearer @{pipeline().parameters.config.login.x}"}),
        create_web_activity(
            "Text", body=make_expression("@concat('a=1&client_secret=', json(pipeline().parameters.text).y)")
        ),
        create_web_activity("Global", url="https://a.example/?sig=@{pipeline().globalParameters.g}"),
        make_activity(
            "Each",
            "ForEach",
            items=make_expression("@pipeline().parameters.rows"),
            activities=[
                create_web_activity("Row", authentication={"type": "Basic", "password": make_expression("@item().z")})
            ],
        ),
        variables={"v": {"type": "String", "defaultValue": "§"}},
        parameters=declare_parameters(
            d="§", config={"login": {"x": "§"}, "table": "kept-table"}, rows=[{"z": "§", "n": "kept-row"}]
        )
        | declare_parameters(text='{"y": "§", "n": "kept-text"}', ftpPassword="§", nested={"items": [{"pwd": "§"}]})
        | {"handshake": {"type": "SecureString", "defaultValue": "§"}},
    ),
    "pipeline/direct": make_pipeline(
        create_web_activity(
            "Web", url="https://a.example/?code=§", headers={"x-api-key": "§"}, body={"auth": {"password": "§"}}
        )
        | {"userProperties": [{"name": "apiKey", "value": "§"}], "description": "Connect with Server=s;Password=§"},
        create_web_activity(
            "Pfx", authentication={"type": "ClientCertificate", "pfx": "§", "password": create_secure_string("§")}
        ),
        make_activity("Script", "Script", scripts=[{"text": "ALTER USER u WITH PASSWORD = '§'"}]),
        make_activity(
            "Proc", "SqlServerStoredProcedure", storedProcedureParameters={"Pwd": {"value": "§", "type": "String"}}
        ),
        make_activity("Book", "DatabricksNotebook", notebookPath="/book", baseParameters={"token": "§"}),
        make_activity("Job", "DatabricksSparkPython", parameters=["--db-password", "§", "--table", "kept-argument"]),
        make_activity("Find", "Lookup", datasetSettings={"linkedService": INLINE_SERVICE}),
        make_activity(
            "Ssis",
            "ExecuteSSISPackage",
            packageLocation={
                "typeProperties": {"packageContent": base64.b64encode(gzip.compress(SSIS_PACKAGE.encode())).decode()}
            },
            packageConnectionManagers={"dw": {"Password": {"value": "§"}, "ServerName": {"value": "kept-ssis"}}},
            propertyOverrides={"\\Package.Variables[User::x].Value": {"value": "§", "isSensitive": True}},
        ),
        make_activity(
            "Flow",
            "ExecuteDataFlow",
            dataflow=make_reference("DataFlow", "flow", k="'§'") | {"datasetParameters": {"In": {"b": "§"}}},
        ),
    ),
    "dataflow/flow": {
        "type": "MappingDataFlow",
        "typeProperties": {
            "sources": [{"name": "In", "dataset": make_reference("Dataset", "passed")}],
            "scriptLines": ["parameters{", "k as string ('§')", "}", "source(headers: ['x-api-key' -> $k]) ~> In"],
        },
    },
    "dataflow/query": {"type": "WranglingDataFlow", "typeProperties": {"script": 'shared Q = F([ApiKey = "§"]);'}},
    "trigger/nightly": {
        "type": "ScheduleTrigger",
        "pipelines": [{"pipelineReference": make_reference("Pipeline", "parent"), "parameters": {"d": "§"}}],
    },
    "integrationRuntime/ssis": create_service(
        "Managed", ssisProperties={"catalogInfo": {"catalogAdminPassword": create_secure_string("§")}}
    ),
}
GLOBAL_PARAMETERS = {
    "g": {"value": "§"},
    "apiKey": {"value": "§"},
    "s": create_secure_string("§"),
    "env": {"value": "kept-global"},
}
ARM_VALUES = (
    "[concat(parameters('a'), parameters('b'), parameters('dbPassword'), parameters('c').x, parameters('hookUrl'))]"
)
FILES = create_factory_files(RESOURCES) | {
    "shop/factory/shop.json": build_factory_resource(
        "shop", properties={"globalParameters": GLOBAL_PARAMETERS}, tags={"password": "§"}
    ),
    "shop/pipeline/broken.json": '{"password": §}',
    "db/users.sql": "CREATE PROCEDURE p AS CREATE LOGIN u WITH PASSWORD = '§'",
    "code/book.py": "# Databricks notebook source\nx = '§'\nspark.read.jdbc(u, t, properties={'password': x})",
    "arm/t.json": build_arm_export(
        "hr",
        build_arm_resource("pipelines", "p", {"description": ARM_VALUES}),
        build_arm_resource("linkedServices", "l", create_service("SqlServer", connectionString="[parameters('cs')]")),
        a={"type": "secureString", "defaultValue": "§"},
        b={"type": "secureString"},
        c={"type": "secureObject", "defaultValue": {"x": "§"}},
        cs={"type": "secureString"},
        hookUrl={"type": "secureString", "defaultValue": "https://kept-host.example/§"},
        dbPassword={"type": "string", "defaultValue": "§"},
    ),
    "arm/t.parameters.json": build_parameter_file(b="§", cs="Server=kept-arm;Password=§"),
}


@pytest.fixture
def files_with_secrets():
    """`FILES`, with a credential that starts with PLANTED in place of each §."""
    numbers = itertools.count()
    return json.loads(re.sub("§", lambda _: f"PLANTED-{next(numbers)}-q7Zx4Lm9", json.dumps(FILES, ensure_ascii=False)))


def test_readers_redact_every_credential(tmp_path, files_with_secrets):
    sources = read_inputs(tmp_path, files_with_secrets)
    sources_text = repr(sources)
    assert re.findall(".{60}PLANTED", sources_text) == []
    assert [
        harmless_value
        for harmless_value in re.findall(r"kept-\w+", json.dumps(FILES))
        if harmless_value not in sources_text
    ] == []
    (package,) = re.findall(r"H4sI[\w+/=]+", sources_text)
    assert gzip.decompress(base64.b64decode(package)).decode() == SSIS_PACKAGE.replace("PLANTED-embedded-9x", MASK)


def test_export_contains_no_credential(tmp_path, files_with_secrets):
    read_inputs(tmp_path, files_with_secrets)
    command = [sys.executable, "-m", "adfdocs", "export", str(tmp_path)]
    process = subprocess.run(command, capture_output=True, check=True)
    assert b"PLANTED" not in process.stdout + process.stderr
    assert b"kept-server" in process.stdout


def test_credentials_are_reported_at_their_paths(tmp_path, files_with_secrets):
    sources = read_inputs(tmp_path, files_with_secrets)
    shop = sources.factories[1]
    redacted_names = {definition.name for definition in shop.definitions.values() if definition.secret_paths}
    assert redacted_names == {path.split("/")[1] for path in RESOURCES}
    assert shop.find_definition(DefinitionKind.LINKED_SERVICE, "sql").secret_paths == [
        "typeProperties.connectionString",
        "typeProperties.password",
    ]
    assert (
        "activities[Web].typeProperties.headers.x-api-key"
        in shop.find_definition(DefinitionKind.PIPELINE, "direct").secret_paths
    )
    assert {file for code, file in list_finding_locations(sources) if code == "inline-secret"} == {
        *("shop", "db/users.sql", "code/book.py", "arm/t.json", "arm/t.parameters.json")
    }


def test_redaction_is_idempotent(tmp_path, files_with_secrets):
    for factory in read_inputs(tmp_path, files_with_secrets).factories:
        before = repr(factory)
        assert (redact_factory(factory), repr(factory)) == ([], before)


def test_redaction_preserves_syntax_and_addresses(tmp_path, files_with_secrets):
    sources = read_inputs(tmp_path, files_with_secrets)
    connection = get_definition_properties(sources, "sql")["typeProperties"]["connectionString"]
    assert connection == create_secure_string(f"Server=erp;Database=d;Pwd={MASK};Odd={MASK}")
    assert get_definition_properties(sources, "rest")["typeProperties"]["url"] == f"https://u:{MASK}@api.example/v1"
    assert get_definition_properties(sources, "direct")["activities"][-1]["typeProperties"]["dataflow"][
        "parameters"
    ] == {"k": f"'{MASK}'"}


HARMLESS_RESOURCES = {
    "linkedService/vault": create_service(
        "AzureSqlDatabase", connectionString=KEY_VAULT_REFERENCE, password=KEY_VAULT_REFERENCE, servicePrincipalId="id"
    ),
    "linkedService/masked": create_service(
        "SqlServer", connectionString=create_secure_string(MASK), encrypt="mandatory", userName="etl"
    ),
    "linkedService/identity": create_service(
        "AzureBlobFS", credential=make_reference("Credential", "mi"), url=create_secure_string("https://a/")
    ),
    "linkedService/snow": create_service(
        "Snowflake", connectionString="jdbc:snowflake://x.example/?user=u&db=d&warehouse=w&role=r"
    ),
    "linkedService/oracle": create_service(
        "Oracle", connectionString="host=h;port=1521;serviceName=s;user id=u", server="h:1/s"
    ),
    "linkedService/whole": create_service(
        "SqlServer", connectionString=make_expression("@concat('Server=', linkedService().s)")
    ),
    "linkedService/named": create_service(
        "SqlServer", password=KEY_VAULT_REFERENCE | {"secretName": make_expression("@linkedService().secret")}
    )
    | {"parameters": declare_parameters(secret="erp-password")},
    "dataset/users": {
        "type": "Json",
        "linkedServiceName": make_reference("LinkedService", "named", secret="@dataset().passwordSecret"),
        "parameters": declare_parameters(passwordSecret="hr-password"),
        "schema": {"type": "object", "properties": {"password": {"type": "string"}}},
        "structure": [{"name": "token", "type": "String"}],
        "typeProperties": {"key": "raw/2024-01-01/orders", "bucketName": "b"},
    },
    "pipeline/harmless": make_pipeline(
        make_copy_activity(
            "Map",
            make_table_reference("a", "b"),
            make_table_reference("c", "d"),
            mapping={"password": "token"},
            sink={"keys": ["secret"]},
        ),
        make_copy_activity(
            "Old",
            make_table_reference("a", "b"),
            make_table_reference("c", "d"),
            translator={"columnMappings": {"password": "pwd_hash"}},
        ),
        make_copy_activity(
            "Add",
            make_table_reference("a", "b"),
            make_table_reference("c", "d"),
            source={"additionalColumns": [{"name": "pwd", "value": "$$COLUMN:p"}]},
        ),
        make_copy_activity(
            "Page",
            make_table_reference("a", "b"),
            make_table_reference("c", "d"),
            source={"paginationRules": {"QueryParameters.token": "$.next"}},
        ),
        create_web_activity(
            "Get", url="https://kv.vault.azure.net/secrets/@{pipeline().parameters.apiSecret}?api-version=7.0"
        ),
        create_web_activity(
            "Use", headers={"Authorization": "@if(equals(pipeline().parameters.env, 'prod'), item().a, item().b)"}
        ),
        create_web_activity(
            "Sign", headers={"Authorization": "SharedKey @{pipeline().parameters.accountName}:@{item().c}"}
        ),
        parameters=declare_parameters(
            keyColumns="id", secretName="s", partitionKey="day", tokenCount="5000", primaryKey="order_id"
        )
        | declare_parameters(apiSecret="api-secret-name", env="prod", accountName="lake", useToken=True, password=""),
    ),
}


def test_redaction_preserves_harmless_values(tmp_path):
    sources = read_inputs(tmp_path, create_factory_files(HARMLESS_RESOURCES))
    for path, body in HARMLESS_RESOURCES.items():
        assert get_definition_properties(sources, path.split("/")[1]) == body
    assert not any(item.secret_paths for item in sources.factories[0].definitions.values())
