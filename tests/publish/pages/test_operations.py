import html

from tests.analysis.test_rerun import GENERIC_RESOURCES, make_copy
from tests.helpers.factories import make_pipeline
from tests.helpers.sites import BuiltSite, write_project


def test_pages_show_load_times_rerun_plan_stale_tables_and_deletion_order(adfdocs, tmp_path):
    fan_out = make_pipeline(*(make_copy("hub", f"t{index}") for index in range(31)))
    config_file = write_project(tmp_path, GENERIC_RESOURCES | {"pipeline/fan": fan_out})
    assert adfdocs("build", "-f", config_file, "-o", tmp_path / "site").status == 0
    site = BuiltSite(tmp_path / "site")
    table_text = site.read_html("dw.dbo.b").text
    assert "When it is loaded Trigger When night" in table_text and "unrelated" not in table_text
    assert 'source = "b", target = "c" dbo.c None' in html.unescape(table_text)
    assert "More than 30 tables depend on it" in site.read_html("dw.dbo.hub").text
    assert "If it fails Not loaded dbo.c, dbo.s" in site.read_html("pipeline.manual").text
    cleanup_text = site.read_html("estate/cleanup.html").text
    assert "1 fan pipeline" in cleanup_text and "2 manual pipeline" in cleanup_text and " move " not in cleanup_text
