import pytest

from adfdocs import Graph
from adfdocs.analysis.call_graph import CallGraph
from adfdocs.analysis.cleanup import plan_cleanup
from adfdocs.analysis.rerun import RerunPlanner
from adfdocs.publish.exports.rerun import iter_rerun_lines
from tests.analysis.test_call_graph import make_call, make_trigger
from tests.helpers.factories import (
    WAREHOUSE_URI,
    build_test_catalog,
    make_copy_activity,
    make_expression,
    make_file_reference,
    make_pipeline,
    make_table_reference,
)


def make_copy(source, target, name=None):
    return make_copy_activity(
        name or f"{source} to {target}", make_table_reference("dbo", source), make_table_reference("dbo", target)
    )


def make_pipelines(**copies_by_pipeline):
    return {
        f"pipeline/{name}": make_pipeline(*(make_copy(*pair) for pair in pairs.split()))
        for name, pairs in copies_by_pipeline.items()
    }


def plan_rerun(root, resources, **options):
    graph = Graph(build_test_catalog(root, resources, **options))
    return graph, RerunPlanner(graph, CallGraph(graph)).plan_steps(f"{WAREHOUSE_URI}.dbo.a")


def summarize_steps(steps):
    return " ".join(f"{step.pipeline.rpartition('.')[2]}:{''.join(uri[-1] for uri in step.writes)}" for step in steps)


@pytest.mark.parametrize(
    ("pipelines", "expected"),
    [
        ({"writer": "za", "other": "zy"}, ""),
        ({"first": "ad", "second": "ab", "third": "bc", "fourth": "cd"}, "first:d second:b third:c fourth:d"),
        ({"joins": "ac bc", "middle": "ab"}, "middle:b joins:c"),
        ({"twice": "ab cd", "between": "bc"}, "twice:b between:c twice:d"),
        ({"forward": "ab", "back": "ba"}, "forward:b"),
    ],
)
def test_steps_follow_the_steps_that_they_read_from(tmp_path, pipelines, expected):
    _, steps = plan_rerun(tmp_path, make_pipelines(**pipelines))
    assert sorted(summarize_steps(steps).split()) == sorted(expected.split())
    written_positions = {
        uri[-1]: position for position, step in reversed(list(enumerate(steps))) for uri in step.writes
    }
    for position, step in enumerate(steps):
        pairs = pipelines[step.pipeline.rpartition(".")[2]].split()
        sources = [source for source, target in pairs if target in "".join(uri[-1] for uri in step.writes)]
        assert all(written_positions.get(source, 0) <= position for source in sources)


def test_order_passes_through_a_view(tmp_path):
    resources = make_pipelines(reader="ad vd", writer="ab") | {"v.sql": "CREATE VIEW dbo.v AS SELECT id FROM dbo.b"}
    assert summarize_steps(plan_rerun(tmp_path, resources)[1]) == "writer:b reader:d"


GENERIC_PIPELINE = make_pipeline(
    make_copy(
        make_expression("@pipeline().parameters.source"), make_expression("@pipeline().parameters.target"), "Copy"
    ),
    make_copy("a", "s"),
    parameters={
        "source": {"type": "string"},
        "target": {"type": "string"},
        "day": {"type": "string", "defaultValue": "today"},
        "mode": {"type": "string", "defaultValue": "full"},
    },
)
GENERIC_RESOURCES = {
    "pipeline/move": GENERIC_PIPELINE,
    "pipeline/manual": make_pipeline(make_call("Call", "move", source="b", target="c")),
    "trigger/night": make_trigger("move", source="a", target="b", day="@trigger().scheduledTime"),
    "trigger/unrelated": make_trigger("move", source="y", target="z"),
}


def test_text_has_arguments_triggers_and_owners_and_lists_untriggered_steps_apart(tmp_path):
    graph, steps = plan_rerun(tmp_path, GENERIC_RESOURCES, notes={"*.dbo.b": {"owner": "Sales"}})
    assert list(iter_rerun_lines(steps, graph)) == [
        "1. move in shop",
        '   Arguments: source = "a", target = "b", day = ?',
        "   Writes: dbo.b, dbo.s",
        "   Triggers: night",
        "   Owners: Sales",
        "",
        "No trigger leads to these steps. If they are in use, run them in the order of their numbers:",
        "2. move in shop",
        '   Arguments: source = "b", target = "c"',
        "   Writes: dbo.c",
    ]


def test_cleanup_lists_each_resource_before_what_it_refers_to(tmp_path):
    export = make_copy_activity("Export", make_table_reference("dbo", "a"), make_file_reference("raw", "a"))
    resources = {
        "pipeline/a_child": make_pipeline(export),
        "pipeline/z_parent": make_pipeline(make_call("Call", "a_child")),
        "pipeline/disabled": make_pipeline(make_copy("a", "b")),
        "pipeline/used": make_pipeline(make_copy("a", "c"), make_call("Off", "disabled") | {"state": "Inactive"}),
        "trigger/night": make_trigger("used", "Stopped"),
    }
    plan = plan_cleanup(Graph(build_test_catalog(tmp_path, resources)))
    assert [resource.name for resource in plan.deletable] == ["z_parent", "a_child", "any_file", "lake"]
    assert [resource.name for resource in plan.referenced] == ["disabled"]


def test_cleanup_skips_factory_without_triggered_pipeline(tmp_path):
    assert plan_cleanup(Graph(build_test_catalog(tmp_path, make_pipelines(load="ab")))) == ([], [])
