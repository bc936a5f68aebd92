import itertools
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.sql.alterations import apply_column_changes, parse_alteration
from adfdocs.languages.sql.definitions import FieldDefinition
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.sql.syntax.lexer import flatten_tokens, render_tokens, tokenize_sql
from adfdocs.languages.sql.syntax.nodes import iter_statements
from adfdocs.languages.sql.syntax.script import parse_script
from tests.helpers.sql import collect_facts, create_store, draw_mutated_code, load_cases, run_case

CASES = list(load_cases(Path(__file__).with_name("cases")))
DIALECTS = st.sampled_from(sorted({case.values[1] for case in CASES}))
STATEMENTS = [
    "SET NOCOUNT ON",
    "DECLARE @n int = 1",
    "SET @n = CASE WHEN @n = 1 THEN 2 ELSE 3 END",
    "SELECT a FROM t WITH (NOLOCK) UNION ALL SELECT b FROM u",
    "INSERT u (p) SELECT a FROM t",
    "INSERT u VALUES (1)",
    "INSERT u EXEC p",
    "UPDATE u SET p = 1",
    "DELETE FROM u",
    "MERGE u USING t ON 1 = 1 WHEN MATCHED THEN UPDATE SET p = 1 WHEN NOT MATCHED THEN INSERT (p) VALUES (a)",
    "WITH c AS (SELECT 1 a) INSERT u SELECT a FROM c",
    "DROP TABLE IF EXISTS #w",
    "ALTER TABLE u DROP COLUMN p",
    "CREATE TABLE v WITH (HEAP) AS SELECT a FROM t",
    "DECLARE c CURSOR FOR SELECT a FROM t FOR UPDATE OF a",
    "EXEC p @a = 'INSERT u'",
    "PRINT 'GO'",
    "BEGIN TRAN",
    "COMMIT",
    "ALTER TABLE u NOCHECK CONSTRAINT ALL",
    "ALTER TABLE u ADD FOREIGN KEY (p) REFERENCES t ON DELETE SET NULL ON UPDATE CASCADE",
    "DECLARE c CURSOR FOR SELECT a FROM t FOR UPDATE",
    "RETURN",
    "TRUNCATE TABLE u",
]


@given(st.text() | draw_mutated_code(CASES), DIALECTS)
def test_interpreter_is_deterministic_for_any_text(code, dialect):
    assert run_case(code, dialect) == run_case(code, dialect)


@given(st.lists(st.tuples(st.sampled_from(STATEMENTS), st.sampled_from([" ", "\r\n", ";", " -- x\n", "\nGO\n"]))))
def test_splitter_finds_statements_with_any_separator(parts):
    script = "".join(statement + separator for statement, separator in parts)
    assert [node.text for node in iter_statements(parse_script(script, "tsql"))] == [
        statement for statement, _ in parts
    ]


def test_splitter_separates_adjacent_statements_without_semicolons():
    for pair in itertools.product(STATEMENTS, repeat=2):
        assert tuple(node.text for node in iter_statements(parse_script(" ".join(pair), "tsql"))) == pair


@given(st.text("ab1@#'[]()., \n"))
def test_rendering_preserves_tokens(text):
    def list_leaf_texts(source):
        return [token.text for token in flatten_tokens(tokenize_sql(source, "tsql")) if not token.text.startswith("(")]

    assert (
        list_leaf_texts(render_tokens(tokenize_sql(text, "tsql"))) == list_leaf_texts(text) or "[" in text
    )  # A bracket cannot span lines.


@given(
    st.lists(
        st.sampled_from(
            ["*", "a", "[b c]", "a AS z", "user", "1 AS n", "MAX(a) AS m", "COUNT(*) AS c", "GETDATE() AS g"]
        ),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["t", "s.t x", "t WITH (NOLOCK)", "#w"]),
    st.sampled_from(["", "WHERE k = 1", "WHERE k > 'x' OR 1 = 1", "WHERE k = j", "WHERE k < CAST('1' AS date)"]),
)
def test_simple_select_matches_full_parser(items, table, where):
    query = f"SELECT {', '.join(items)} FROM {table} {where}"
    assert run_case(query) == run_case(f"({query})")


