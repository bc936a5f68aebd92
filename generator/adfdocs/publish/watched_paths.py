"""The files and directories that `serve` watches for changes."""

from pathlib import Path

from adfdocs.config import Settings
from adfdocs.loading.output_guard import iter_input_paths


def list_watched_paths(settings: Settings) -> list[Path]:
    """Return the existing local paths in `settings` whose modification requires a rebuild."""
    return [path for _, path in iter_input_paths(settings) if path.exists()]
