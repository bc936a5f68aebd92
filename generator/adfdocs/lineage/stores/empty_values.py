"""Evaluation of table names, in which an empty parameter or variable is an unknown part."""

import re

from adfdocs.languages.expression.evaluator import ExpressionScope, evaluate_json
from adfdocs.languages.expression.syntax import Reference
from adfdocs.model.json import Json
from adfdocs.model.placeholders import PLACEHOLDER_CHARACTERS, Cause, create_unknown

_CAUSES_BY_ROOT = frozendict({"parameter": Cause.PARAMETER, "own": Cause.PARAMETER, "global": Cause.GLOBAL_PARAMETER})
_TABLE_NAME = re.compile(
    r"\b(?:FROM|JOIN|INTO|UPDATE|TABLE|MERGE|USING)\s++"
    rf"""(?=((?:\[[^\[\]\n]*+\]|"[^"\n]*+"|`[^`\n]*+`|[\w$#.{PLACEHOLDER_CHARACTERS}])++))""",
    re.I,
)
# Placeholders that follow a complete name, as in `FROM orders@{filter}`, are more likely to be optional clauses.
_NAME_BEFORE_CLAUSES = re.compile(rf"""(.*(?:[^\W_]|[\]"`]))[{PLACEHOLDER_CHARACTERS}]++""")


class _SubstitutingScope:
    """A scope that returns a placeholder wherever `scope` returns an empty string."""

    def __init__(self, scope: ExpressionScope, owner: str) -> None:
        self._scope = scope
        self._owner = owner
        self.placeholders: set[str] = set()

    def resolve_reference(self, reference: Reference, text: str) -> Json:
        value = self._scope.resolve_reference(reference, text)
        if value != "":
            return value
        cause = _CAUSES_BY_ROOT.get(reference.root, Cause.RUN)
        owner = self._owner if cause is Cause.PARAMETER else ""
        placeholder = create_unknown(text, cause, text.rpartition(".")[2], owner)
        self.placeholders.add(placeholder)
        return placeholder


def evaluate_name(raw_value: Json, scope: ExpressionScope, owner: str) -> Json:
    """Evaluate `raw_value`, a part of a table's name, with a placeholder for each empty value that it concatenates.

    An empty value that the expression only tests, as in `if(empty(p), 'orders', p)`, keeps its meaning, and so does
    a result that is wholly empty. `owner` is the name of the definition that declares the parameters of `scope`.
    """
    substituting_scope = _SubstitutingScope(scope, owner)
    substituted = evaluate_json(raw_value, substituting_scope)
    if not substituting_scope.placeholders:
        return substituted
    value = evaluate_json(raw_value, scope)
    deletions = dict.fromkeys(map(ord, substituting_scope.placeholders))
    is_concatenated = isinstance(substituted, str) and substituted.translate(deletions) == value
    return substituted if value and is_concatenated else value


def evaluate_sql_properties(raw_value: Json, scope: ExpressionScope, owner: str) -> Json:
    """Evaluate `raw_value`, with a placeholder for each empty value that its SQL concatenates into a table's name."""
    substituting_scope = _SubstitutingScope(scope, owner)
    substituted = evaluate_json(raw_value, substituting_scope)
    if not substituting_scope.placeholders:
        return substituted
    return _merge_table_names(evaluate_json(raw_value, scope), substituted, substituting_scope.placeholders)


def _merge_table_names(value: Json, substituted: Json, placeholders: set[str]) -> Json:
    """Return `value` with those of `placeholders` that `substituted`, its counterpart, has in the names of tables."""
    if isinstance(value, dict) and isinstance(substituted, dict):
        return {key: _merge_table_names(item, substituted.get(key), placeholders) for key, item in value.items()}
    if isinstance(value, list) and isinstance(substituted, list) and len(value) == len(substituted):
        return [_merge_table_names(*pair, placeholders) for pair in zip(value, substituted, strict=True)]
    deletions = dict.fromkeys(map(ord, placeholders))
    if not isinstance(substituted, str) or substituted.translate(deletions) != value:
        return value
    parts: list[str] = []
    position = 0
    for match in _TABLE_NAME.finditer(substituted):
        if match.start(1) >= position:
            complete_name = _NAME_BEFORE_CLAUSES.fullmatch(match[1])
            name = complete_name[1] if complete_name else match[1]
            parts += substituted[position : match.start(1)].translate(deletions), name
            position = match.start(1) + len(name)
    return "".join(parts) + substituted[position:].translate(deletions)
