import sys

import pytest

from adfdocs.model import limits
from adfdocs.model.definitions import Definition, DefinitionKind, Factory, Sources
from adfdocs.model.errors import AdfdocsError
from adfdocs.read.live import cache_crawls
from tests.helpers.inputs import (
    DATASET,
    LINKED_SERVICE,
    PIPELINE,
    build_arm_export,
    build_arm_resource,
    build_factory_resource,
    build_parameter_file,
    build_resource,
    get_definition_names,
    get_definition_properties,
    list_finding_locations,
    read_inputs,
    write_input_files,
)

GIT_FILES = {
    "shop/pipeline/load.json": build_resource("load"),
    "shop/dataset/orders.json": build_resource("orders", DATASET),
}


def test_git_directory_is_read_as_complete_factory(tmp_path):
    factory_properties = {"globalParameters": {"env": {"type": "string", "value": "prod"}}}
    sources = read_inputs(
        tmp_path,
        {
            "adf/factory/shop.json": build_factory_resource("Shop", properties=factory_properties),
            "adf/pipeline/~file name.JSON": build_resource("Load"),
            "adf/linkedservice/dw.json": build_resource("dw", LINKED_SERVICE),
            "adf/trigger/nightly.json": build_resource("nightly", {"type": "ScheduleTrigger"}),
            "adf/integrationRuntime/bare.json": {"name": "bare"},
            "adf/credential/identity.json": build_resource(
                "identity", {"type": "ManagedIdentity", "typeProperties": {}}
            ),
            "adf/managedVirtualNetwork/default.json": {"name": "default"},
            "adf/publish_config.json": {"publishBranch": "adf_publish"},
            "adf/arm-template-parameters-definition.json": {"Microsoft.DataFactory/factories/pipelines": PIPELINE},
        },
    )
    (factory,) = sources.factories
    assert (factory.name, factory.root, factory.has_azure_name, factory.is_complete) == ("Shop", "adf", True, True)
    assert (factory.global_parameters, factory.properties) == ({"env": "prod"}, {"location": "westeurope"})
    assert {(definition.kind, definition.name, definition.file) for definition in factory.definitions.values()} == {
        (DefinitionKind.PIPELINE, "Load", "adf/pipeline/~file name.JSON"),
        (DefinitionKind.LINKED_SERVICE, "dw", "adf/linkedservice/dw.json"),
        (DefinitionKind.TRIGGER, "nightly", "adf/trigger/nightly.json"),
        (DefinitionKind.INTEGRATION_RUNTIME, "bare", "adf/integrationRuntime/bare.json"),
    }
    assert sources.findings == []


def test_loose_files_are_classified_by_content(tmp_path):
    files = {
        "pipelines/bits/a.json": build_resource("load"),
        "pipelines/bits/b.json": build_resource("orders", DATASET),
        "pipelines/bits/c.json": {
            "value": [build_resource("dw", LINKED_SERVICE), build_resource("df", {"type": "MappingDataFlow"})]
        },
        "pipelines/bits/bare.json": PIPELINE,
    }
    (factory,) = read_inputs(tmp_path, files).factories
    assert (factory.name, factory.has_azure_name, factory.is_complete) == ("bits", False, False)
    assert {definition.name: definition.kind for definition in factory.definitions.values()} == {
        "load": "pipeline",
        "bare": "pipeline",
        "orders": "dataset",
        "dw": "linked_service",
        "df": "dataflow",
    }


def test_kind_directory_may_have_subdirectories(tmp_path):
    files = GIT_FILES | {"shop/pipeline/sales/daily/sum.json": build_resource("sum")}
    assert get_definition_names(read_inputs(tmp_path, files)) == {"shop": ["load", "orders", "sum"]}


@pytest.mark.parametrize("input_path", ["shop/pipeline", "shop/pipeline/load.json"])
def test_partial_git_directory_is_incomplete(tmp_path, input_path):
    sources = read_inputs(tmp_path, GIT_FILES, inputs=[input_path])
    assert get_definition_names(sources) == {"shop": ["load"]}
    assert not sources.factories[0].is_complete


def test_overlapping_inputs_are_read_once(tmp_path):
    sources = read_inputs(tmp_path, GIT_FILES, inputs=["shop/pipeline/load.json", "shop", ".", "shop/"])
    assert (get_definition_names(sources), sources.findings) == ({"shop": ["load", "orders"]}, [])
    assert sources.factories[0].is_complete


