"""Progress reporting for long-running operations."""

from typing import Protocol


class ProgressCallback(Protocol):
    def __call__(self, stage: str, done: int = 0, total: int = 0) -> None:
        """Report that `done` of `total` items of `stage` are complete. `total` is 0 if it is unknown."""


def ignore_progress(stage: str, done: int = 0, total: int = 0) -> None:
    """Discard a progress report."""
