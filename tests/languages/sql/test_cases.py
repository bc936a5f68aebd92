from pathlib import Path

import pytest

from tests.helpers.sql import assert_facts_match, load_cases, run_case


@pytest.mark.parametrize(("code", "dialect", "expected"), list(load_cases(Path(__file__).with_name("cases"))))
def test_sql_case_produces_expected_facts(code, dialect, expected):
    assert_facts_match(run_case(code, dialect), expected)
