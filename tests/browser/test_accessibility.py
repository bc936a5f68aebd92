import re
from importlib.resources import files

import pytest

AXE = (files("axe_playwright_python") / "axe.min.js").read_text("utf-8")
SERIOUS_VIOLATIONS_SCRIPT = """async () => (await axe.run({ preload: false, resultTypes: ["violations"] })).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 160)} ${nodes[0].failureSummary}`)"""
FACT = "mssql.larkspur-sql.database.windows.net.warehouse.dw.fact_sales"

pytestmark = pytest.mark.parametrize("theme", ["light", "dark"])


def find_violations(user):
    if not user.page.evaluate("'axe' in window"):
        user.page.evaluate(AXE)
    return user.page.evaluate(SERIOUS_VIOLATIONS_SCRIPT)


def list_sample_pages(site):
    """Return every page at the root of `site`, and the largest page of each directory."""
    page_groups = [list(directory.glob("*.html")) for directory in site.iterdir() if directory.is_dir()]
    largest = [max(pages, key=lambda page: page.stat().st_size) for pages in page_groups if pages]
    pages = [page for page in (*site.glob("*.html"), *largest) if page.name != "404.html"]
    return sorted(page.relative_to(site).as_posix() for page in pages)


def test_every_page_type_has_no_serious_violation(create_user, example_site, theme):
    user, violations_by_page = create_user(example_site, color_scheme=theme), {}
    for path in list_sample_pages(example_site):
        user.open_page(path)
        violations_by_page[path] = find_violations(user)
    assert {"index.html", "explorer.html"} < set(violations_by_page)
    assert {path: violations for path, violations in violations_by_page.items() if violations} == {}


def test_search_dialog_has_no_serious_violation(create_user, example_site, theme):
    user = create_user(example_site, color_scheme=theme)
    user.open_page()
    for text in ("", "order"):
        user.search_for(text)
        assert find_violations(user) == []


@pytest.mark.parametrize("width", [1440, 375])
def test_explorer_has_no_serious_violation(create_user, example_site, theme, width):
    user = create_user(example_site, color_scheme=theme, viewport={"width": width, "height": 800})
    user.open_explorer(FACT, columns=FACT)
    user.page.get_by_text("Filter", exact=True).click()
    user.page.get_by_role("checkbox", name="stated").wait_for()
    assert find_violations(user) == []
    user.click_button(re.compile("^net_amount"), "#ad-panel")
    assert find_violations(user) == []
