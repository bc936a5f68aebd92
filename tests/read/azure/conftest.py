import pytest
from click.testing import CliRunner

from adfdocs.cli.app import app
from adfdocs.read.azure import client
from tests.helpers.azure import MockAzure
from tests.helpers.factories import write_factory


@pytest.fixture
def azure(monkeypatch):
    monkeypatch.setattr(client, "RETRY_DELAYS", (0.001,) * 3)
    with MockAzure(page_size=2) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def publish_factory(azure, tmp_path):
    """A function that writes a factory under git/ and serves it from the mock Azure."""

    def write_and_serve(resources=None, name="shop", **scope):
        write_factory(tmp_path / "git", resources or {}, name)
        return azure.add_git_directory(tmp_path / "git" / name, **scope)

    return write_and_serve


@pytest.fixture
def run_crawl():
    """A function that runs `adfdocs crawl`, asserts that it succeeds, and returns its output."""

    def invoke_crawl(output_directory, *arguments):
        result = CliRunner().invoke(app, ["crawl", "-o", str(output_directory), *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return invoke_crawl