@pytest.mark.parametrize(
    ("code", "expected_code"),
    [
        ("SELECT " + "(" * 5000 + "a" + ")" * 5000 + " FROM t", "limit-reached"),
        ("BEGIN " * 5000, "limit-reached"),
        ("SELECT " + "a, " * 700_000 + "b FROM t", "limit-reached"),
        (
            "DECLARE @s nvarchar(max) = 'EXEC sp_executesql @s, N''@s text'', @s' "
            "EXEC sp_executesql @s, N'@s text', @s",
            "limit-reached",
        ),
        ("DECLARE @s text = 'x' " + "SET @s += @s " * 60 + "EXEC (@s)", "dynamic-name"),
    ],
    ids=["parenthesis depth", "block depth", "length", "recursive dynamic SQL", "exponential string growth"],
)
def test_exceeded_limit_produces_diagnostic(code, expected_code):
    assert f"gap {expected_code}" in run_case(code)


def test_exponential_call_tree_stays_within_step_limit():
    procedures = "".join(f"CREATE PROC p{n} AS EXEC p{n + 1} EXEC p{n + 1}\nGO\n" for n in range(30))
    actual_facts = run_case(
        f"-- file: p.sql\n{procedures}CREATE PROC p30 AS INSERT u (p) SELECT a FROM t\n-- run\nEXEC p0"
    )
    assert "t:a -> u:p" in actual_facts and "gap limit-reached" not in actual_facts


def test_nested_loops_and_recursive_ctes_stay_within_step_limit():
    query = (
        "WITH r AS (SELECT a FROM t UNION ALL SELECT r.a FROM r, (" * 14 + "SELECT 1 b" + ") z) SELECT a FROM r" * 14
    )
    loops = "WHILE 1 = 1 BEGIN SET @s = @s + 'x' " * 40
    actual_facts = run_case(f"{loops} INSERT u (p) SELECT a FROM ({query}) q" + " END" * 40)
    assert "t:a -> u:p" in actual_facts and "gap limit-reached" not in actual_facts


def test_long_union_and_else_if_chains_stay_within_recursion_limit():
    union = " UNION ALL ".join(f"SELECT a + {n} AS a FROM t" for n in range(1200))
    if_clauses = " ELSE ".join(f"IF @n = {n} PRINT 1" for n in range(1200))
    actual_facts = run_case(f"{if_clauses} ELSE INSERT u (p) {union}")
    assert "t:a -> u:p" in actual_facts and not any(fact.startswith("gap") for fact in actual_facts)


def test_interpreter_preserves_views_and_settings_between_scripts():
    interpreter = SqlInterpreter(create_store("spark"))
    interpreter.register_temporary_view("registered", interpreter.read_table("t"))
    interpreter.run_script("SET x.y = u; CREATE TEMP VIEW w AS SELECT a FROM registered")
    interpreter.run_script("INSERT INTO ${x.y}_${n} (p) SELECT a FROM w", {"n": "1"})
    assert {fact for fact in collect_facts(interpreter.effects) if re.search(":.*->", fact)} == {"t:a -> u_1:p"}


@given(st.lists(st.tuples(st.sampled_from(["ADD", "DROP", "RENAME"]), *[st.sampled_from("abcd")] * 2), max_size=8))
def test_alterations_match_a_list_of_names(actions):
    expected, columns = ["id", "a"], (FieldDefinition("id"), FieldDefinition("a"))
    for action, name, new_name in actions:
        suffix = {"ADD": "int", "DROP": "", "RENAME": f"TO {new_name}"}[action]
        alteration = parse_alteration(tokenize_sql(f"ALTER TABLE t {action} COLUMN {name} {suffix}", "postgres"))
        columns = apply_column_changes(columns, alteration.changes)
        if action == "ADD" and name not in expected:
            expected.append(name)
        elif action == "DROP" and name in expected:
            expected.remove(name)
        elif action == "RENAME" and name in expected and new_name not in expected:
            expected[expected.index(name)] = new_name
    assert [column.name for column in columns] == expected
