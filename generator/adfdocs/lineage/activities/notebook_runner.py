"""Interpretation of a notebook once for each distinct environment and set of arguments."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from adfdocs.languages.effects import Effects
from adfdocs.languages.notebook.cells import Notebook
from adfdocs.languages.notebook.interpreter import interpret_notebook
from adfdocs.lineage.activities.spark_host import SparkPlatform
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.model.json import Json, JsonObject

_CACHE_CAPACITY = 200_000  # Reads, writes and written columns of all cached results. Further results are not cached.


class NotebookResult(NamedTuple):
    effects: Effects  # Including those of the notebook's SQL. Activities share them, so they must not be modified.
    exit_value: Json
    is_inferred: bool


class NotebookRunner:
    def __init__(self, _: ResolutionContext) -> None:
        self._results: dict[Hashable, NotebookResult] = {}
        self._cached_item_count = 0

    def run_notebook(
        self, context: ActivityContext, notebook: Notebook, arguments: JsonObject, argv: Sequence[Json]
    ) -> NotebookResult:
        """Return the result of `notebook` in the activity of `context`, with named `arguments` and `argv`."""
        platform = SparkPlatform(context, notebook)
        environment = context.factory, platform.activity_type, platform.store, platform.spark.can_prune_branches
        key = notebook, environment, repr((arguments, argv))
        if result := self._results.get(key):
            return result
        platform.find_database_directories()
        effects, exit_value = interpret_notebook(notebook, platform, arguments, argv)
        for interpreter in platform.sql_interpreters:
            effects.add_effects(interpreter.effects)
        result = NotebookResult(effects, exit_value, platform.has_inferred_configuration)
        item_count = len(effects.reads) + sum(1 + len(write.rows.columns) for write in effects.writes)
        if not platform.has_unknown_mount and self._cached_item_count + item_count <= _CACHE_CAPACITY:
            self._results[key] = result
            self._cached_item_count += item_count
        return result
