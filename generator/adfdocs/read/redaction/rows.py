"""Redaction of supplied rows and activity outputs, which are read only when lineage needs them."""

from typing import cast

from adfdocs.model.catalog import MaskedValues
from adfdocs.model.definitions import MASK, MASK_PLACEHOLDER
from adfdocs.model.json import Json
from adfdocs.read.redaction.names import can_be_name, find_credential_cells, is_resource_id
from adfdocs.read.redaction.patterns import can_contain_credentials
from adfdocs.read.redaction.recording import record_masked_value, record_masked_values
from adfdocs.read.redaction.text import mask_text
from adfdocs.read.redaction.value_matcher import ValueMatcher


def redact_rows[T](rows: T, masked_values: MaskedValues) -> T:
    """Return a copy of `rows` with a placeholder for each credential, and add the credentials to `masked_values`."""
    with record_masked_values() as values:
        masked_rows = mask_cells(rows)
    masked_values.values |= values
    matcher = ValueMatcher(value for value in masked_values.values if not can_be_name(value))
    if matcher.can_match_json(masked_rows):
        masked_rows = matcher.replace_json_matches(masked_rows, MASK_PLACEHOLDER)
    return cast("T", masked_rows)


def mask_cells(value: Json) -> Json:
    """Return a copy of `value` with a placeholder for each credential. Every object is treated as a row."""
    if isinstance(value, str):
        return mask_text(value, mask=MASK_PLACEHOLDER).text if can_contain_credentials(value) else value
    if isinstance(value, list):
        return [mask_cells(item) for item in value]
    if not isinstance(value, dict):
        return value
    columns = list(value)
    cells = [cell if isinstance(cell, str) else "" for cell in value.values()]
    row = {
        column: cell if isinstance(cell, str) and is_resource_id(column, cell) else mask_cells(cell)
        for column, cell in value.items()
    }
    for index in find_credential_cells(columns, cells):
        row[columns[index]] = MASK_PLACEHOLDER
        if cells[index] != MASK:
            record_masked_value(cells[index])
    return row
