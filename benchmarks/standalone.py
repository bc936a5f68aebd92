"""The measurements that are independent of the workload size."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.process import ADFDOCS_COMMAND, Sample, measure_command
from benchmarks.synthetic import generate_project
lazy from tests.helpers.azure import MockAzure

CRAWL_FACTORY_COUNT = 20
_RESPONSE_DELAY_SECONDS = 0.1
_PAGES_PER_FACTORY = 250
_SLOW_LIBRARIES = frozenset(("azure", "sqlglot", "mkdocs"))


class CrawlResult(NamedTuple):
    concurrent: Sample  # With the default number of workers.
    serial: Sample  # With one worker.
    request_count: int


def measure_crawl(directory: Path, seed: int) -> CrawlResult:
    """Time `adfdocs crawl` against a loopback mock of Azure that serves factories generated in `directory`."""
    generate_project(directory, CRAWL_FACTORY_COUNT * _PAGES_PER_FACTORY, seed, factory_count=CRAWL_FACTORY_COUNT)
    base_environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("AZURE_") and "PROXY" not in name.upper()
    }
    with MockAzure(delay=_RESPONSE_DELAY_SECONDS) as azure:
        for root in sorted((directory / "factories").iterdir()):
            azure.add_git_directory(root)
        samples = []
        for options in ([], [], ["--workers", "1"]):  # The first run only compiles the bytecode of the Azure SDK.
            shutil.rmtree(directory / "snapshot", ignore_errors=True)
            azure.requests.clear()
            command = [*ADFDOCS_COMMAND, "crawl", "azure://", "-o", directory / "snapshot", *options]
            samples.append(measure_command(command, directory, base_environment | azure.environment))
        _, concurrent, serial = samples
        return CrawlResult(concurrent, serial, len(azure.requests))


def find_slow_imports() -> list[str]:
    """Return the `_SLOW_LIBRARIES` that `adfdocs --help` imports."""
    command = [sys.executable, "-X", "importtime", "-m", "adfdocs", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported_packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    return sorted(imported_packages & _SLOW_LIBRARIES)
