"""The reasons why the output of a Lookup or Script activity is unknown, from which findings derive their fix."""

from collections import defaultdict
from dataclasses import dataclass, field

from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.model.placeholders import Placeholder


@dataclass(slots=True)
class UnknownOutput:
    """The failed evaluations of one activity's query."""

    placeholders: set[Placeholder] = field(default_factory=set)  # The unknown values in the query.
    error: str = ""  # A clause that states why the query fails against `control_tables`.


def create_unknown_output_index(_: ResolutionContext) -> defaultdict[tuple[str, str], UnknownOutput]:
    """Return the service that holds each `UnknownOutput` by pipeline name and activity name."""
    return defaultdict(UnknownOutput)
