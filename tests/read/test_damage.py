"""A corrupt file never prevents other files from being read."""

import copy
import json
import random

import msgspec
import pytest

from tests.helpers.inputs import build_resource, read_inputs
from tests.read.code import test_discovery
from tests.read.redaction import test_factory

VERSION1_ACTIVITY = {
    "name": "a",
    "type": "Copy",
    "inputs": [{"name": "d"}],
    "outputs": [{"name": "d"}],
    "transformation": {},
}
SCOPED_DATASET = build_resource(
    "d", {"location": {"type": "AzureBlobLocation", "folderPath": "{a}"}, "availability": {}}
)
FABRIC_ACTIVITY = {"name": "a", "type": "InvokePipeline", "typeProperties": {"pipelineId": "1"}}
FILES = {
    **test_factory.FILES,
    **test_discovery.GIT_WORKSPACE_FILES,
    "published/TemplateForWorkspace.json": test_discovery.TEMPLATE_WORKSPACE_FILES["TemplateForWorkspace.json"],
    "old/p.json": build_resource("p", {"activities": [VERSION1_ACTIVITY], "datasets": [SCOPED_DATASET]}),
    "ws/p.DataPipeline/pipeline-content.json": {
        "properties": {"activities": [FABRIC_ACTIVITY], "libraryVariables": {"v": {}}}
    },
    "ws/p.DataPipeline/.platform": {"metadata": {"displayName": "p"}, "config": {"logicalId": "1"}},
}
INVALID_VALUES = [None, True, 7, 1.5, "", "@", "[x(", "[[", "--pwd", [], [None], [[]], {}, {"value": {}}, {"type": []}]


def corrupt_document(document, rng):
    """Return `document` as JSON text with one key deleted or one value replaced; occasionally also truncate it."""

    def iter_slots(value):
        if not isinstance(value, dict | list):
            return
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_slots(value[key])

    root = [copy.deepcopy(document)]
    container, key = rng.choice(list(iter_slots(root)))
    draw = rng.random()
    if draw < 0.25 and container is not root:
        del container[key]
    else:
        container[key] = rng.choice(INVALID_VALUES)
    text = json.dumps(root[0])
    return text[: rng.randrange(len(text))] if draw > 0.97 else text


@pytest.mark.parametrize("seed", range(40))
def test_corrupt_files_do_not_affect_valid_factory(tmp_path, seed):
    rng = random.Random(seed)
    files = {
        name: content if isinstance(content, str) else corrupt_document(content, rng) for name, content in FILES.items()
    }
    sources = read_inputs(tmp_path, files | {"whole/pipeline/p.json": build_resource("p")}, exclude=["nothing"])
    assert [len(factory.definitions) for factory in sources.factories if factory.name == "whole"] == [1]
    msgspec.json.encode(
        [definition.properties for factory in sources.factories for definition in factory.definitions.values()]
    )
