from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.effects import Effects
from adfdocs.languages.queries import cosmos, fetchxml, kql, soql
from tests.helpers.sql import (
    assert_facts_match,
    collect_facts,
    create_store,
    draw_mutated_code,
    insert_placeholders,
    load_cases,
)

LANGUAGES = {"soql": soql, "fetchxml": fetchxml, "kql": kql, "cosmos": cosmos}
CASES = list(load_cases(Path(__file__).with_name("cases")))


def trace_facts(code, dialect):
    effects, database = Effects(), create_store(dialect)
    rows = LANGUAGES[dialect].trace_query(
        insert_placeholders(code), database, database.resolve_table(["dataset_table"]), effects
    )
    return collect_facts(effects, rows)


@pytest.mark.parametrize(("code", "dialect", "expected"), CASES)
def test_query_has_expected_lineage(code, dialect, expected):
    assert_facts_match(trace_facts(code, dialect), expected)


@given(st.text() | draw_mutated_code(CASES), st.sampled_from(list(LANGUAGES)))
def test_arbitrary_text_is_traced_deterministically(code, dialect):
    assert trace_facts(code, dialect) == trace_facts(code, dialect)
