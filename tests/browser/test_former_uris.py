import json

from playwright.sync_api import expect

from tests.browser.conftest import build_site
from tests.helpers.factories import (
    WAREHOUSE_URI,
    make_copy_activity,
    make_pipeline,
    make_table_reference,
    write_factory,
)


def test_former_uri_leads_to_its_successors(tmp_path, create_user):
    copy = make_copy_activity(
        "Copy", make_table_reference("s", "a"), make_table_reference("s", "b"), mapping={"x": "y"}
    )
    write_factory(tmp_path, {"pipeline/load": make_pipeline(copy)})
    (tmp_path / "docs").mkdir()
    config = tmp_path / "mkdocs.yml"
    config.write_text("site_name: S\nplugins:\n- adfdocs: {inputs: [shop], subscription: sub, history: history}\n")
    build_site(config, tmp_path / "site")
    history_path = tmp_path / "history/history.json"
    successors = {"mssql.one": [f"{WAREHOUSE_URI}.s.b"], "mssql.two": [f"{WAREHOUSE_URI}.s.{name}" for name in "ab"]}
    history_path.write_text(json.dumps(json.loads(history_path.read_text()) | {"successors": successors}))
    user = create_user(build_site(config, tmp_path / "site"))

    user.open_page("index.html?uri=mssql.one.column.y")
    user.page.wait_for_url("**/tables/b-*.html#column-y")
    user.open_page("index.html?uri=adf.shop.pipeline.load")
    user.page.wait_for_url("**/pipelines/load-*.html")
    user.open_page("index.html?uri=mssql.two")
    expect(user.results).to_have_count(2)
