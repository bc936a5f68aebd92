"""Tests of the findings `never-runs`, `silent-failure`, `stale-source` and `retired-connector`."""

import itertools
import random

import pytest

from adfdocs.model import limits
from adfdocs.model.catalog import Dependency, Details, Resource
from adfdocs.model.control_flow import Block
from adfdocs.model.findings import get_finding_sort_key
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
from tests.helpers.factories import build_test_catalog, make_activity, make_expression, make_pipeline


def make_wait(name, **conditions):
    return add_conditions(make_activity(name, "Wait"), **conditions)


def make_fail(name, **conditions):
    return add_conditions(make_activity(name, "Fail"), **conditions)


CHAIN = make_wait("a"), make_wait("b", a="Succeeded")
LOAD = make_load("load", "source", "target")
CATCH = make_wait("catch", load="Failed")
UNREACHABLE = make_wait("x", a="Failed", b="Failed")


@pytest.mark.parametrize(
    ("activities", "expected"),
    [
        ([*CHAIN, UNREACHABLE, make_wait("y", x="Completed"), make_wait("z", y="Succeeded")], {"x"}),
        ([*CHAIN, make_wait("c", a="Failed"), make_wait("x", b="Succeeded", c="Succeeded")], {"x"}),
        ([*CHAIN, make_wait("x", a="Succeeded", b="Skipped")], {"x"}),
        ([make_wait("a"), make_wait("x", a="Skipped")], {"x"}),
        ([make_fail("a"), make_wait("x", a="Succeeded")], {"x"}),
        ([deactivate(make_wait("a"), "Failed"), make_wait("x", a="Succeeded")], {"x"}),
        ([deactivate(make_wait("a")), make_wait("x", a="Failed"), make_wait("y", a="Succeeded")], {"x"}),
        ([*CHAIN, deactivate(UNREACHABLE), make_wait("y", x="Succeeded")], {"y"}),
        ([make_loop("loop", *CHAIN, UNREACHABLE)], {"x"}),
        ([make_wait("r"), add_conditions(make_loop("loop", *CHAIN, UNREACHABLE), r="Skipped")], {"loop"}),
        ([deactivate(make_loop("loop", *CHAIN, UNREACHABLE))], set()),
        ([deactivate(make_wait("a"), "Skipped"), make_wait("x", a="Skipped")], set()),
        ([*CHAIN, make_wait("x", a="Failed", b="Failed Skipped")], set()),
        ([*CHAIN, UNREACHABLE, make_wait("join", x="Skipped")], set()),
        ([make_wait("x", missing="Skipped")], set()),
        ([make_wait("a", b="Failed"), make_wait("b", a="Succeeded")], set()),
    ],
)
def test_never_runs_is_reported_on_first_activity_with_unsatisfiable_conditions(tmp_path, activities, expected):
    assert find_subjects(tmp_path, "never-runs", activities) == expected


@pytest.mark.parametrize("seed", range(20))
def test_block_agrees_with_exhaustive_simulation(seed):
    generator = random.Random(seed)
    conditions = [("Succeeded",), ("Failed",), ("Skipped",), ("Completed",), ("Failed", "Skipped")]
    uris = list("abcdefg")
    activities = []
    for index, uri in enumerate(uris):
        predecessors = generator.sample(uris[:index], min(index, generator.randint(0, 3)))
        details = Details(depends_on=tuple(Dependency(other, generator.choice(conditions)) for other in predecessors))
        activities.append(Resource(uri, "adf_activity", uri, "pipeline", details=details))
    block = Block(activities)
    for count in range(len(uris) + 1):
        for failures in itertools.combinations(uris, count):
            _, executed_uris = block.simulate(failures)
            assert block.can_run(*executed_uris)


def test_conditions_are_analysed_up_to_the_activity_limit(tmp_path):
    steps = [make_wait("s0"), make_wait("s1")]
    for index in range(2, limits.MAX_BLOCK_ACTIVITY_COUNT - 3):
        steps.append(
            make_wait(f"s{index}", **{f"s{index - 1}": "Failed Skipped", f"s{index - 2}": "Completed Skipped"})
        )
    assert find_subjects(tmp_path, "never-runs", [*steps, *CHAIN, UNREACHABLE]) == {"x"}


