"""The work budget, which bounds the time and the memory that an interpreter uses.

Work is counted in units, never measured with a clock, so equal inputs stop at the same point on every machine. One
unit is roughly 0.1 microseconds of computation or 4 bytes of data, whichever an operation uses more of.

An interpreter runs inside `with WorkBudget():`, calls `spend_work` and catches `WorkLimitError`. The operations of
`Relation` call `spend_work` themselves.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import Self

from adfdocs.model import limits

STEP_COST = 30  # Evaluating one syntax node, or creating one small object such as a column.
ITEM_COST = 8  # Visiting one item in a loop, or copying one entry of a set or a dict.
REFERENCE_COST = 2  # Copying one item of a list or a tuple.
PARSE_COST = 30  # Parsing one character of code.


class WorkLimitError(Exception):
    """The active `WorkBudget` is exhausted."""


class WorkBudget:
    """A number of work units. It is the active budget inside a `with` statement, and may be entered repeatedly."""

    __slots__ = ("_tokens", "remaining_units")

    def __init__(self, units: int | None = None) -> None:
        self.remaining_units = limits.MAX_WORK_UNITS if units is None else units
        self._tokens: list[Token[WorkBudget | None]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_active_budget.set(self))
        return self

    def __exit__(self, *exception_info: object) -> None:
        _active_budget.reset(self._tokens.pop())

    @contextmanager
    def limit_task(self, max_units: int) -> Iterator[None]:
        """Activate at most `max_units` of this budget, so that one expensive task does not exhaust it."""
        units = min(max_units, self.remaining_units)
        with WorkBudget(units) as task_budget:
            try:
                yield
            finally:
                self.remaining_units -= units - task_budget.remaining_units


_active_budget = ContextVar[WorkBudget | None]("active_budget", default=None)


def spend_work(units: int = STEP_COST) -> None:
    """Subtract `units` from the active budget, if there is one; raise `WorkLimitError` if that exhausts it."""
    if budget := _active_budget.get():
        budget.remaining_units -= units
        if budget.remaining_units < 0:
            raise WorkLimitError


def spend_on_value(value: object) -> None:
    """Spend the cost of creating `value` if it is a string, a list or a dict. Its items are not included."""
    if isinstance(value, str):
        spend_work(len(value) // 4 if value.isascii() else len(value))
    elif isinstance(value, list):
        spend_work(len(value) * REFERENCE_COST)
    elif isinstance(value, dict):
        spend_work(len(value) * ITEM_COST)
