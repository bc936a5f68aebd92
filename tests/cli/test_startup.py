import subprocess
import sys


def test_help_imports_no_heavy_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "adfdocs", "--help"], capture_output=True, text=True
    )
    imported_packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()}
    assert "build" in process.stdout and "adfdocs" in imported_packages
    assert not imported_packages & {"azure", "sqlglot", "mkdocs", "jinja2"}
