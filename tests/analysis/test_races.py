"""Tests of the finding `race`."""

import pytest

from adfdocs.model import limits
from tests.helpers.control_flow import (
    add_conditions,
    deactivate,
    find_subjects,
    make_call,
    make_if,
    make_load,
    make_loop,
    make_script,
    make_trigger,
)
from tests.helpers.factories import (
    build_test_catalog,
    get_finding_codes,
    make_activity,
    make_copy_activity,
    make_expression,
    make_file_reference,
    make_pipeline,
    make_table_reference,
)

WRITE = make_load("write", "source", "shared")
READ = make_load("read", "shared", "target")
TRUNCATE = make_script("truncate", "TRUNCATE TABLE dbo.shared")
WAIT = make_activity("wait", "Wait")
ITEM = make_expression("@item()")
UNKNOWN_ITEMS = "@activity('list').output.value"
PARAMETER = make_expression("@pipeline().parameters.name")
PARAMETERS = {"name": {"type": "string"}}


def make_export(name, file_name):
    return make_copy_activity(name, make_table_reference("dbo", name), make_file_reference("raw", "out", file_name))


def make_delete(name, file_name):
    return make_activity(name, "Delete", dataset=make_file_reference("raw", "out", file_name))


def make_watermark_path(name):
    update = make_script(f"set_{name}", f"UPDATE dbo.marks SET seen = 1 WHERE name = '{name}'")
    lookup = make_script(f"get_{name}", f"SELECT seen FROM dbo.marks WHERE name = '{name}'")
    return lookup, add_conditions(update, **{f"get_{name}": "Succeeded"})


@pytest.mark.parametrize(
    ("activities", "expected"),
    [
        ([WRITE, READ], {"write"}),
        ([TRUNCATE, READ], {"truncate"}),
        ([TRUNCATE, WRITE], {"write"}),
        ([make_export("a", "all.csv"), make_export("b", "all.csv")], {"a", "b"}),
        ([make_loop("loop", WRITE), make_if("test", "@variables('v')", [READ])], {"write"}),
        ([make_if("a", "@variables('v')", [WRITE]), make_if("b", "@variables('v')", [READ])], {"write"}),
        ([make_if("a", "@variables('v')", [WRITE]), make_if("b", "@not(variables('v'))", [READ])], set()),
        ([make_if("test", "@variables('v')", [WRITE], [READ])], set()),
        ([WRITE, add_conditions(WAIT, write="Completed"), add_conditions(READ, wait="Succeeded")], set()),
        ([WAIT, add_conditions(WRITE, wait="Succeeded"), add_conditions(READ, wait="Failed")], set()),
        ([WRITE, make_load("append", "other", "shared")], set()),
        ([make_export("a", ""), make_export("b", "")], set()),
        ([WRITE, deactivate(READ)], set()),
        ([WRITE, make_activity("poll", "Until", activities=[READ])], set()),
        ([make_load("write", "a", PARAMETER), make_load("read", PARAMETER, "b")], set()),
        ([make_watermark_path("a")[0], make_watermark_path("a")[1] | {"dependsOn": []}], {"set_a"}),
        ([WRITE, make_load("first", "x", "shared"), add_conditions(READ, first="Succeeded")], {"write"}),
        (
            [
                make_script("start", "INSERT INTO dbo.log VALUES ('start')"),
                add_conditions(make_script("step", "INSERT INTO dbo.log VALUES ('step')"), start="Succeeded"),
                add_conditions(make_script("count", "SELECT COUNT(*) FROM dbo.log"), start="Succeeded"),
            ],
            set(),
        ),
        ([*make_watermark_path("a"), *make_watermark_path("b")], set()),
        ([make_script(name, f"DELETE FROM dbo.shared WHERE name = '{name}'") for name in "ab"], set()),
    ],
)
def test_race_requires_conflicting_accesses_that_nothing_orders(tmp_path, activities, expected):
    assert find_subjects(tmp_path, "race", activities) == expected


def make_reload(target):
    script = make_expression(f"TRUNCATE TABLE dbo.{target}")
    return make_load("reload", ITEM, make_expression(target), sink={"preCopyScript": script})


SHIFTED_PAIRS = """@json('[{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]')"""


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        (make_loop("loop", make_reload("shared")), {"reload"}),
        (make_loop("loop", make_reload("shared"), items=UNKNOWN_ITEMS), {"reload"}),
        (make_loop("loop", TRUNCATE), {"truncate"}),
        (make_loop("loop", make_reload("shared"), isSequential=True), set()),
        (make_loop("loop", make_reload("shared"), batchCount=1), set()),
        (make_loop("loop", make_reload("copy_@{item()}")), set()),
        (make_loop("loop", make_reload("copy_@{item()}"), items="@createArray('a')"), set()),
        (make_loop("loop", make_reload("copy_@{item()}"), items=UNKNOWN_ITEMS), set()),
        (make_loop("loop", make_if("first", "@equals(item(), 'a')", [TRUNCATE])), set()),
        (make_loop("loop", make_script("delete", make_expression("DELETE dbo.shared WHERE a = '@{item()}'"))), set()),
        (make_loop("loop", make_script("first", make_expression("IF @{item()} = 1 TRUNCATE TABLE dbo.shared"))), set()),
        (make_loop("loop", make_delete("delete", ITEM), items=UNKNOWN_ITEMS), set()),
        (make_loop("loop", make_load("write", "x", ITEM), make_load("read", ITEM, "y"), isSequential=True), {"write"}),
        (
            make_loop(
                "loop",
                make_load("write", "x", make_expression("@item().to")),
                make_load("read", make_expression("@item().from"), "y"),
                items=SHIFTED_PAIRS,
                isSequential=True,
            ),
            set(),
        ),
    ],
)
def test_race_between_iterations_requires_that_several_empty_one_table(tmp_path, loop, expected):
    assert find_subjects(tmp_path, "race", [loop]) == expected


