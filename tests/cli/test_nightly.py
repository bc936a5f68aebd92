import json
import os
import subprocess
import sys
from datetime import UTC, datetime

from tests.helpers.azure import SUBSCRIPTION, MockAzure, create_error_response
from tests.helpers.changes import PEOPLE_PIPELINES, create_land_pipeline
from tests.helpers.factories import make_standard_resources


def test_history_is_unchanged_by_failed_crawl_between_two_changes(tmp_path):
    options = {"inputs": [f"azure://{SUBSCRIPTION}"], "history": "history"}
    (tmp_path / "mkdocs.yml").write_text(json.dumps({"site_name": "Nights", "plugins": [{"adfdocs": options}]}))

    def run_nightly_build(day, resources, is_forbidden=False):
        with MockAzure() as azure:
            factory = azure.add_factory("shop")
            for key, properties in (make_standard_resources() | resources).items():
                factory.add_resource(*key.split("/"), properties)
            if is_forbidden:
                azure.inject_failure("/datasets", create_error_response(403))
            timestamp = str(int(datetime(2026, 3, day, 3, tzinfo=UTC).timestamp()))
            environment = {**os.environ, **azure.environment, "SOURCE_DATE_EPOCH": timestamp}
            return subprocess.run([sys.executable, "-m", "adfdocs", "build"], cwd=tmp_path, env=environment).returncode

    def read_changes_page():
        return next(tmp_path.glob("site/**/changes.md")).read_text()

    with_phone = PEOPLE_PIPELINES | {
        "pipeline/land": create_land_pipeline({"id": "id", "email": "email", "phone": "phone"})
    }
    without_email = PEOPLE_PIPELINES | {"pipeline/land": create_land_pipeline({"id": "id", "phone": "phone"})}
    assert run_nightly_build(1, PEOPLE_PIPELINES) == 0
    assert "The history starts with this build" in read_changes_page()
    assert run_nightly_build(2, with_phone) == 0
    previous_state = read_changes_page(), (tmp_path / "history/history.json").read_bytes()
    assert run_nightly_build(3, without_email, is_forbidden=True) == 2
    assert (read_changes_page(), (tmp_path / "history/history.json").read_bytes()) == previous_state
    assert run_nightly_build(4, without_email) == 0

    _, latest, earlier = read_changes_page().split("\n## ")
    assert latest.startswith("2026-03-04 03:00 UTC\n\n**1 breaking change.** Compared with the build of 2026-03-02")
    assert "stg.people.email" in latest
    assert "phone" not in latest
    assert earlier.startswith("2026-03-02 03:00 UTC\n\n**No breaking changes.** Compared with the build of 2026-03-01")
    assert "stg.people.phone" in earlier
    assert "Removed" not in earlier
