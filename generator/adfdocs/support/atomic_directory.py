"""Atomic replacement of an output directory: build in a sibling directory, then swap.

If the build fails or the process is killed, the output directory is unchanged. The swap is two renames, and the next
run completes an interrupted one. A directory that cannot be renamed (a mount point, the current directory, or one with
a read-only parent) is built in a subdirectory of itself and swapped entry by entry.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from adfdocs.model.errors import AdfdocsError

_WORK_DIRECTORY_NAME = ".adfdocs-work"
# On Windows, virus scanners and indexers briefly lock new files.
_RETRY_DELAYS_SECONDS = (0.05, 0.2, 0.5, 1, 2)


@contextmanager
def replace_directory(output_directory: Path, marker_name: str, description: str) -> Iterator[Path]:
    """Yield an empty staging directory that replaces `output_directory` if the block raises no exception.

    `marker_name` is the file that identifies a directory written by adfdocs; it is created if the block did not write
    it. `description` names the content in error messages, such as "site". Hidden entries (dotfiles) are preserved
    unless the block wrote an entry of the same name.
    """
    target = output_directory.resolve()
    if target.exists() and not target.is_dir():
        raise AdfdocsError(f"Cannot write the {description}: the output path {output_directory} is not a directory.")
    target.parent.mkdir(parents=True, exist_ok=True)
    if _needs_in_place_swap(target):
        work_directory = target / _WORK_DIRECTORY_NAME
    else:
        work_directory = target.with_name(f".{target.name}{_WORK_DIRECTORY_NAME}")
    with _acquire_lock(work_directory.with_name(f"{work_directory.name}.lock"), output_directory):
        # The marker is in `old` if the previous run was killed just after moving it there.
        if not (target / _WORK_DIRECTORY_NAME / "old" / marker_name).exists():
            _check_replaceable(target, marker_name, output_directory, description)
        _finish_swap(work_directory, target)
        _check_replaceable(target, marker_name, output_directory, description)
        staging_directory = work_directory / "new"
        try:
            staging_directory.mkdir(parents=True)
            yield staging_directory
            (staging_directory / marker_name).touch()
            _check_replaceable(target, marker_name, output_directory, description)
            _rename_with_retry(staging_directory, work_directory / "ready")
        except BaseException:
            shutil.rmtree(work_directory, ignore_errors=True)
            raise
        try:
            _finish_swap(work_directory, target)
        except OSError as error:
            _undo_swap(work_directory, target)
            raise AdfdocsError(
                f"Cannot replace the output directory {output_directory}: {error.strerror}. "
                "Close any program that has it open, and try again."
            ) from error


def _needs_in_place_swap(target: Path) -> bool:
    """Return whether `target` cannot be renamed, or contains an interrupted in-place swap."""
    return target.exists() and (
        (target / _WORK_DIRECTORY_NAME).exists()
        or os.path.ismount(target)
        or Path.cwd().resolve().is_relative_to(target)
        or not os.access(target.parent, os.W_OK)
    )


@contextmanager
def _acquire_lock(lock_file: Path, output_directory: Path) -> Iterator[None]:
    try:
        lock = FileLock(lock_file, blocking=False).acquire()
    except Timeout as error:
        raise AdfdocsError(
            f"Another adfdocs process is writing to {output_directory}. "
            "Wait for it to finish, or specify a different output directory."
        ) from error
    with lock:
        try:
            yield
        finally:
            # Unlink before releasing: filelock ignores a lock on an unlinked file. On Windows it deletes the file.
            with suppress(OSError):
                lock_file.unlink()


def _check_replaceable(target: Path, marker_name: str, output_directory: Path, description: str) -> None:
    """Raise `AdfdocsError` if `target` has visible entries but no file called `marker_name`."""
    if target.exists() and not (target / marker_name).is_file() and not all(map(_is_hidden, target.iterdir())):
        raise AdfdocsError(
            f"The output directory {output_directory} is not empty and is not an adfdocs {description}, "
            "so it was not modified. Specify a new or empty directory."
        )


def _is_hidden(entry: Path) -> bool:
    return entry.name.startswith(".")


def _finish_swap(work_directory: Path, target: Path) -> None:
    """Complete the swap into `target` from any intermediate state, then delete `work_directory`."""
    ready, placing, old = work_directory / "ready", work_directory / "placing", work_directory / "old"
    if work_directory.parent == target:
        if ready.exists():
            old.mkdir(exist_ok=True)
            replaced = [entry for entry in target.iterdir() if not _is_hidden(entry) or (ready / entry.name).exists()]
            _move_entries(replaced, old)
            _rename_with_retry(ready, placing)
        if placing.exists():
            _move_entries(list(placing.iterdir()), target)
    else:
        if ready.exists():
            if target.exists():
                shutil.copymode(target, ready)
                _rename_with_retry(target, old)
            _rename_with_retry(ready, target)
        if old.exists():
            target.mkdir(exist_ok=True)
            preserved = [entry for entry in old.iterdir() if _is_hidden(entry) and not (target / entry.name).exists()]
            _move_entries(preserved, target)
    shutil.rmtree(work_directory, ignore_errors=True)


def _undo_swap(work_directory: Path, target: Path) -> None:
    """Restore the old content of `target` if no new content has been moved in; otherwise the next run resumes."""
    if not (work_directory / "ready").exists():
        return
    if (old := work_directory / "old").exists():
        if target.exists():
            _move_entries(list(old.iterdir()), target)
        else:
            _rename_with_retry(old, target)
    # Rename before deleting, so that a kill cannot leave a partly deleted directory called `ready`.
    _rename_with_retry(work_directory / "ready", work_directory / "new")
    shutil.rmtree(work_directory, ignore_errors=True)


def _move_entries(entries: list[Path], destination_directory: Path) -> None:
    for entry in sorted(entries):
        _rename_with_retry(entry, destination_directory / entry.name)


def _rename_with_retry(source: Path, destination: Path) -> None:
    for delay in _RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            source.rename(destination)
            return
        time.sleep(delay)
    source.rename(destination)
