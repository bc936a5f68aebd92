"""Loads, runs and checks the SQL test cases in `.txt` files.

A case is `== title [dialect]`, code, `-->`, and the expected facts, one per line. `-- file: path` starts a file of
definitions, and `-- run` starts the code to execute. `{name}` is a placeholder.

    a, b -> t      table lineage           a:x, b:y -> t:z    a column's origins (`?` is the first result set)
    a:* -> t       unlisted columns        a:k ~ t:z          an influence
    t:z = text     an expression           reads a, clears a, calls p, gap code (a diagnostic)

Table lineage, origins, unlisted columns and diagnostics must match exactly. Any other expected fact must be among the
actual facts, or must be absent if it has the prefix `no`.
"""

import re
from pathlib import Path

import pytest
from hypothesis import strategies as st

from adfdocs.languages.effects import Write
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.sql.library import SqlLibrary
from adfdocs.lineage.stores.store import Store
from adfdocs.model.definitions import CodeFile
from adfdocs.model.placeholders import create_unknown, render_placeholders

TECHNOLOGIES_BY_DIALECT = frozendict(
    {"tsql": "mssql", "kql": "kusto", "soql": "salesforce", "fetchxml": "dataverse", "": "odbc"}
)


def create_store(dialect="tsql") -> Store:
    return Store.from_address(TECHNOLOGIES_BY_DIALECT.get(dialect, dialect), "h", "db")


def insert_placeholders(text):
    """Return `text` with a placeholder for each `{name}`, except Hive's `${name}`."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda match: create_unknown(match[1]), text)


def create_library(texts_by_path):
    return SqlLibrary(CodeFile("sql", Path(path).stem, path, text) for path, text in texts_by_path.items())


def format_location(location):
    """Return the key of `location` without the default technology, host, database and schema."""
    name = re.sub(r"^\w+\.h[./](db\.)?((dbo|public|default)\.)?", "", location.key)
    return name.removeprefix("azure_storage.").replace("procedure.", "")


def collect_facts(effects, result=None):
    """Return `effects` and the result set `result` as a set of facts in the notation of the case files."""
    lines = {f"gap {diagnostic.code}" for diagnostic in effects.diagnostics}
    lines |= {f"calls {format_location(call.procedure)}" for call in effects.calls}
    lines |= {f"reads {format_location(table)}" for table in effects.reads}
    lines |= {f"clears {format_location(table)}" for table in effects.clears}
    writes = [*effects.writes, Write(None, result)] if result else effects.writes
    for target, relation, *_ in writes:
        target_name = format_location(target) if target else "?"
        unlisted_tables = {*unlisted.tables for unlisted in relation.unlisted_columns}
        lines.add(f"writes {target_name}")
        lines |= {f"{format_location(table)} -> {target_name}" for table in relation.tables if table != target}
        lines |= {f"{format_location(table)}:* -> {target_name}" for table in unlisted_tables}
        for column in relation.columns:
            column_name = f"{target_name}:{column.name}".lower()
            lines |= {f"{format_origin(origin)} -> {column_name}" for origin in column.origins}
            lines |= {f"{format_origin(key)} ~ {column_name}" for key in relation.influences | column.influences}
            if column.expression:
                lines.add(f"{column_name} = {render_placeholders(column.expression)}")
    return lines


def format_origin(origin):
    return f"{format_location(origin.table)}:{origin.column.lower()}"


def run_case(code, dialect="tsql"):
    """Interpret `code`, which may have `-- file:` and `-- run` sections, and return its facts."""
    preamble, *parts = re.split(r"^-- (?:file: (\S+)|run)\n", insert_placeholders(code), flags=re.M)
    texts_by_path = dict(zip(parts[::2], parts[1::2], strict=True))
    script = texts_by_path.pop(None, preamble)
    interpreter = SqlInterpreter(create_store(dialect), create_library(texts_by_path))
    return collect_facts(interpreter.effects, interpreter.run_script(script))


def load_cases(directory):
    """Yield the pytest parameters `(code, dialect, expected)` for each case in `directory`."""
    for path in sorted(Path(directory).glob("*.txt")):
        for case in re.split(r"^== ", path.read_text(), flags=re.M)[1:]:
            match = re.fullmatch(r"([^\n]*?)(?: \[(\w*)\])?\n(.*)-->\n(.*)", case, re.S)
            title, dialect, code, expected = match.groups()
            yield pytest.param(code, "tsql" if dialect is None else dialect, expected, id=f"{path.stem}: {title}")


def assert_facts_match(actual_facts, expected_text):
    """Assert that `actual_facts` satisfy `expected_text`, the part of a case after `-->`."""
    expected_facts = set()
    for line in filter(None, expected_text.splitlines()):
        if is_lineage_fact(line):
            sources, _, target = line.partition(" -> ")
            expected_facts |= {f"{source} -> {target}" for source in sources.split(", ")}
        else:
            expected_facts.add(line)
    forbidden_facts = {fact.removeprefix("no ") for fact in expected_facts if fact.startswith("no ")}
    exact_facts = {fact for fact in actual_facts if is_lineage_fact(fact) or fact.startswith("gap ")}
    missing = sorted(fact for fact in expected_facts - actual_facts if not fact.startswith("no "))
    unexpected = sorted((exact_facts - expected_facts) | (actual_facts & forbidden_facts))
    assert not missing and not unexpected, f"missing {missing}, unexpected {unexpected}"


def is_lineage_fact(fact):
    return " -> " in fact and " = " not in fact


@st.composite
def draw_mutated_code(draw, examples):
    """Draw the code of one of `examples`, with a few token ranges deleted or replaced by tokens of any example."""
    token_lists = [re.findall(r"\s*(?:\{\w+\}|[\w@#]+|\S)", example.values[0]) for example in examples]
    tokens = list(draw(st.sampled_from(token_lists)))
    for _ in range(draw(st.integers(1, 4))):
        start, source_tokens = draw(st.integers(0, len(tokens))), draw(st.sampled_from(token_lists))
        source_start = draw(st.integers(0, len(source_tokens)))
        replacement = source_tokens[source_start : source_start + draw(st.integers(0, 3))]
        tokens[start : start + draw(st.integers(0, 4))] = replacement
    end = draw(st.sampled_from([None, None, draw(st.integers(0, len(tokens)))]))
    return "".join(tokens[:end])
