import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser import edge_case_factory
from tests.browser.chromium import MISSING_BROWSER_MESSAGE, find_browser, launch_browser, serve_site
from tests.browser.site_user import SiteUser
from tests.helpers.factories import EXAMPLES_DIRECTORY

expect.set_options(timeout=15_000)


def build_site(config, site):
    command = [sys.executable, "-m", "adfdocs", "build", "-f", config, "-o", site]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert process.returncode == 0, process.stderr
    return site


@pytest.fixture(scope="session")
def example_site(tmp_path_factory):
    return build_site(EXAMPLES_DIRECTORY / "mkdocs.yml", tmp_path_factory.mktemp("example") / "site")


@pytest.fixture(scope="session")
def edge_case_site(tmp_path_factory):
    root = tmp_path_factory.mktemp("odd")
    return build_site(edge_case_factory.write_project(root), root / "site")


@pytest.fixture(scope="module")
def browser():
    if not find_browser():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING_BROWSER_MESSAGE)
    with launch_browser() as instance:
        yield instance


@pytest.fixture
def create_user(browser):
    """Yield a factory of site users. The test fails on any console error or request outside the site."""
    users = []
    with ExitStack() as stack:

        def open_site(site, scheme="file", **options):
            root = stack.enter_context(serve_site(site)) if scheme == "http" else f"{site.as_uri()}/"
            context = stack.enter_context(
                browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
            )
            users.append(SiteUser(context.new_page(), root))
            return users[-1]

        yield open_site
    assert [error for item in users for error in item.errors] == []


@pytest.fixture(params=["http", "file"])
def example_by_scheme(request, create_user, example_site):
    return create_user(example_site, request.param)


@pytest.fixture
def edge_case_user(create_user, edge_case_site):
    return create_user(edge_case_site)
