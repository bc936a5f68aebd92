"""Progress reporting on standard error: a progress bar on a terminal, and periodic lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from adfdocs.model.progress import ProgressCallback

_LOG_INTERVAL_SECONDS = 5


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that displays progress until the block exits."""
    if not sys.stderr.isatty():
        yield _create_progress_logger()
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress_bar:
        task_id = progress_bar.add_task("Starting", total=None)

        def update_progress(stage: str, done: int = 0, total: int = 0) -> None:
            description = _format_progress(stage, done, total)
            progress_bar.update(task_id, description=description, completed=done, total=total or done + 1)

        yield update_progress


def _create_progress_logger() -> ProgressCallback:
    """Return a callback that prints at most one line every `_LOG_INTERVAL_SECONDS`."""
    last_log_time = time.monotonic()

    def log_progress(stage: str, done: int = 0, total: int = 0) -> None:
        nonlocal last_log_time
        if time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print(_format_progress(stage, done, total), file=sys.stderr)

    return log_progress


def _format_progress(stage: str, done: int, total: int) -> str:
    return f"{stage} ({done:,} of {total:,})" if total else stage
