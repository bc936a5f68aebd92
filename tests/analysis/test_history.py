import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from adfdocs.analysis import history as history_module
from adfdocs.analysis.history import parse_history, prepare_history
from adfdocs.loading.saved_catalog import load_saved_catalog
from adfdocs.model.errors import AdfdocsError
from adfdocs.model.graph import Graph
from adfdocs.model.serialization import serialize_catalog
from adfdocs.publish.pages.history import render_history_page
from tests.helpers.changes import PEOPLE_PIPELINES, create_land_pipeline
from tests.helpers.factories import build_test_catalog

FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")


@pytest.fixture
def catalog_versions(tmp_path):
    mappings = {"id": "id", "email": "email"}, {"id": "id"}, {"id": "id", "name": "name"}
    return [
        build_test_catalog(tmp_path / str(index), PEOPLE_PIPELINES | {"pipeline/land": create_land_pipeline(mapping)})
        for index, mapping in enumerate(mappings)
    ]


@pytest.fixture
def history_directory(tmp_path, catalog_versions):
    prepare_history(tmp_path / "history", catalog_versions[0]).commit_history()
    return tmp_path / "history"


def read_stored_files(history_directory):
    return {path.name: path.read_bytes() for path in history_directory.iterdir() if not path.name.startswith(".")}


def read_entries(history_directory):
    return parse_history((history_directory / "history.json").read_bytes(), history_directory).entries


def test_prepare_history_stores_nothing(tmp_path, history_directory, catalog_versions):
    before = read_stored_files(history_directory)
    assert len(prepare_history(history_directory, catalog_versions[1]).history.entries) == 1
    prepare_history(tmp_path / "other", catalog_versions[1])
    assert read_stored_files(history_directory) == before
    assert not (tmp_path / "other").exists()


def test_unchanged_build_adds_no_entry_and_keeps_one_catalog(history_directory, catalog_versions):
    (history_directory / "README.md").write_text("A user's file")
    for catalog in (catalog_versions[0], catalog_versions[1], catalog_versions[1]):
        prepare_history(history_directory, catalog).commit_history()
    assert len(read_entries(history_directory)) == 1
    assert sorted(name[:7] for name in read_stored_files(history_directory)) == ["README.", "catalog", "history"]


@pytest.mark.parametrize("failing_write_number", [1, 2])
def test_commit_on_full_disk_preserves_history(history_directory, catalog_versions, monkeypatch, failing_write_number):
    synced_descriptors = []

    def inject_fsync_failure(descriptor):
        synced_descriptors.append(descriptor)
        if len(synced_descriptors) == failing_write_number:
            raise OSError(errno.ENOSPC, "No space left on device")

    before = read_stored_files(history_directory)
    monkeypatch.setattr(os, "fsync", inject_fsync_failure)
    with pytest.raises(OSError, match="No space"):
        prepare_history(history_directory, catalog_versions[1]).commit_history()
    assert before.items() <= read_stored_files(history_directory).items()
    prepare_history(history_directory, catalog_versions[1]).commit_history()
    assert [len(entry.report.breakages) for entry in read_entries(history_directory)] == [1]


EXIT_AT_STEP_SCRIPT = """
import os, sys
from pathlib import Path
from adfdocs.analysis.history import prepare_history
from adfdocs.loading.saved_catalog import load_saved_catalog

pending = prepare_history(Path(sys.argv[1]), load_saved_catalog(Path(sys.argv[2])))
steps = iter(range(int(sys.argv[3])))
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and next(steps, None) is None and os._exit(9))
pending.commit_history()
"""


@pytest.mark.parametrize("step", [0, 2, 4])
def test_interrupted_commit_neither_loses_nor_duplicates_entries(tmp_path, history_directory, catalog_versions, step):
    (tmp_path / "new.json").write_bytes(b"".join(serialize_catalog(catalog_versions[1])))
    assert (
        subprocess.run(
            [sys.executable, "-c", EXIT_AT_STEP_SCRIPT, history_directory, tmp_path / "new.json", str(step)]
        ).returncode
        == 9
    )
    prepare_history(history_directory, catalog_versions[1]).commit_history()
    assert [len(entry.report.breakages) for entry in read_entries(history_directory)] == [1]
    assert len(read_stored_files(history_directory)) == 2


def test_concurrent_builds_are_recorded_in_commit_order(history_directory, catalog_versions):
    first, second = (
        prepare_history(history_directory, catalog_versions[1]),
        prepare_history(history_directory, catalog_versions[2]),
    )
    first.commit_history()
    second.commit_history()
    assert [len(entry.report.breakages) for entry in read_entries(history_directory)] == [0, 1]


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("history.json", b'{"version": 1, "sta', "start the history again"),
        ("history.json", b'{"version": 2}', "newer adfdocs"),
        ("catalog-*", b"\x1f\x8b", "start the history again"),
    ],
)
def test_unreadable_history_raises_instead_of_being_replaced(
    history_directory, catalog_versions, pattern, content, message
):
    next(history_directory.glob(pattern)).write_bytes(content)
    with pytest.raises(AdfdocsError, match=message):
        prepare_history(history_directory, catalog_versions[1])


def test_truncated_entry_retains_breaking_changes(history_directory, catalog_versions, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_ITEMS_PER_BUILD", 1)
    history = prepare_history(history_directory, catalog_versions[1]).history
    assert [change.breaking for change in history.entries[0].report.changes] == [True]
    assert "omits 2 more changes" in render_history_page(history, Graph(catalog_versions[1]))


def test_format_1_catalog_round_trips():
    path = FORMAT_1_DIRECTORY / "catalog.json"
    reserialized, original = (
        json.loads(b"".join(serialize_catalog(load_saved_catalog(path)))),
        json.loads(path.read_bytes()),
    )
    assert reserialized | {"version": 1} == original


def test_format_1_history_round_trips_and_accepts_new_entries(tmp_path):
    history_directory = shutil.copytree(FORMAT_1_DIRECTORY / "history", tmp_path / "history")
    original, catalog = (
        json.loads((history_directory / "history.json").read_bytes()),
        load_saved_catalog(FORMAT_1_DIRECTORY / "catalog.json"),
    )
    pending = prepare_history(history_directory, catalog)
    assert msgspec.json.decode(msgspec.json.encode(pending.history.entries)) == original["entries"]
    assert "is no longer written" in render_history_page(pending.history, Graph(catalog))
    catalog.relationships = []
    assert len(prepare_history(history_directory, catalog).history.entries) == len(original["entries"]) + 1
