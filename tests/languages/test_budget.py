"""The work budget bounds every interpreter, and work grows in proportion to the input."""

import pytest

from adfdocs.languages.budget import WorkBudget, WorkLimitError, spend_work
from adfdocs.languages.dataflow.constants import ConstantEvaluator
from adfdocs.languages.dataflow.interpreter import Flow, trace_flow
from adfdocs.languages.dataflow.script import parse_script
from adfdocs.languages.notebook import interpreter
from adfdocs.languages.notebook.cells import parse_notebook
from adfdocs.languages.relation import Relation
from adfdocs.model import limits
from adfdocs.model.locations import Location
from tests.languages.notebook.test_any_notebook import StubPlatform, get_diagnostic_codes


def test_spending_without_active_budget_has_no_limit():
    with WorkBudget(10) as budget:
        spend_work(4)
    spend_work(10**12)
    assert budget.remaining_units == 6


def test_task_limit_preserves_remaining_budget():
    budget = WorkBudget(100)
    with pytest.raises(WorkLimitError), budget.limit_task(10):
        spend_work(11)
    assert budget.remaining_units == 89


JOIN = "df = spark.table('a').join(spark.table('b'), 'k')\n"
GROWING_NOTEBOOKS = {
    "branches": lambda count: "".join(f"if unknown(): v{index} = 1\n" for index in range(count)),
    "try statements": lambda count: "".join(f"try: v{index} = f()\nexcept E: pass\n" for index in range(count)),
    "appends": lambda count: f"items = []\nfor item in {list(range(count))}: items.append(item)",
    "entries": lambda count: f"d = {{}}\nfor key in {list(range(count))}:\n  if unknown(): d[key] = 1",
    "unions": lambda count: f"df = spark.table('a').select({[f'c{i}' for i in range(count)]})\ndf.unionByName(df)",
    "conditional renames": lambda count: (
        f"{JOIN}for n in {list(range(count // 10))}:\n"
        "  if f'q{n}' in df.columns: df = df.withColumnRenamed(f'q{n}', f'r{n}')"
    ),
}


@pytest.mark.parametrize("build_source", GROWING_NOTEBOOKS.values(), ids=GROWING_NOTEBOOKS)
def test_notebook_work_grows_in_proportion_to_input(monkeypatch, build_source):
    def count_units(count):
        budget = WorkBudget()
        monkeypatch.setattr(interpreter, "WorkBudget", lambda: budget)
        interpreter.interpret_notebook(parse_notebook("n", "n.py", build_source(count)), StubPlatform(), {})
        return limits.MAX_WORK_UNITS - budget.remaining_units

    assert 5 < count_units(300) / count_units(30) < 25


@pytest.mark.parametrize(
    "source",
    [
        "df = spark.table('a').select('x')\nfor _ in range(40): df = df.crossJoin(df)",
        "text = 'ab'\nfor _ in range(19): text += text\ncopies = [text + str(n) for n in range(99)]",
    ],
)
def test_notebook_that_builds_large_data_exhausts_budget(monkeypatch, source):
    monkeypatch.setattr(limits, "MAX_WORK_UNITS", 1_000_000)
    assert get_diagnostic_codes(source) == {"limit-reached"}


def test_data_flow_beyond_budget_keeps_table_lineage():
    steps = "".join(f"s{index} derive(c = c + 1) ~> s{index + 1}\n" for index in range(50))
    script = parse_script(f"source(output(c as integer)) ~> s0\n{steps}s50 sink() ~> target")
    table = Location.from_name("mssql", "host", "db", "dbo", "a")
    result = trace_flow(Flow(script, ConstantEvaluator({}, WorkBudget(500)), {"s0": Relation.scan_table(table)}))
    assert {diagnostic.code for diagnostic in result.diagnostics} == {"limit-reached"}
    assert [write.rows.tables for write in result.sink_writes] == [{table}]
