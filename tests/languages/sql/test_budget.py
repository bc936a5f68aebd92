"""The work that the SQL interpreter spends, in the units of its budget."""

import pytest

from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.model import limits
from tests.helpers.sql import create_store, run_case


def build_wide_merge(count):
    names = [f"c{index}" for index in range(count)]
    condition = " OR ".join(f"u.{name} <> t.{name}" for name in names)
    assignments = ", ".join(f"{name} = t.{name}" for name in names)
    return f"MERGE u USING t ON u.k = t.k WHEN MATCHED AND ({condition}) THEN UPDATE SET {assignments};"


def build_branches(count):
    branches = (f"IF @x = {index} INSERT #w (p) SELECT c{index % 7} FROM t\n" for index in range(count))
    return f"WHILE @i < 10 BEGIN {''.join(branches)} END INSERT u (p) SELECT p FROM #w"


def build_conditional_variables(count):
    declarations = (f"DECLARE @v{index} varchar(9) = 'a'\n" for index in range(count))
    branches = (f"IF @x = {index} SET @v{index} = 'b'\n" for index in range(count))
    return f"{''.join([*declarations, *branches])} INSERT u (p) SELECT a FROM t"


def measure_work(code):
    interpreter = SqlInterpreter(create_store())
    interpreter.run_script(code)
    assert interpreter.effects.writes
    return limits.MAX_WORK_UNITS - interpreter.budget.remaining_units


@pytest.mark.parametrize("build_code", [build_wide_merge, build_branches, build_conditional_variables])
def test_work_grows_linearly(build_code):
    assert measure_work(build_code(300)) < 13 * measure_work(build_code(30))


def test_exhausted_budget_keeps_earlier_statements(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORK_UNITS", 20_000)
    facts = run_case("".join(f"INSERT u{index} (p) SELECT a FROM t\n" for index in range(100)))
    assert {"t -> u0", "gap limit-reached"} <= facts
    assert "t -> u99" not in facts


def test_query_parses_up_to_the_depth_limit():
    depth = limits.MAX_CODE_DEPTH - 1
    facts = run_case(f"INSERT u (p) SELECT {'REPLACE(' * depth}a{', 1, 2)' * depth} FROM t")
    assert "t:a -> u:p" in facts
