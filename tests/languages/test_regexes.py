"""Regular expressions from the inputs are refused if they could backtrack without bound."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.regexes import compile_safe_regex
from adfdocs.model.errors import EvaluationError


@pytest.mark.parametrize(
    "pattern",
    [
        "(a+)+$",
        "(a|aa)*b",
        "a*" * 9 + "b",
        "a?" * 40 + "a" * 40,
        "(?i:A*A*A*A*A*A*A*)b",
        "(){999999999}",
        "(?=(a*)*b)",
        "(",
    ],
)
def test_slow_or_invalid_pattern_is_refused(pattern):
    with pytest.raises(EvaluationError):
        compile_safe_regex(pattern, "a" * 60)


@pytest.mark.parametrize("pattern", [r"url=https://(.+?);", r"\d+\.\d+\.\d+", r".*/(v[^/]+).*", r"(?:csv|json|xml)$"])
def test_ordinary_pattern_is_compiled(pattern):
    subject = "url=https://lake.dfs.core.windows.net/landing/v1.2.3;format=json"
    assert compile_safe_regex(pattern, subject).search(subject)[0] == re.search(pattern, subject)[0]


@given(st.lists(st.sampled_from([*"ab.*+?()|^$", "[ab]", "{2,}", "(?:", "(?!", "(?>", r"\1", "(?(1)"]), max_size=12))
def test_any_pattern_is_compiled_or_refused(fragments):
    pattern = "".join(fragments)
    try:
        assert compile_safe_regex(pattern, "aab" * 10).pattern == pattern
    except EvaluationError as error:
        assert repr(pattern) in str(error)