@pytest.mark.parametrize(
    ("activities", "is_silent"),
    [
        ([LOAD], False),
        ([LOAD, CATCH], True),
        ([LOAD, make_wait("log", load="Completed")], True),
        ([LOAD, CATCH, make_wait("next", load="Succeeded"), make_wait("last", next="Succeeded")], False),
        ([LOAD, make_wait("next", load="Succeeded"), make_wait("catch", next="Failed Skipped")], True),
        ([LOAD, make_fail("stop", load="Failed")], False),
        ([LOAD, make_fail("stop", load="Failed"), make_wait("log", stop="Completed")], True),
        ([LOAD, deactivate(make_fail("stop", load="Failed"))], True),
        ([LOAD, make_wait("other"), make_wait("catch", load="Failed", other="Failed")], True),
        ([LOAD, add_conditions(make_script("raise", "THROW 50000, 'failed', 1"), load="Failed")], False),
        ([LOAD, add_conditions(make_if("test", "@variables('v')", [make_fail("stop")]), load="Completed")], False),
        ([LOAD, add_conditions(make_call("call", "rethrow"), load="Failed")], False),
        ([LOAD, add_conditions(make_call("call", "guarded"), load="Failed")], True),
        ([LOAD, add_conditions(make_call("call", "rethrow", wait=False), load="Failed")], True),
        ([make_loop("loop", LOAD, CATCH)], True),
        ([make_loop("loop", LOAD), make_wait("catch", loop="Failed")], True),
        ([make_loop("loop", LOAD), make_fail("stop", loop="Failed")], False),
        (
            [
                make_loop("loop", LOAD, CATCH),
                add_conditions(make_if("test", "@variables('v')", [make_fail("stop")]), loop="Succeeded"),
            ],
            False,
        ),
        ([deactivate(LOAD), CATCH], False),
        ([make_wait("a"), add_conditions(LOAD, a="Skipped"), make_wait("catch", load="Completed Skipped")], False),
        ([make_script("load", "SELECT a FROM dbo.source"), CATCH], False),
    ],
)
def test_silent_failure_follows_the_rule_of_leaf_activities(tmp_path, activities, is_silent):
    callees = {
        "pipeline/rethrow": make_pipeline(make_fail("stop")),
        "pipeline/guarded": make_pipeline(make_wait("send"), make_fail("stop", send="Failed")),
    }
    assert find_subjects(tmp_path, "silent-failure", activities, callees) == ({"load"} if is_silent else set())


def test_silent_failure_is_not_reported_if_the_handler_calls_a_procedure_that_raises(tmp_path):
    resources = {"db/report.sql": "CREATE PROCEDURE dbo.report AS RAISERROR('failed', 16, 1)"}
    handler = add_conditions(make_script("catch", "EXEC dbo.report"), load="Failed")
    assert find_subjects(tmp_path, "silent-failure", [LOAD, handler], resources) == set()


UNKNOWN_NAME = make_expression("@pipeline().RunId")


@pytest.mark.parametrize(
    ("resources", "options", "expected"),
    [
        ({}, {}, {"dbo.source"}),
        ({"trigger/parked": make_trigger("seed") | {"runtimeState": "Stopped"}}, {}, set()),
        ({}, {"parameters": {"seed": {}}}, set()),
        ({"pipeline/seed": make_pipeline()}, {}, set()),
        ({"trigger/daily": make_trigger()}, {}, set()),
        (
            {"pipeline/any": make_pipeline(make_load("any", "x", UNKNOWN_NAME)), "trigger/t": make_trigger("any")},
            {},
            set(),
        ),
        ({}, {"ignore": ["stale-source"]}, set()),
    ],
)
def test_stale_source_requires_a_triggered_reader_and_only_untriggered_writers(tmp_path, resources, options, expected):
    defaults = {
        "pipeline/seed": make_pipeline(make_load("seed", "origin", "source")),
        "trigger/daily": make_trigger("main"),
    }
    assert find_subjects(tmp_path, "stale-source", [LOAD], defaults | resources, **options) == expected


@pytest.mark.parametrize(
    ("service", "is_retired"),
    [
        ({"type": "Snowflake"}, True),
        ({"type": "amazonmws"}, True),
        ({"type": "SnowflakeV2"}, False),
        ({"type": "AzurePostgreSql"}, False),
        ({"type": "Oracle"}, True),
        ({"type": "Oracle", "version": "1.0"}, True),
        ({"type": "Oracle", "version": "2.0"}, False),
        ({"type": "Oracle", "version": "@linkedService().version"}, False),
        ({"type": "MySql", "typeProperties": {"driverVersion": "v1"}}, True),
        ({"type": "MySql", "typeProperties": {"driverVersion": "v2"}}, False),
        ({"type": "MySql", "typeProperties": {"driverVersion": make_expression("@linkedService().driver")}}, False),
    ],
)
def test_retired_connector_depends_on_type_and_version(tmp_path, service, is_retired):
    subjects = find_subjects(tmp_path, "retired-connector", [], {"linkedService/old": service})
    assert subjects == ({"linked_service.old"} if is_retired else set())


def test_findings_are_sorted_and_name_their_file_and_cause(tmp_path):
    catalog = build_test_catalog(tmp_path, {"pipeline/main": make_pipeline(LOAD, CATCH, *CHAIN, UNREACHABLE)})
    assert catalog.findings == sorted(catalog.findings, key=get_finding_sort_key)
    [finding] = [finding for finding in catalog.findings if finding.code == "never-runs"]
    assert finding.file == "shop/pipeline/main.json"
    assert finding.message.endswith("conditions: 'a' Failed; 'b' Failed.")
