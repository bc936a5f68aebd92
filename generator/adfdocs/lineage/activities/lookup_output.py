"""The output of a Lookup or Script activity, from run history, the settings or the evaluation of its query."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from adfdocs.languages.sql.rows.table import Table, UnknownRowsError, coerce_to_sql_type
from adfdocs.languages.sql.syntax.names import split_name
from adfdocs.lineage.activities.code_index import CodeIndex
from adfdocs.lineage.activities.configuration_files import find_configuration_file
from adfdocs.lineage.activities.sources import get_procedure_arguments
from adfdocs.lineage.context import config_snippets
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.catalog_builder import Actor
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.context.unknown_outputs import UnknownOutput, create_unknown_output_index
from adfdocs.lineage.sql.control_tables import RowProvider
from adfdocs.lineage.sql.execution import NON_SQL_DIALECTS
from adfdocs.lineage.stores.endpoints import Endpoint
from adfdocs.lineage.stores.store import Store
from adfdocs.model.catalog import Finding
from adfdocs.model.json import Json, JsonObject, get_text, get_value
from adfdocs.model.placeholders import PlaceholderKind, find_placeholders
from adfdocs.model.runs import get_recorded_query
lazy from adfdocs.languages.sql.rows.engine import QueryLimitError
lazy from adfdocs.lineage.sql.lookup_interpreter import LookupInterpreter

_NON_SQL_DIALECTS = ("", *NON_SQL_DIALECTS)
_WORD_PATTERN = re.compile(r"\w+")
# Matches a keyword that is followed by the name of a table or a procedure.
_DATA_SOURCE_PATTERN = re.compile(r"\b(?:FROM|EXEC|EXECUTE|CALL)\b(?!\s*(?:\(|DUAL\b|STRING_SPLIT\b))", re.I)


def compute_lookup_output(context: ActivityContext, endpoint: Endpoint | None, source: Json) -> Json:
    """Return the output of a Lookup of the evaluated `source`.

    Return None if the rows are unknown or lineage does not depend on them.
    """
    rows = context.resolution.get_service(RowProvider).get_lookup_rows(context)
    if not context.is_output_needed:
        return None
    first_row_only = context.evaluate_value(get_value(context.type_properties, "firstRowOnly"))
    is_first_row_only = first_row_only not in (False, "false", "False")
    output = context.replay.get_output(context.name, source, context.is_in_loop) if context.replay else None
    if output is None:
        if rows is None and endpoint:
            rows = _compute_lookup_rows(context, endpoint, source, is_first_row_only)
        if is_first_row_only and rows:
            output = {"firstRow": rows[0]}
        elif not is_first_row_only and rows is not None:
            output = {"count": len(rows), "value": rows}
    return context.resolution.get_service(RowProvider).register_output(output)


def compute_script_output(
    context: ActivityContext, store: Store, sql_blocks: list[str], parameters: JsonObject | None = None
) -> Json:
    """Return the output of a Script that runs `sql_blocks` in `store` with `parameters`.

    Return None if the rows are unknown or lineage does not depend on them.
    """
    rows = context.resolution.get_service(RowProvider).get_lookup_rows(context)
    if not context.is_output_needed:
        return None
    output = context.replay.get_output(context.name, None, context.is_in_loop) if context.replay else None
    if output is None and rows and get_value(rows[0], "resultSets"):  # The `lookups` file is a complete Script output.
        output = rows[0]
    if output is None:
        results = [rows] if rows is not None else _compute_script_results(context, store, sql_blocks, parameters or {})
        result_sets = [{"rowCount": len(result), "rows": result} for result in results]
        output = {"resultSetCount": len(result_sets), "resultSets": result_sets} if result_sets else None
    return context.resolution.get_service(RowProvider).register_output(output)


def get_configured_output(context: ActivityContext) -> Json:
    """Return the output that the `lookups` setting provides for an activity other than a Lookup or a Script."""
    if get_text(context.activity, "type").lower() in ("lookup", "script"):
        return None
    return context.resolution.get_service(RowProvider).register_output(
        context.resolution.get_service(RowProvider).get_activity_output(context)
    )


def find_unused_row_settings(resolution: ResolutionContext) -> list[Finding]:
    """Return a finding for each unused entry of the `control_tables` and `lookups` settings."""
    return resolution.get_service(RowProvider).find_unused_settings()


def _compute_lookup_rows(
    context: ActivityContext, endpoint: Endpoint, source: Json, is_first_row_only: bool
) -> list[JsonObject] | None:
    """Return the rows of the query or procedure in `source`, or else of `endpoint`; None if they are unknown."""
    store = endpoint.store
    dataset_name = get_text(context.type_properties, "dataset", "referenceName")
    query = get_recorded_query(source)
    procedure_name = get_text(source, "sqlReaderStoredProcedureName")
    if store.dialect in _NON_SQL_DIALECTS or endpoint.is_file:
        if query:
            return None
        rows = context.resolution.get_service(RowProvider).get_control_table_rows(endpoint.location, dataset_name)
        return _read_input_file_rows(context, endpoint) if rows is None and endpoint.is_file else rows
    sql = query or f"FROM {procedure_name or endpoint.location.name} {dataset_name}"
    arguments = get_procedure_arguments(source)
    _record_unknown_values(context, [sql, *map(str, arguments.values())])
    if not _can_have_known_rows(context.resolution, store, sql):
        return None

    def iter_first_result(interpreter: LookupInterpreter) -> Iterator[Table]:
        if query:
            return islice(interpreter.execute_script(query), 1)
        if procedure_name:
            return islice(interpreter.execute_procedure(split_name(procedure_name), arguments), 1)
        return iter([interpreter.read_table(endpoint.location, dataset_name)])

    results = _collect_results(context, store, iter_first_result, is_first_row_only)
    return results[0] if results else None


def _read_input_file_rows(context: ActivityContext, endpoint: Endpoint) -> list[JsonObject] | None:
    """Return the objects in the JSON file among the inputs that has the directory and name of `endpoint`, or None."""
    path = endpoint.location.path or ""
    if endpoint.location.is_dynamic or not path.lower().endswith(".json"):
        return None
    code_match = find_configuration_file(context.resolution.get_service(CodeIndex), f"/{path}", context.factory, "")
    if code_match is None or code_match.is_inferred:
        return None
    document = json.loads(code_match.code_file.text)
    rows = document if isinstance(document, list) else [document]
    return rows if all(isinstance(row, dict) for row in rows) else None


def _compute_script_results(
    context: ActivityContext, store: Store, sql_blocks: list[str], parameters: JsonObject
) -> list[list[JsonObject]]:
    """Return the rows of each result set of `sql_blocks`, up to the first that is unknown."""
    variables = {f"@{name.lower().lstrip('@')}": coerce_to_sql_type(value, "") for name, value in parameters.items()}
    _record_unknown_values(context, [*sql_blocks, *map(str, parameters.values())])
    if not any(_can_have_known_rows(context.resolution, store, sql) for sql in sql_blocks):
        return []

    def iter_results(interpreter: LookupInterpreter) -> Iterator[Table]:
        for sql in sql_blocks:
            yield from interpreter.execute_script(sql, dict(variables))

    return _collect_results(context, store, iter_results)


def _get_unknown_output(context: ActivityContext) -> UnknownOutput:
    return context.resolution.get_service(create_unknown_output_index)[context.owner.name, context.name]


def _record_unknown_values(context: ActivityContext, texts: list[str]) -> None:
    """Record the unknown values in `texts`, the activity's query and its arguments."""
    placeholders = find_placeholders("".join(texts))
    _get_unknown_output(context).placeholders.update(
        placeholder for placeholder in placeholders if placeholder.kind is PlaceholderKind.UNKNOWN
    )