@pytest.mark.parametrize(
    ("value", "reader_text", "loop_properties", "expected"),
    [
        ("@item()", "@variables('Name')", {}, {"set"}),
        ("@utcNow()", "@variables('name')", {}, {"set"}),
        ("@item()", "@variables('name')", {"isSequential": True}, set()),
        ("@item()", "@variables('other')", {}, set()),
        ("@pipeline().RunId", "@variables('name')", {}, set()),
    ],
)
def test_race_on_variable_requires_a_varying_value_and_a_read(tmp_path, value, reader_text, loop_properties, expected):
    setter = make_activity("set", "SetVariable", variableName="name", value=make_expression(value))
    reader = make_activity("send", "WebActivity", ["set"], body=make_expression(reader_text))
    assert find_subjects(tmp_path, "race", [make_loop("loop", setter, reader, **loop_properties)]) == expected


CALLEES = {
    "pipeline/fill": make_pipeline(make_load("write", "source", PARAMETER), parameters=PARAMETERS),
    "pipeline/use": make_pipeline(make_load("read", PARAMETER, "target"), parameters=PARAMETERS),
    "pipeline/empty": make_pipeline(TRUNCATE),
    "pipeline/queued": make_pipeline(TRUNCATE, concurrency=1),
}
FILL_URI, EMPTY_URI = "pipeline.fill.activity.write", "pipeline.empty.activity.truncate"


@pytest.mark.parametrize(
    ("activities", "expected"),
    [
        ([make_call("a", "fill", name="shared"), make_call("b", "use", name="shared")], {FILL_URI}),
        ([make_call("a", "fill", name="shared"), make_call("b", "use", name="other")], set()),
        ([make_call("a", "fill", name="shared"), add_conditions(READ, a="Succeeded")], set()),
        ([make_call("a", "fill", wait=False, name="shared"), add_conditions(READ, a="Succeeded")], {FILL_URI}),
        ([READ, add_conditions(make_call("a", "fill", wait=False, name="shared"), read="Succeeded")], set()),
        (
            [
                make_call("a", "fill", wait=False, name="shared"),
                make_activity("poll", "Until", ["a"], activities=[WAIT]),
                add_conditions(READ, poll="Succeeded"),
            ],
            set(),
        ),
        ([make_call("a", "empty"), make_call("b", "empty")], {EMPTY_URI}),
        ([make_call("a", "queued"), make_call("b", "queued")], set()),
        ([make_loop("loop", make_call("a", "empty"))], {EMPTY_URI}),
        ([make_loop("loop", make_call("a", "empty", wait=False), isSequential=True)], {EMPTY_URI}),
        ([make_loop("loop", make_call("a", "queued"))], set()),
        (
            [WRITE, add_conditions(READ, write="Succeeded"), add_conditions(make_call("a", "main"), read="Failed")],
            set(),
        ),
    ],
)
def test_race_is_found_through_child_pipelines(tmp_path, activities, expected):
    assert find_subjects(tmp_path, "race", activities, CALLEES) == expected


@pytest.mark.parametrize(
    ("triggers", "expected"),
    [
        ([make_trigger("fill", "use", name="a")], {FILL_URI}),
        ([make_trigger("fill", name="a"), make_trigger("use", name="a")], set()),
        ([make_trigger("both", name="a", other="b"), make_trigger("both", name="b", other="a")], set()),
        ([make_trigger("both", name="a", other="a")], {"pipeline.both.activity.write"}),
    ],
)
def test_race_is_limited_to_one_run(tmp_path, triggers, expected):
    reader = make_load("read", make_expression("@pipeline().parameters.other"), "target")
    both = make_pipeline(
        make_load("write", "x", PARAMETER), reader, parameters=PARAMETERS | {"other": {"type": "string"}}
    )
    resources = CALLEES | {"pipeline/both": both} | {f"trigger/t{index}": each for index, each in enumerate(triggers)}
    assert find_subjects(tmp_path, "race", [], resources) == expected


def test_race_check_reports_its_step_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RACE_STEP_COUNT", 1)
    catalog = build_test_catalog(tmp_path, {"pipeline/main": make_pipeline(WRITE, READ)})
    assert get_finding_codes(catalog) & {"race", "limit-reached"} == {"limit-reached"}
