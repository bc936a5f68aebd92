import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.definitions import DefinitionKind
from adfdocs.model.placeholders import (
    PlaceholderKind,
    find_placeholders,
    render_placeholders,
    replace_placeholders_with_wildcards,
)
from adfdocs.read.version1.macros import expand_macros
from tests.helpers.factories import make_reference
from tests.helpers.inputs import build_resource, get_definition_properties, read_inputs

DAILY_AVAILABILITY = {"frequency": "Day", "interval": 1}


def build_dataset(service="Store", **type_properties):
    return {
        "type": "AzureBlob",
        "linkedServiceName": service,
        "typeProperties": type_properties,
        "availability": DAILY_AVAILABILITY,
    }


def build_activity(name, activity_type, inputs, outputs, **extra_properties):
    references = {
        "inputs": [{"Name": dataset_name} for dataset_name in inputs],
        "outputs": [{"name": dataset_name} for dataset_name in outputs],
    }
    return {"name": name, "type": activity_type, **references, **extra_properties}


def read_factory(root, **resources):
    return read_inputs(root, {f"old/{name}.json": build_resource(name, body) for name, body in resources.items()})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"$$Text.Format('t >= \'{0:yyyy-MM-dd}\' AND t < \'{1:d}\'', WindowStart, WindowEnd)", "t >= '*' AND t < '*'"),
        ("$$Text.Format('a = 'x', b = '{0:yyyy}'', SliceStart)", "a = 'x', b = '*'"),
        ("$$Text.Format('{1}/{0:HH}/{{x}}', Time.AddMinutes(SliceStart, -5), 'raw')", "raw/*/{x}"),
        ("$$text.format('a/{0}', Text.Format('y={0:yyyy}', SliceEnd))", "a/y=*"),
        ("$$Date.AddDays(SliceStart, 1)", "*"),
        ("$$FILEPATH", "$$FILEPATH"),
        ("@odd", "@@odd"),
    ],
)
def test_expand_macros_replaces_time_slices_with_placeholders(text, expected):
    assert replace_placeholders_with_wildcards(expand_macros(text)) == expected
    assert all(placeholder.kind is PlaceholderKind.TIME for placeholder in find_placeholders(expand_macros(text)))


@given(st.lists(st.sampled_from([*"'\\(),{}0:", "{0}", "Text.Format(", "SliceStart", "'{0}{0}',"])).map("".join))
def test_expand_macros_output_is_bounded(code):
    assert len(render_placeholders(expand_macros(f"$$Text.Format({code})"))) < 10**6


def test_factory_is_upgraded_to_version2(tmp_path):
    partitions = [{"name": "Day", "value": {"type": "DateTime", "date": "SliceStart", "format": "dd"}}]
    activities = [
        build_activity("Sum", "SqlServerStoredProcedure", ["Mid"], ["Out"]),
        build_activity(
            "Copy", "Copy", ["In"], ["Mid"], typeProperties={"stagingSettings": {"linkedServiceName": "Store"}}
        ),
    ]
    sources = read_factory(
        tmp_path,
        Plant={"type": "OnPremisesSqlServer", "typeProperties": {"gatewayName": "Gate"}},
        In=build_dataset(folderPath="raw/{day}/{other}", partitionedBy=partitions) | {"external": True},
        Out=build_dataset("Plant"),
        Load={"activities": activities, "isPaused": True, "datasets": [build_resource("Mid", build_dataset())]},
    )
    assert sources.factories[0].flavour == "v1"
    assert sources.factories[0].find_definition(DefinitionKind.INTEGRATION_RUNTIME, "Gate").type == "SelfHosted"
    assert get_definition_properties(sources, "Plant")["connectVia"] == make_reference("IntegrationRuntime", "Gate")
    assert (
        get_definition_properties(sources, "In")["typeProperties"]["folderPath"]
        == "raw/@{formatDateTime(SliceStart, 'dd')}/{other}"
    )
    assert (
        get_definition_properties(sources, "In")["external"],
        get_definition_properties(sources, "In")["availability"],
    ) == (
        True,
        DAILY_AVAILABILITY,
    )
    assert get_definition_properties(sources, "Mid")["linkedServiceName"] == make_reference("LinkedService", "Store")
    procedure, copy = get_definition_properties(sources, "Load")["activities"]
    assert ([dependency["activity"] for dependency in procedure["dependsOn"]], copy["dependsOn"]) == (["Copy"], [])
    assert procedure["linkedServiceName"] == make_reference("LinkedService", "Plant")
    assert copy["inputs"] == [make_reference("Dataset", "In")]
    assert copy["typeProperties"]["stagingSettings"]["linkedServiceName"] == make_reference("LinkedService", "Store")


def test_scoped_datasets_with_same_name_stay_separate(tmp_path):
    def build_scoped_pipeline(path):
        return {
            "activities": [build_activity("Go", "Copy", [], ["Out"])],
            "datasets": [build_resource("Out", build_dataset(folderPath=path))],
        }

    sources = read_factory(tmp_path, A=build_scoped_pipeline("a"), B=build_scoped_pipeline("b"))
    for name in "AB":
        output_name = get_definition_properties(sources, name)["activities"][0]["outputs"][0]["referenceName"]
        assert get_definition_properties(sources, output_name)["typeProperties"]["folderPath"] == name.lower()


def test_preview_format_is_upgraded(tmp_path):
    hive = {"type": "Hive", "scriptpath": "a.hql", "extendedProperties": {"Year": "2014"}}
    location = {"type": "AzureSqlTableLocation", "tableName": "t", "linkedServiceName": "Db"}
    sources = read_factory(
        tmp_path,
        Db={"type": "AzureSqlLinkedService", "connectionString": "Server=s;Password=hunter2"},
        T={"location": location, "availability": DAILY_AVAILABILITY},
        P={"activities": [build_activity("H", "HDInsightActivity", [], ["T"], transformation=hive)]},
    )
    masked = {"connectionString": "Server=s;Password=**********"}
    assert get_definition_properties(sources, "Db") == {"type": "AzureSqlDatabase", "typeProperties": masked}
    table = get_definition_properties(sources, "T")
    assert (table["type"], table["typeProperties"]) == ("AzureSqlTable", {"tableName": "t"})
    (activity,) = get_definition_properties(sources, "P")["activities"]
    assert activity["type"] == "HDInsightHive"
    assert activity["typeProperties"] == {"scriptpath": "a.hql", "defines": {"Year": "2014"}}