def _collect_results(
    context: ActivityContext,
    store: Store,
    iter_results: Callable[[LookupInterpreter], Iterator[Table]],
    is_order_significant: bool = False,
) -> list[list[JsonObject]]:
    """Return the rows of each table that `iter_results` yields, up to the first that is unknown."""
    results = []
    with closing(LookupInterpreter(context.resolution, store, is_order_significant)) as interpreter:
        try:
            for table in iter_results(interpreter):
                results.append(table.to_records())
        except QueryLimitError as error:
            _report_query_error(context, "limit-reached", f"was not evaluated: {error}")
        except UnknownRowsError as error:
            if interpreter.has_read_control_table and error.placeholders:
                actor = Actor(context.owner_uri, None, None, False)
                subject = f"The row filter of {context.name}"
                if not context.is_observed and not context.has_declared_lineage:
                    context.resolution.catalog_builder.add_unresolved(
                        actor, "dynamic-name", subject, error.placeholders
                    )
            elif interpreter.has_read_control_table:
                _report_query_error(
                    context,
                    "unparsed-code",
                    f"could not be evaluated against `control_tables`: {error}",
                    "Add the missing table or column to `control_tables`, or provide the output under `lookups`.",
                )
    return results


def _report_query_error(context: ActivityContext, code: str, error: str, fix: str | None = None) -> None:
    """Report `error` on the pipeline: it affects the activities that use the output, not the query's own lineage."""
    _get_unknown_output(context).error = error
    if not context.has_declared_lineage:
        settings = config_snippets.format_lookups_snippet(context.owner.name, context.name)
        message = f"The query of {context.name} {error}."
        context.report_finding(code, message, uri=context.owner_uri, fix=fix, settings=settings)


def _can_have_known_rows(resolution: ResolutionContext, store: Store, sql: str) -> bool:
    """Return False if the result of `sql` is certainly unknown. This cheap test avoids parsing most Lookup queries."""
    if store.dialect in _NON_SQL_DIALECTS or not sql.strip():
        return False
    if _DATA_SOURCE_PATTERN.search(sql) is None and _WORD_PATTERN.search(sql):
        return True
    return resolution.get_service(RowProvider).has_known_name(sql)
