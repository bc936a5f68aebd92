import json

import pytest

from tests.helpers.factories import make_activity, make_pipeline
from tests.helpers.inputs import (
    build_arm_export,
    build_arm_resource,
    build_resource,
    get_definition_names,
    get_definition_properties,
    read_inputs,
)


def build_item_files(directory, name, logical_id, content=None):
    platform = {"metadata": {"displayName": name}, "config": {"logicalId": logical_id}}
    files = {f"{directory}/.platform": platform}
    if content:
        files[f"{directory}/pipeline-content.json"] = json.dumps({"properties": content}).encode("utf-16")
    return files


def get_callee_names(sources, name):
    callee_names = []
    for caller in get_definition_properties(sources, name)["activities"]:
        type_properties = caller["typeProperties"]
        callee = type_properties.get("pipeline") or type_properties.get("notebook") or {}
        callee_names.append(callee.get("referenceName"))
    return callee_names


def test_items_are_named_and_linked_across_workspace_directories(tmp_path):
    main_pipeline = make_pipeline(
        make_activity("A", "InvokePipeline", pipelineId="ID-2"),
        make_activity("B", "ExecutePipeline", pipeline={"referenceName": "id-2"}),
        make_activity("C", "TridentNotebook", notebookId="id-3"),
        make_activity("D", "InvokePipeline", pipelineId="elsewhere"),
        make_activity("E", "InvokePipeline", pipelineId="0000-0000"),
    )
    files = build_item_files("ws/run/1.DataPipeline", "Main", "id-1", main_pipeline)
    files |= build_item_files("ws/load/2.DataPipeline", "Load", "id-2", make_pipeline())
    files |= build_item_files("ws/3.Notebook", "Clean up", "id-3") | build_item_files(
        "ws/4.DataPipeline", "Exported", "0000-0000", make_pipeline()
    )
    files["ws/3.Notebook/notebook-content.py"] = "# Fabric notebook source\n"
    sources = read_inputs(tmp_path, files)
    assert (get_definition_names(sources), sources.factories[0].flavour) == (
        {"ws": ["Exported", "Load", "Main"]},
        "fabric",
    )
    assert get_callee_names(sources, "Main") == ["Load", "Load", "Clean up", None, None]
    assert get_definition_properties(sources, "Load")["folder"] == {"name": "load"}
    assert [(code.language, code.name) for code in sources.code] == [("notebook", "Clean up")]


def test_workspace_copies_resolve_ids_to_nearest_item(tmp_path):
    files = {}
    for environment in ("dev", "prod"):
        main_pipeline = make_pipeline(make_activity("A", "InvokePipeline", pipelineId="id-2"))
        files |= build_item_files(f"{environment}/1.DataPipeline", f"main {environment}", "id-1", main_pipeline)
        files |= build_item_files(f"{environment}/2.DataPipeline", f"load {environment}", "id-2", make_pipeline())
    sources = read_inputs(tmp_path, files)
    assert list(get_definition_names(sources)) == ["dev", "prod"]
    assert (get_callee_names(sources, "main dev"), get_callee_names(sources, "main prod")) == (
        ["load dev"],
        ["load prod"],
    )


def test_variable_library_supplies_default_values(tmp_path):
    library_variables = {
        name: {"libraryName": "Config", "variableName": name} for name in ("lake", "apiKey", "missing")
    }
    files = build_item_files("ws/p.DataPipeline", "p", "1", make_pipeline(libraryVariables=library_variables))
    files |= build_item_files("ws/v.VariableLibrary", "Config", "2")
    values = [{"name": "lake", "value": "raw"}, {"name": "apiKey", "value": "hunter2"}]
    sources = read_inputs(tmp_path, files | {"ws/v.VariableLibrary/variables.json": {"variables": values}})
    declarations = get_definition_properties(sources, "p")["libraryVariables"]
    assert [declaration.get("defaultValue") for declaration in declarations.values()] == ["raw", "**********", None]


def test_pipeline_file_as_input_uses_platform_name(tmp_path):
    files = build_item_files("ws/1.DataPipeline", "Main", "1", make_pipeline())
    assert get_definition_names(read_inputs(tmp_path, files, inputs=["ws/1.DataPipeline/pipeline-content.json"])) == {
        "ws": ["Main"]
    }


