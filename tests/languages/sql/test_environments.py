"""Environments that share entries behave as separate dicts do."""

from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.environments import update_environment
from adfdocs.languages.sql.state import deduplicate_environments
from tests.helpers.sql import run_case

UPDATES = st.builds(
    lambda start, count, value: {f"@v{index}": value for index in range(start, start + count)},
    st.integers(0, 30),
    st.integers(0, 30),
    st.sampled_from(["a", "b", None]),
)


@given(st.lists(st.tuples(st.integers(0, 9), UPDATES, st.booleans()), max_size=10))
def test_shared_environments_equal_separate_dicts(branches):
    environments, expected = [{}], [{}]
    for index, values, is_merged_alone in branches:
        index %= len(expected)
        branch = [update_environment(environments[index], values)]
        environments += deduplicate_environments(branch) if is_merged_alone else branch
        environments = deduplicate_environments(environments)
        if expected[index] | values not in expected:
            expected.append(expected[index] | values)
        assert [dict(environment) for environment in environments] == expected
        assert environments == expected
        assert list(map(len, environments)) == list(map(len, expected))


def test_branch_keeps_source_and_target_paired_among_many_variables():
    declarations = "".join(f"DECLARE @v{index} varchar(9) = 't{index}'\n" for index in range(40))
    facts = run_case(
        f"{declarations} IF @x = 1 BEGIN SET @v0 = 'a' SET @v1 = 'b' END\n"
        "EXEC('INSERT ' + @v1 + ' (p) SELECT c FROM ' + @v0)"
    )
    assert {fact for fact in facts if " -> " in fact and ":" not in fact} == {"t0 -> t1", "a -> b"}
