"""Inputs that exceed each default limit, passed to the command in a subprocess with memory and CPU time limits."""

import json
import subprocess
import sys
import zipfile

import pytest

from adfdocs.model import limits
from tests.helpers.factories import (
    WAREHOUSE_URI,
    make_activity,
    make_copy_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
    write_factory,
)

resource = pytest.importorskip("resource", reason="needs POSIX resource limits")

NAME_PARAMETER = "pipeline().parameters.name"
PARAMETERS = {"name": {"type": "string", "defaultValue": "a"}}


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def run_export(root):
    return subprocess.run(
        [sys.executable, "-m", "adfdocs", "export", root], capture_output=True, preexec_fn=set_resource_limits
    )


def get_finding_codes(root, resources):
    write_factory(
        root,
        {
            "pipeline/good": make_pipeline(
                make_copy_activity("Copy", make_table_reference("s", "a"), make_table_reference("s", "b"))
            ),
            **resources,
        },
    )
    process = run_export(root)
    assert process.returncode == 0, process.stderr.decode()[-500:]
    catalog = json.loads(process.stdout)
    assert (f"{WAREHOUSE_URI}.s.b", f"{WAREHOUSE_URI}.s.a") in {
        (edge["source"], edge["target"]) for edge in catalog["relationships"]
    }
    return {finding["code"] for finding in catalog["findings"]} - {"unused", "never-started"}


def create_dynamic_copy(expression):
    return {
        "pipeline/p": make_pipeline(
            make_copy_activity("Copy", make_table_reference("s", expression), make_table_reference("s", "c"))
        )
    }


def create_script_pipeline(text):
    service = {"linkedServiceName": make_reference("LinkedService", "dw")}
    return {
        "pipeline/p": make_pipeline(make_activity("Run", "Script", extra_properties=service, scripts=[{"text": text}]))
    }


def create_call_chain(depth, *arguments):
    def create_call(level, index, argument):
        callee = make_reference("Pipeline", f"p{level + 1}")
        return make_activity(f"Call {index}", "ExecutePipeline", pipeline=callee, parameters={"name": argument})

    calls = {level: [create_call(level, *entry) for entry in enumerate(arguments)] for level in range(depth)}
    calls[depth] = [
        make_copy_activity("Copy", make_table_reference("s", f"@{NAME_PARAMETER}"), make_table_reference("s", "c"))
    ]
    return {
        f"pipeline/p{level}": make_pipeline(*activities, parameters=PARAMETERS) for level, activities in calls.items()
    }


def create_nested_loops(depth, items):
    body = make_copy_activity("Copy", make_table_reference("s", "t@{item()}"), make_table_reference("s", "c"))
    for level in range(depth):
        body = make_activity(f"Each {level}", "ForEach", items=items, activities=[body])
    return {"pipeline/p": make_pipeline(body)}


CASES = {
    "nested JSON": (lambda: {"shop/pipeline/p.json": "[" * 1_000_000}, "unreadable-file"),
    "long expression": (
        lambda: create_dynamic_copy("@concat(" + "'a'," * limits.MAX_EXPRESSION_LENGTH + "'a')"),
        "unparsed-code",
    ),
    "nested expression": (lambda: create_dynamic_copy("@" + "trim(" * 5000 + "'a'" + ")" * 5000), "unparsed-code"),
    "long SQL": (
        lambda: create_script_pipeline("SELECT " + "a, " * limits.MAX_CODE_LENGTH + "a INTO t FROM u"),
        "limit-reached",
    ),
    "nested SQL": (
        lambda: create_script_pipeline("INSERT t SELECT " + "(" * 50_000 + "a" + ")" * 50_000 + " FROM u"),
        "limit-reached",
    ),
    "many items": (lambda: create_nested_loops(1, f"@range(0, {limits.MAX_LOOP_ITEM_COUNT + 1})"), "dynamic-name"),
    "nested loops": (lambda: create_nested_loops(6, "@range(0, 100)"), "limit-reached"),
    "doubling calls": (
        lambda: create_call_chain(30, f"@concat({NAME_PARAMETER}, 'l')", f"@concat({NAME_PARAMETER}, 'r')"),
        "limit-reached",
    ),
    "doubling value": (lambda: create_call_chain(60, f"@concat({NAME_PARAMETER}, {NAME_PARAMETER})"), "dynamic-name"),
    "doubling list": (
        lambda: create_call_chain(60, f"@createArray({NAME_PARAMETER}, {NAME_PARAMETER})"),
        "dynamic-name",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_exceeded_limit_produces_finding(tmp_path, case):
    create_resources, expected_code = CASES[case]
    finding_codes = get_finding_codes(tmp_path, create_resources())
    assert expected_code in finding_codes and "internal-error" not in finding_codes


def test_oversized_file_is_reported_as_unreadable(tmp_path):
    path = tmp_path / "shop" / "pipeline" / "large.json"
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES * 16)
    assert get_finding_codes(tmp_path, {}) == {"unreadable-file"}


def test_zip_exceeding_uncompressed_size_limit_is_rejected(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("pipeline/p.json", "w", force_zip64=True) as entry,
    ):
        for _ in range(limits.MAX_ZIP_BYTES // 2**24 + 1):
            entry.write(bytes(2**24))
    process = run_export(tmp_path / "bomb.zip")
    assert process.returncode == 2 and b"bomb.zip: the uncompressed size exceeds" in process.stderr
