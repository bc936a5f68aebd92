"""Merging of the evidence that several writes give for one edge."""

from msgspec.structs import replace

from adfdocs.model.catalog import Evidence

_CERTAINTY_RANKS = frozendict(stated=0, observed=1, inferred=2)
_MAX_MERGED_EXPRESSION_LENGTH = 2000  # Exclusive.


def merge_evidence(evidence: set[Evidence]) -> tuple[Evidence, ...]:
    """Return the most certain entry of `evidence` for each pair of `activity` and `via`, most certain first.

    The expressions of equally certain entries are joined with " | ".
    """
    merged: dict[tuple[str | None, str | None], Evidence] = {}
    for entry in sorted(evidence, key=get_evidence_sort_key):
        retained = merged.setdefault((entry.activity, entry.via), entry)
        if entry.expression and entry.certainty == retained.certainty and entry is not retained:
            expression = " | ".join(filter(None, (retained.expression, entry.expression)))
            if len(expression) < _MAX_MERGED_EXPRESSION_LENGTH:
                merged[entry.activity, entry.via] = replace(retained, expression=expression)
    return tuple(merged.values())


def get_evidence_sort_key(evidence: Evidence) -> tuple[int, str, str, str, bool]:
    rank = _CERTAINTY_RANKS[evidence.certainty]
    return rank, evidence.activity or "", evidence.via or "", evidence.expression or "", evidence.declared
