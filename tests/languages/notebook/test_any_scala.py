"""For any Scala text, the interpreter returns effects and diagnostics."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.languages.notebook.test_any_notebook import build_method_calls, fill_templates, get_diagnostic_codes

PRELUDE = """%scala
var df = spark.table("t"); val u = dbutils.widgets.get("u"); var l = Seq(1, "a"); val m = Map("a" -> "b")
def f(a: Int = 1) = a
"""
ATOMS = ["df", "u", "l", "m", "f", "_", "spark", "spark.read", "df.write", '$"c"', '"a"', 's"$u"', "1", "null", "Nil"]
SCALA_METHODS = ["map", "foreach", "foldLeft", "mkString", "getOrElse", "split", "to", "as", "agg", "put", "toMap"]
TEMPLATES = [
    *(f"({{}} {operator} {{}})" for operator in ("+", "++", "->", "::", ":+", "===", "&&", "/", *SCALA_METHODS)),
    *("{}({})", "f({}: _*, a = {})", "(if (u) {} else {})", "(for (x <- {}) yield {})", "(x => {}).apply({})"),
    *("({} match {{ case (a, 1) => {} }})", "{{ val (a, b) = {}; l = {} }}", "(try {} catch {{ case _ => {} }})"),
    *("{{ while ({}) l += {} }}", "{}._1.head.tail.size.toInt.isEmpty + -{}"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS), lambda items: build_method_calls(items) | fill_templates(TEMPLATES, items), max_leaves=6
)
KEYWORDS = "val var def class object case if else for yield match try new return import x".split()  # noqa: SIM905
FRAGMENTS = [*KEYWORDS, *ATOMS, *"(){}[].,;:=@\n\"'$", "()", "{}", "=>", "<-", '"""', "/*", 's"${']
EXPECTED_CODES = {"unparsed-code", "opaque-code", "limit-reached"}


@given(st.lists(EXPRESSIONS, min_size=1, max_size=4))
def test_interpreter_accepts_any_generated_program(statements):
    assert get_diagnostic_codes(PRELUDE + "\n".join(statements)) <= EXPECTED_CODES


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map(" ".join))
def test_interpreter_accepts_any_text(text):
    assert get_diagnostic_codes(PRELUDE + text) <= EXPECTED_CODES


@pytest.mark.parametrize("text", ["(" * 5000 + ")" * 5000, "1" + " + 1" * 5000], ids=["brackets", "operators"])
def test_deep_nesting_is_reported(text):
    assert get_diagnostic_codes(PRELUDE + text) == {"limit-reached"}
