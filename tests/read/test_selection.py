import pytest

from adfdocs.config import Settings
from adfdocs.read.selection import Selection
from tests.helpers.factories import make_activity, make_copy_activity, make_pipeline, make_reference
from tests.helpers.inputs import (
    DATASET,
    LINKED_SERVICE,
    build_factory_resource,
    build_resource,
    get_definition_names,
    read_inputs,
)


def add_studio_folder(folder_name, properties):
    return properties | {"folder": {"name": folder_name}}


def build_trigger(name):
    return {"type": "ScheduleTrigger", "pipelines": [{"pipelineReference": make_reference("Pipeline", name)}]}


ORDERS_REFERENCE = make_reference("Dataset", "orders")
EXECUTE_PIPELINE = make_activity("Run", "ExecutePipeline", pipeline=make_reference("Pipeline", "log"))
SHOP_RESOURCES = {
    "pipeline/load-dev": add_studio_folder(
        "Finance/Daily", make_pipeline(make_copy_activity("Copy", ORDERS_REFERENCE, ORDERS_REFERENCE), EXECUTE_PIPELINE)
    ),
    "pipeline/log": add_studio_folder("Shared", make_pipeline()),
    "pipeline/try": add_studio_folder("Sandbox", make_pipeline()),
    "dataset/orders": add_studio_folder("Sandbox/Sets", DATASET),
    "linkedService/dw": LINKED_SERVICE,
    "trigger/daily": build_trigger("load-dev"),
    "trigger/trial": build_trigger("try"),
}
FILES = {
    f"repos/prod/{path}.json": build_resource(path.split("/")[1], body) for path, body in SHOP_RESOURCES.items()
} | {
    "repos/prod/factory/shop.json": build_factory_resource("shop"),
    "repos/other/factory/f.json": build_factory_resource("hr-dev"),
    "repos/other/pipeline/pay.json": build_resource("pay"),
    "repos/other/pipeline/broken.json": "{",
}
ALL_NAMES = sorted(path.split("/")[1] for path in SHOP_RESOURCES)


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": ["*-DEV"]},
        {"exclude": ["repos/other"]},
        {"exclude": ["./repos/other/"]},
        {"exclude": ["repos\\other\\*"]},
        {"exclude": ["other/*"]},
        {"exclude": ["**/other/**"]},
        {"include": ["shop"]},
        {"include": ["repos/prod"]},
        {"include": ["*"], "exclude": ["hr-*"]},
    ],
)
def test_filtered_factory_is_omitted_with_its_findings(tmp_path, options):
    sources = read_inputs(tmp_path, FILES, inputs=["repos"], **options)
    assert (get_definition_names(sources), sources.findings) == ({"shop": ALL_NAMES}, [])
    assert sources.factories[0].is_complete


def test_exclude_omits_single_file(tmp_path):
    sources = read_inputs(tmp_path, FILES, exclude=["broken.json"])
    assert (get_definition_names(sources)["hr-dev"], sources.findings) == (["pay"], [])


@pytest.mark.parametrize("options", [{"exclude": ["sandbox/*", "hr-dev"]}, {"include": ["Finance"]}])
def test_folder_filter_retains_dependencies(tmp_path, options):
    sources = read_inputs(tmp_path, FILES, **options)
    assert get_definition_names(sources) == {"shop": ["daily", "dw", "load-dev", "log", "orders"]}
    assert not sources.factories[0].is_complete


def test_directories_above_input_are_not_matched(tmp_path):
    root = tmp_path / "repo-dev"
    assert get_definition_names(read_inputs(root, FILES, inputs=[str(root / "repos")], exclude=["*-dev"])) == {
        "shop": ALL_NAMES
    }


def test_filter_factory_names_selects_factories_to_fetch():
    names = ["a-prod", "a-dev", "b-test"]
    assert Selection(Settings(include=["*-prod"])).filter_factory_names(names) == ["a-prod"]
    assert Selection(Settings(include=["Finance/*"], exclude=["*-dev"])).filter_factory_names(names) == [
        "a-prod",
        "b-test",
    ]


def test_exclude_matches_disambiguated_factory_name(tmp_path):
    files = {f"{team}/adf/pipeline/p.json": build_resource("p") for team in ("hr", "sales")}
    assert get_definition_names(read_inputs(tmp_path, files, exclude=["hr-adf"])) == {"sales-adf": ["p"]}