def test_unrelated_files_are_skipped_without_findings(tmp_path):
    skipped_directories = ("node_modules/x", ".git/x", "env/lib", "site/x", "publish/PartialArmTemplates")
    files = {f"{directory}/pipeline/old.json": build_resource("old") for directory in skipped_directories} | {
        "env/pyvenv.cfg": "",
        "site/.adfdocs-site": "",
        "package.json": {"name": "build", "scripts": {}},
        "ml/dataset/rows.json": '{"a": 1}\n{"a": 2}\n',
        "ml/dataset/card.json": {"name": "iris"},
        "geo.json": {"type": "Feature", "properties": {"name": "x", "type": "park"}},
        "schema.json": {"type": "object", "properties": {"type": {"type": "string"}, "activities": {"type": "array"}}},
        "tsconfig.json": "{ broken",
        "storage.json": {"resources": [{"type": "Microsoft.Storage/storageAccounts", "name": "lake"}]},
    }
    sources = read_inputs(tmp_path, GIT_FILES | files)
    assert (get_definition_names(sources), sources.findings) == ({"shop": ["load", "orders"]}, [])


@pytest.mark.skipif(sys.platform == "win32", reason="symbolic links require a privilege on Windows")
def test_symlinks_are_followed_without_cycles(tmp_path):
    (tmp_path / "in").mkdir()
    for name, target in {"shop": "../shop", "up": "..", "self": "self", "gone.json": "nowhere"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    sources = read_inputs(tmp_path, GIT_FILES | {"other/pipeline/x.json": build_resource("x")}, inputs=["in"])
    assert (get_definition_names(sources), sources.findings) == ({"shop": ["load", "orders"]}, [])


def test_invalid_json_is_reported_with_line(tmp_path):
    files = {"shop/pipeline/cut.json": '{\n"name": "cut",\n"prop', "notes/p.json": '{"typeProperties": {oops'}
    sources = read_inputs(
        tmp_path, GIT_FILES | files | {"shop/pipeline/list.json": "[]", "shop/dataset/null.json": "null"}
    )
    assert get_definition_names(sources) == {"shop": ["load", "orders"]}
    assert sorted((finding.code, finding.file, finding.line) for finding in sources.findings) == [
        ("unreadable-file", "notes/p.json", 1),
        ("unreadable-file", "shop/pipeline/cut.json", 3),
    ]


@pytest.mark.parametrize("invalid_value", ["text", [], 7])
def test_non_object_properties_are_reported(tmp_path, invalid_value):
    sources = read_inputs(tmp_path, GIT_FILES | {"shop/pipeline/odd.json": build_resource("odd", invalid_value)})
    assert list_finding_locations(sources) == [("unreadable-file", "shop/pipeline/odd.json")]


def test_duplicate_name_retains_resource_with_matching_file_name(tmp_path):
    sources = read_inputs(tmp_path, GIT_FILES | {"shop/pipeline/copy.json": build_resource("LOAD", {"activities": []})})
    assert get_definition_properties(sources, "load") == PIPELINE
    assert [(finding.code, finding.uri, finding.file) for finding in sources.findings] == [
        ("duplicate-name", "adf.shop.pipeline.load", "shop/pipeline/copy.json")
    ]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"notes.json": {}}, {}, "No factory was found in"),
        (GIT_FILES, {"inputs": ["shop", "shpo"]}, "shpo does not exist"),
        (GIT_FILES, {"sql": ["database"]}, "database does not exist"),
        (GIT_FILES, {"inputs": []}, "No input was specified"),
        (GIT_FILES, {"inputs": ["https://example.com/x?sig=hunter2"]}, r"got https://\.$"),
        (GIT_FILES, {"include": ["other"]}, "is selected by"),
        ({"one.json": "{\n oops"}, {"inputs": ["one.json"]}, r"one\.json, line 2"),
        ({"x.zip": b"PK cut short"}, {"inputs": ["x.zip"]}, r"x\.zip: the zip archive is invalid"),
    ],
)
def test_input_without_factory_raises_error(tmp_path, files, options, message):
    with pytest.raises(AdfdocsError, match=message):
        read_inputs(tmp_path, files, **options)


def test_support_files_zip_is_read(tmp_path):
    entries = {
        "pipeline\\load.json": build_resource("load"),
        "../dataset/orders.json": build_resource("orders", DATASET),
        "__MACOSX/pipeline/._load.json": b"\0\5",
        "diagnostic.json": {"environment": "prod"},
    }
    sources = read_inputs(tmp_path, {"load_support_live.zip": entries}, inputs=["load_support_live.zip"])
    assert (get_definition_names(sources), sources.findings) == ({"load_support_live": ["load", "orders"]}, [])
    assert (
        sources.factories[0].find_definition(DefinitionKind.PIPELINE, "load").file
        == "load_support_live.zip/pipeline/load.json"
    )


