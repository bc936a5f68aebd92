"""Compilation of regular expressions from the inputs, which must not make the analysis backtrack without bound."""

import re
import warnings
from functools import lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from adfdocs.languages.budget import spend_work
from adfdocs.model import limits
from adfdocs.model.errors import EvaluationError

_CHARACTER_OPERATIONS = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY)
_REPEAT_OPERATIONS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_STEPS_PER_WORK_UNIT = 50


def compile_safe_regex(pattern: str, subject: str, flags: int = 0) -> re.Pattern[str]:
    """Compile `pattern`; raise `EvaluationError` if it is invalid or could be slow to match `subject`."""
    if len(pattern) > limits.MAX_REGEX_LENGTH:
        raise EvaluationError(f"the regular expression length exceeds the limit of {limits.MAX_REGEX_LENGTH}")
    try:
        regex, tree = _compile_pattern(pattern, flags)
        path_count, path_length = _measure_sequence(tree, subject)
    except (re.PatternError, OverflowError, ValueError, RecursionError) as error:
        raise EvaluationError(f"invalid regular expression {pattern!r}: {error}") from error
    step_count = (len(subject) + 1) * path_count * (path_length + 1)
    if step_count > limits.MAX_REGEX_STEP_COUNT:
        raise EvaluationError(f"matching the regular expression {pattern!r} could be slow")
    spend_work(len(pattern) + step_count // _STEPS_PER_WORK_UNIT)
    return regex


@lru_cache(maxsize=512)
def _compile_pattern(pattern: str, flags: int) -> tuple[re.Pattern[str], Any]:
    with warnings.catch_warnings(action="ignore"):  # For example, the FutureWarning for `[[a]`.
        return re.compile(pattern, flags), _parser.parse(pattern, flags)


def _measure_sequence(sequence: Any, subject: str, has_local_flags: bool = False) -> tuple[int, int]:
    """Return upper bounds on the backtracking paths through `sequence` from one index, and on the steps of each."""
    path_count, path_length = 1, 0
    for operation, operand in sequence:
        count, length = 1, 1
        if operation in _REPEAT_OPERATIONS:
            minimum, maximum, body = operand
            count, length = _measure_repeat(minimum, maximum, body, subject, has_local_flags)
        elif operation is _parser.GROUPREF:
            length = len(subject)
        elif branches := _get_branches(operation, operand):
            changes_flags = has_local_flags or (operation is _parser.SUBPATTERN and any(operand[1:3]))
            measures = [_measure_sequence(branch, subject, changes_flags) for branch in branches]
            count, length = sum(count for count, _ in measures), 1 + max(length for _, length in measures)
        path_count, path_length = min(path_count * count, limits.MAX_REGEX_STEP_COUNT), path_length + length
    return path_count, path_length


def _get_branches(operation: Any, operand: Any) -> list[Any]:
    """Return the alternative sequences that are nested in a group, an assertion or an alternation."""
    if operation is _parser.BRANCH:
        return list(operand[1])
    if operation is _parser.GROUPREF_EXISTS:
        return [operand[1], operand[2] or []]
    if operation in (_parser.SUBPATTERN, _parser.ASSERT, _parser.ASSERT_NOT):
        return [operand[-1]]
    return [operand] if operation is _parser.ATOMIC_GROUP else []


def _measure_repeat(minimum: int, maximum: int, body: Any, subject: str, has_local_flags: bool) -> tuple[int, int]:
    count, length = _measure_sequence(body, subject, has_local_flags)
    repeat_count = len(subject) // max(1, body.getwidth()[0])
    if len(body) == 1 and body[0][0] in _CHARACTER_OPERATIONS and not has_local_flags:
        repeat_count = _find_longest_run(body, subject)
    repeat_count = max(minimum, min(maximum, repeat_count))
    exponent = min(repeat_count, limits.MAX_REGEX_STEP_COUNT.bit_length())
    return (repeat_count - minimum + 1) * count**exponent, (minimum + 1) * length


def _find_longest_run(character_class: Any, subject: str) -> int:
    """Return the length of the longest substring of `subject` whose characters all match `character_class`."""
    spend_work(300 + len(subject))
    repeat = (_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, character_class))
    runs = _compiler.compile(_parser.SubPattern(character_class.state, [repeat])).finditer(subject)
    return max((len(run[0]) for run in runs), default=0)
