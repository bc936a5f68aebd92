import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from adfdocs.model.errors import AdfdocsError
from adfdocs.support import atomic_directory
from adfdocs.support.atomic_directory import replace_directory

KILL_SCRIPT = """
import os, sys
from pathlib import Path
from adfdocs.support import atomic_directory

original_rename = atomic_directory._rename_with_retry
remaining_renames = int(sys.argv[2])
def rename_or_exit(*paths):
    global remaining_renames
    remaining_renames -= 1
    if remaining_renames < 0:
        os._exit(9)
    original_rename(*paths)
atomic_directory._rename_with_retry = rename_or_exit
with atomic_directory.replace_directory(Path(sys.argv[1]), ".marker", "site") as staging_directory:
    for name in ("a", "b"):
        (staging_directory / name).write_text("new")
"""


def write_site(directory, text, names=("a", "b")):
    with replace_directory(directory, ".marker", "site") as staging_directory:
        for name in names:
            (staging_directory / name).write_text(text)


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.fixture(params=["sibling", "in_place"])
def site_directory(request, tmp_path, monkeypatch):
    site_directory = tmp_path / "site"
    site_directory.mkdir()
    (site_directory / ".gitignore").write_text("*")
    monkeypatch.chdir(site_directory if request.param == "in_place" else tmp_path)
    write_site(site_directory, "old")
    return site_directory


OLD_CONTENT = {".gitignore": "*", ".marker": "", "a": "old", "b": "old"}
NEW_CONTENT = OLD_CONTENT | {"a": "new", "b": "new"}


def test_replace_preserves_hidden_entries_and_removes_work_directory(site_directory):
    write_site(site_directory, "new", ("c", ".nojekyll"))
    assert read_directory(site_directory) == {".gitignore": "*", ".marker": "", "c": "new", ".nojekyll": "new"}
    assert list(site_directory.parent.iterdir()) == [site_directory]


def test_exception_in_block_leaves_directory_unchanged(site_directory):
    with pytest.raises(KeyboardInterrupt), replace_directory(site_directory, ".marker", "site") as staging_directory:
        (staging_directory / "a").write_text("new")
        raise KeyboardInterrupt
    assert read_directory(site_directory) == OLD_CONTENT
    assert list(site_directory.parent.iterdir()) == [site_directory]


def test_next_run_recovers_from_kill_at_any_rename(site_directory):
    for rename_count in itertools.count():
        status = subprocess.run([sys.executable, "-c", KILL_SCRIPT, site_directory, str(rename_count)]).returncode
        assert status in (0, 9)
        with pytest.raises(ZeroDivisionError), replace_directory(site_directory, ".marker", "site"):
            raise ZeroDivisionError
        assert read_directory(site_directory) == (NEW_CONTENT if rename_count else OLD_CONTENT)
        assert list(site_directory.parent.iterdir()) == [site_directory]
        if status == 0:
            break
        write_site(site_directory, "old")
    assert rename_count >= 3


@pytest.mark.parametrize("locked_content", ["old", "new"])
def test_locked_directory_is_left_unchanged(site_directory, monkeypatch, locked_content):
    original_rename = Path.rename

    def rename_or_fail(path, destination):
        is_old_content = "old" in (destination.name, destination.parent.name) and path.name in ("site", "b")
        is_new_content = path.name == "ready" and destination.name != "new"
        is_locked = is_old_content if locked_content == "old" else is_new_content
        if is_locked:
            raise PermissionError(13, "Access is denied")
        return original_rename(path, destination)

    monkeypatch.setattr(atomic_directory, "_RETRY_DELAYS_SECONDS", (0,))
    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(AdfdocsError, match="Close any program"):
        write_site(site_directory, "new")
    assert read_directory(site_directory) == OLD_CONTENT


def test_concurrent_writer_is_rejected(site_directory):
    with replace_directory(site_directory, ".marker", "site") as staging_directory:
        (staging_directory / "a").write_text("first")
        with pytest.raises(AdfdocsError, match="Another adfdocs"):
            write_site(site_directory, "second")
    assert read_directory(site_directory)["a"] == "first"


def test_unmarked_directory_or_file_is_rejected(site_directory):
    (site_directory / ".marker").unlink()
    with pytest.raises(AdfdocsError, match="not an adfdocs site"):
        write_site(site_directory, "new")
    with pytest.raises(AdfdocsError, match="is not a directory"):
        write_site(site_directory / "a", "new")
    assert read_directory(site_directory) == {".gitignore": "*", "a": "old", "b": "old"}


def test_files_added_after_killed_first_run_are_preserved(tmp_path):
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, ".", "1"], cwd=tmp_path)
    (tmp_path / "user_file").write_text("user_file")
    with pytest.raises(AdfdocsError, match="not an adfdocs site"):
        write_site(tmp_path, "new")
    assert (tmp_path / "user_file").read_text() == "user_file"


@pytest.mark.skipif(sys.platform == "win32", reason="symbolic links require a privilege on Windows")
def test_symlink_to_output_directory_is_preserved(site_directory, tmp_path):
    (tmp_path / "link").symlink_to(site_directory)
    write_site(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert read_directory(site_directory) == NEW_CONTENT