def test_arm_export_zip_is_read(tmp_path):
    factory_resource = {
        "name": "[parameters('factoryName')]",
        "type": "Microsoft.DataFactory/factories",
        "properties": {"globalParameters": {"env": {"type": "string", "value": "[parameters('env')]"}}},
    }
    entries = {
        "ARMTemplateForFactory.json": build_arm_export("dev", build_arm_resource("pipelines", "load")),
        "ARMTemplateParametersForFactory.json": build_parameter_file(factoryName="shop"),
        "linkedTemplates/ArmTemplate_0.json": build_arm_export("dev", build_arm_resource("pipelines", "load")),
        "factory/shop_ARMTemplateForFactory.json": build_arm_export("dev", factory_resource, env={"type": "string"}),
        "factory/shop_ARMTemplateParametersForFactory.json": build_parameter_file(factoryName="shop", env="prod"),
    }
    sources = read_inputs(tmp_path, {"exports/arm_template.zip": entries})
    assert (get_definition_names(sources), sources.findings) == ({"shop": ["load"]}, [])
    assert sources.factories[0].global_parameters == {"env": "prod"}


def test_zip_beside_factory_is_reported_if_it_contains_definitions(tmp_path):
    archives = {
        "backup.zip": {"pipeline/old.json": build_resource("old")},
        "library.zip": {"package.json": {"version": 1}},
        "truncated.zip": b"PK",
    }
    sources = read_inputs(tmp_path, GIT_FILES | archives)
    assert get_definition_names(sources) == {"shop": ["load", "orders"]}
    assert [(finding.code, finding.file) for finding in sources.findings] == [("unresolved-activity", "backup.zip")]
    assert read_inputs(tmp_path, {}, exclude=["backup.zip"]).findings == []


def test_zip_beside_unrelated_json_is_read(tmp_path):
    files = {"sales.zip": {"pipeline/load.json": build_resource("load")}, ".vscode/settings.json": {"tabSize": 2}}
    sources = read_inputs(tmp_path, files | {"library.zip": {"load.sql": b"SELECT 1"}})
    assert (get_definition_names(sources), sources.code, sources.findings) == ({"sales": ["load"]}, [], [])


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_ZIP_BYTES", "uncompressed size exceeds"), ("MAX_ZIP_ENTRY_COUNT", "entry count")]
)
def test_zip_over_limit_is_rejected(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(AdfdocsError, match=message):
        read_inputs(tmp_path, {"x.zip": GIT_FILES}, inputs=["x.zip"])


def test_live_factory_is_crawled_once_and_merged_with_git_directory(tmp_path, monkeypatch):
    crawl_calls = []

    def record_crawl(inputs, settings, progress):
        crawl_calls.append(inputs)
        definitions = [
            Definition(DefinitionKind.PIPELINE, name, {"description": "live"}) for name in ("load", "hotfix")
        ]
        return Sources(
            [
                Factory(
                    "shop",
                    subscription="s1",
                    definitions={(definition.kind, definition.name): definition for definition in definitions},
                )
            ]
        )

    monkeypatch.setattr("adfdocs.read.live.crawl_factories", record_crawl)
    with cache_crawls():
        for _ in range(2):
            sources = read_inputs(
                tmp_path,
                GIT_FILES | {"shop/factory/shop.json": build_factory_resource("shop")},
                inputs=["azure://s1", "shop"],
            )
            assert get_definition_names(sources) == {"s1.shop": ["hotfix", "load", "orders"]}
            assert get_definition_properties(sources, "load") == PIPELINE
    assert crawl_calls == [["azure://s1"]]
    read_inputs(tmp_path, {}, inputs=["azure://s1"])
    assert len(crawl_calls) == 2


def test_display_paths_are_never_absolute(tmp_path):
    write_input_files(tmp_path, GIT_FILES | {"docs/mkdocs.yml": ""})
    for base, input_path, root in (
        (".", tmp_path / "shop", "shop"),
        ("docs", tmp_path / "shop", "shop"),
        ("docs", "../shop", "../shop"),
    ):
        (factory,) = read_inputs(tmp_path / base, {}, inputs=[str(input_path)]).factories
        assert (factory.root, factory.find_definition(DefinitionKind.PIPELINE, "load").file) == (
            root,
            f"{root}/pipeline/load.json",
        )


def test_empty_input_among_valid_inputs_is_reported(tmp_path):
    sources = read_inputs(tmp_path, GIT_FILES | {"job2/log.txt": ""}, inputs=["shop", "job2"])
    assert [finding.message for finding in sources.findings] == ["The input job2 contains no supported files."]
