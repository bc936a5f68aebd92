"""An operation that fails in the notebook's code has an unknown result; an error in the interpreter propagates."""

import ast

import pytest

from adfdocs.languages.notebook import builtins
from adfdocs.languages.notebook.cells import Notebook
from adfdocs.languages.notebook.context import NotebookContext
from adfdocs.languages.notebook.scopes import PythonScope
from adfdocs.languages.notebook.statements import StatementInterpreter
from adfdocs.model.placeholders import is_placeholder


def evaluate_source(source):
    context = NotebookContext(platform=None, notebook=Notebook("n", "n.py"), run_notebook=None, load_module=None)
    return StatementInterpreter(context, PythonScope()).evaluate_expression(ast.parse(source, mode="eval").body)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("'abcd'[1:-1]", "bc"),
        ("[1, 2, 3][::-2]", [3, 1]),
        ("range(1, 6, 2)", [1, 3, 5]),
        ("len(range(100))", 100),
        ("'a' in 'abc'", True),
        ("'a' not in {'a': 1}", False),
        ("'{1}.{0}.{name}'.format('a', 'b', name='c')", "b.a.c"),
        ("'a.b'.partition('.')", ["a", ".", "b"]),
    ],
)
def test_valid_operation_returns_python_result(source, expected):
    assert evaluate_source(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "None[1:]",
        "{'a': 1}[1:]",
        "'abc'['a':]",
        "'abc'[1.5:]",
        "'abc'[::0]",
        "'abc'[9]",
        "range()",
        "range('a')",
        "range(1, 2, 0)",
        "range(101)",
        "range(99999999999999999999999)",
        "1 in 2",
        "[] not in {}",
        "1 < 'a'",
        "1 / 0",
        "int('a')",
        "min()",
        "sorted(1)",
        "'a'.split(1)",
        "'{'.format(1)",
        pytest.param("'{" + "1" * 5000 + "}'.format(1)", id="field index over the digit limit"),
        "f'{\"a\":d}'",
        "json.loads('{')",
        "json.loads(1)",
        "os.path.basename(1)",
        "os.path.join()",
    ],
)
def test_invalid_operation_returns_placeholder(source):
    assert is_placeholder(evaluate_source(source))


@pytest.mark.parametrize("error_type", [TypeError, AttributeError, ValueError])
@pytest.mark.parametrize(
    ("function_name", "source"),
    [
        ("_expand_range", "range(3)"),
        ("_slice_sequence", "'abc'[1:]"),
        ("_is_member", "1 in [1]"),
        ("enforce_size_limit", "int('1')"),
        ("format_value", "'{}'.format(1)"),
    ],
)
def test_internal_error_propagates(monkeypatch, function_name, source, error_type):
    def raise_error(*arguments):
        raise error_type("injected failure")

    monkeypatch.setattr(builtins, function_name, raise_error)
    with pytest.raises(error_type, match="injected failure"):
        evaluate_source(source)
