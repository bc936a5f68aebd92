"""Names that look like markup, paths or formulas stay text wherever they are shown."""

import csv
import io
import json
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.browser.edge_case_factory import HOSTILE_NAMES, RTL_OVERRIDE
from tests.helpers.factories import WAREHOUSE_URI


@pytest.fixture(scope="module")
def hostile_resources(edge_case_site):
    """Return the pipeline, table, column and activity with each hostile name."""
    all_resources = json.loads((edge_case_site / "catalog.json").read_bytes())["resources"]
    matches = [item for item in all_resources if item["name"] in HOSTILE_NAMES]
    assert len(matches) == 4 * len(HOSTILE_NAMES)
    return matches


def assert_no_script_ran(page):
    assert page.evaluate("window.owned") is None
    assert page.locator("img[src=x], [onload], [onerror]").count() == 0


def test_pages_and_diagrams_escape_hostile_names(edge_case_user, hostile_resources):
    too_wide = []
    for resource in hostile_resources:
        if "#" not in resource["page"]:
            edge_case_user.open_page(resource["page"])
            expect(edge_case_user.page.get_by_role("heading", level=1)).to_contain_text(
                resource["name"].replace(RTL_OVERRIDE, "\ufffd")
            )
            assert edge_case_user.page.locator("figure svg a").count() > 0
            assert_no_script_ran(edge_case_user.page)
            if edge_case_user.page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                too_wide.append(resource["page"])
    assert too_wide == []


def test_search_escapes_hostile_names(edge_case_user, hostile_resources):
    edge_case_user.open_page()
    for resource in hostile_resources:
        assert edge_case_user.search_for(resource["uri"])[0] == resource["uri"]
        assert edge_case_user.results.first.locator("bdi").first.text_content() == resource["name"]
        assert edge_case_user.results.first.get_attribute("href") == edge_case_user.root + resource["page"]
    for name in HOSTILE_NAMES:
        assert f"adf.shop.pipeline.{name.lower()}" in edge_case_user.search_for(name)
        assert_no_script_ran(edge_case_user.page)


def test_stable_link_resolves_hostile_names(edge_case_user, hostile_resources):
    for resource in [item for item in hostile_resources if item["type"] == "column"]:
        edge_case_user.open_page(f"index.html?uri={quote(resource['uri'], safe='')}")
        edge_case_user.page.wait_for_url(edge_case_user.root + resource["page"])
        assert edge_case_user.page.locator(":target").count() == 1


def test_explorer_escapes_hostile_names(edge_case_user, hostile_resources):
    edge_case_user.open_explorer(f"{WAREHOUSE_URI}.src.plain")
    assert sorted(edge_case_user.get_boxes(".slim")) == sorted(HOSTILE_NAMES)
    for resource in [item for item in hostile_resources if item["type"] == "column"]:
        edge_case_user.open_page(f"explorer.html#uri={quote(resource['uri'], safe='')}")
        expect(edge_case_user.panel.get_by_role("heading", level=2)).to_have_text(resource["name"])
        assert_no_script_ran(edge_case_user.page)
    edge_case_user.open_explorer(HOSTILE_NAMES[0])
    expect(edge_case_user.page.get_by_role("alert")).to_contain_text(HOSTILE_NAMES[0])
    assert_no_script_ran(edge_case_user.page)


def test_text_does_not_overflow_its_box(edge_case_user):
    edge_case_user.open_explorer(f"{WAREHOUSE_URI}.src.plain.column.value")
    outside = """texts => texts.filter((text) => {
      const own = text.getBoundingClientRect();
      const frame = text.closest(".box").querySelector(".frame").getBoundingClientRect();
      return own.left < frame.left || own.right > frame.right;
    }).map((text) => text.textContent)"""
    assert edge_case_user.page.locator(":is(.head, .cell) > text").evaluate_all(outside) == []


def test_downloads_escape_hostile_names(edge_case_user):
    edge_case_user.open_explorer(f"{WAREHOUSE_URI}.src.plain")
    svg = ElementTree.fromstring(edge_case_user.download_file("Picture"))
    assert {title.text for title in svg.findall(".//{*}title")} >= set(HOSTILE_NAMES)
    assert {item.tag.partition("}")[2] for item in svg.iter()} == {"svg", "title", "g", "rect", "path", "text"}
    text = edge_case_user.download_file("Impact").decode("utf-8-sig")
    names = [(row["type"], row["name"].replace("'=", "=")) for row in csv.DictReader(io.StringIO(text))]
    assert set(names) == {(row_type, name) for row_type in ("Table", "Pipeline") for name in HOSTILE_NAMES}
    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
