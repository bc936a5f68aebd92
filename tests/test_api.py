import re
import subprocess
import sys

import pytest

import adfdocs
from tests.helpers.factories import REPOSITORY_ROOT

MANUAL_PAGE = (REPOSITORY_ROOT / "docs" / "api.md").read_text()
HOST_STATE_SCRIPT = """
import csv, gc, logging, os, sqlite3, sys, warnings

def get_host_state():
    logger = logging.getLogger("sqlglot")
    heap_limit = sqlite3.connect(":memory:").execute("PRAGMA hard_heap_limit").fetchone()
    return (
        csv.field_size_limit(), gc.get_threshold(), gc.isenabled(), sys.getrecursionlimit(), heap_limit, os.getcwd(),
        logger.level, list(logger.filters), list(logging.root.handlers), dict(os.environ), list(warnings.filters),
    )

state_before = get_host_state()
import adfdocs
adfdocs.load_catalog(adfdocs.load_settings("examples/mkdocs.yml"))
assert "sqlglot" in sys.modules
assert get_host_state() == state_before
"""


def run_script(script):
    process = subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_manual_example_prints_documented_output():
    script, expected_output = re.findall(r"```(?:python|text)\n(.*?)```", MANUAL_PAGE, re.DOTALL)
    assert run_script(script) == expected_output


def test_manual_documents_exactly_the_exported_names():
    assert sorted(re.findall(r"^\| `(\w+)", MANUAL_PAGE, re.MULTILINE)) == sorted(adfdocs.__all__)
    assert all(callable(getattr(adfdocs, name)) for name in adfdocs.__all__)


def test_load_catalog_leaves_process_settings_unchanged():
    run_script(HOST_STATE_SCRIPT)


def test_invalid_query_raises_adfdocs_error():
    with pytest.raises(adfdocs.AdfdocsError, match="column"):
        adfdocs.run_query(adfdocs.Graph(adfdocs.Catalog({}, [], [])), "type = ")
