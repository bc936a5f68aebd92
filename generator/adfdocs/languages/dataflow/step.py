"""The context in which a transformation runs: one statement, its input rows and the state of its flow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from adfdocs.languages.dataflow.column_tracer import DEFINING_STEP_PREFIX, CacheSink, ColumnTracer
from adfdocs.languages.dataflow.constants import ConstantEvaluator
from adfdocs.languages.dataflow.syntax import Statement
from adfdocs.languages.relation import Column, Relation
from adfdocs.model.json import Json


@dataclass(slots=True)
class StepContext:
    statement: Statement
    inputs: list[Relation]
    constants: ConstantEvaluator
    caches: Mapping[str, CacheSink]
    warnings: list[str]  # The reasons why some columns of the step could not be traced.

    @property
    def input_rows(self) -> Relation:
        """The rows of the first input stream."""
        return self.inputs[0]

    def create_tracer(self, rows: Relation | None = None) -> ColumnTracer:
        """Return a tracer over `rows` (by default `input_rows`) that reports to `warnings`."""
        return ColumnTracer(rows or self.input_rows, self.constants, self.caches, self.warnings.append)

    def evaluate_option(self, key: str, default: Json = None) -> Json:
        """Return the value of the option with the lower-case `key`, or `default` if the statement has none."""
        node = self.statement.options.get(key)
        return default if node is None else self.constants.evaluate_expression(node)

    def qualify_columns(self, columns: Iterable[Column]) -> list[Column]:
        """Return `columns` as defined by this step, whose name becomes their only qualifier."""
        name = self.statement.name
        scopes = frozenset([name.lower(), DEFINING_STEP_PREFIX + name])
        return [replace(column, scopes=scopes) for column in columns]