def test_item_without_platform_file_uses_directory_name(tmp_path):
    files = {"ws/Load v1.2.DataPipeline/pipeline-content.json": {"properties": make_pipeline()}}
    assert get_definition_names(read_inputs(tmp_path, files)) == {"ws": ["Load v1.2"]}


def test_templates_and_copied_json_are_detected_as_fabric(tmp_path):
    body = make_pipeline(make_activity("Find", "Lookup", datasetSettings={"externalReferences": {"connection": "id"}}))
    files = {
        "a/p.json": build_resource("p", body),
        "b/t.json": build_arm_export(None, build_arm_resource("pipelines", "t", body) | {"name": "t"}),
    }
    sources = read_inputs(tmp_path, files)
    assert [factory.flavour for factory in sources.factories] == ["fabric"] * 2
    assert get_definition_names(sources) == {"a": ["p"], "b": ["t"]}


NOTEBOOK_ID = "1a2b3c4d-5e6f-4a7b-8c9d-0e1f2a3b4c5d"


def build_notebook_caller(workspace="ws"):
    pipeline = make_pipeline(make_activity("A", "TridentNotebook", notebookId=NOTEBOOK_ID.upper()))
    return build_item_files(f"{workspace}/main.DataPipeline", "main", "id-1", pipeline)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("order.json", [{"name": "Tidy up.Notebook", "id": NOTEBOOK_ID}]),
        ("order.json", json.dumps([{"name": "tidy UP.notebook", "id": NOTEBOOK_ID}]).encode("utf-16")),
        ("order.json", [{"name": "Tidy up.Notebook", "source_id": NOTEBOOK_ID, "workspace_id": "other"}]),
        ("items.json", {"value": [{"displayName": "Tidy up", "type": "Notebook", "id": NOTEBOOK_ID}]}),
        ("ids.json", {"Tidy up.Notebook": NOTEBOOK_ID}),
        ("ids.yaml", f"{NOTEBOOK_ID}: Tidy up.Notebook\n"),
        ("parameter.yml", f"- find_value: {NOTEBOOK_ID}\n  replace_value: {{prod: $items.Notebook.Tidy up.$id}}\n"),
    ],
)
def test_deployment_file_maps_id_to_name(tmp_path, file_name, content):
    files = {"ws/Tidy up.Notebook/notebook-content.py": "# Fabric notebook source\n", f"config/{file_name}": content}
    assert get_callee_names(read_inputs(tmp_path, files | build_notebook_caller()), "main") == ["Tidy up"]


@pytest.mark.parametrize(
    "entries",
    [
        [{"name": "Tidy.Lakehouse", "id": NOTEBOOK_ID}],
        [{"name": "Tidy", "id": NOTEBOOK_ID}],
        [{"name": "Tidy.Notebook", "workspace_id": NOTEBOOK_ID}],
        [{"name": "Tidy.Notebook", "id": NOTEBOOK_ID}, {"name": "Other.Notebook", "id": NOTEBOOK_ID}],
    ],
)
def test_ambiguous_or_mistyped_deployment_entry_is_ignored(tmp_path, entries):
    files = {"ws/Tidy.Notebook/notebook-content.py": "# Fabric notebook source\n", "order.json": entries}
    assert get_callee_names(read_inputs(tmp_path, files | build_notebook_caller()), "main") == [None]


def test_object_id_resolves_to_item_with_derived_logical_id(tmp_path):
    files = build_item_files("ws/1.Notebook", "Tidy", "2a3b4c5d-0e1f-8c9d-4a7b-5e6f1a2b3c4d")
    assert get_callee_names(read_inputs(tmp_path, files | build_notebook_caller()), "main") == ["Tidy"]


def test_loose_fabric_pipeline_resolves_item_ids(tmp_path):
    pipeline = make_pipeline(make_activity("A", "TridentNotebook", notebookId=NOTEBOOK_ID))
    files = build_item_files("1.Notebook", "Tidy", NOTEBOOK_ID) | {"main.json": build_resource("main", pipeline)}
    assert get_callee_names(read_inputs(tmp_path, files), "main") == ["Tidy"]
