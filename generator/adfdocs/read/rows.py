"""Parsing of control table rows and Lookup results, from JSON or from CSV as Excel and SSMS save it."""

import csv
import io
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from adfdocs.model import limits
from adfdocs.model.errors import AdfdocsError
from adfdocs.model.json import Json, JsonObject, get_value
from adfdocs.read.decoding import UnreadableContentError, decode_text, parse_json, read_bytes

MAX_TITLE_ROW_COUNT = 6
_SAMPLE_RECORD_COUNT = 50
_DELIMITERS = ",;\t|"
_DELIMITER_DIRECTIVE = re.compile(r'"?sep=([^"\s\0]|\t)"?[,;\t]*\n', re.I)
_SSMS_FOOTER = re.compile(r"\(\d+ (rows?|row\(s\)) affected\)|Completion time: .*", re.I)
_HEADER_UNDERLINE = re.compile(r"--[- ]*")
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]]|/[/*])")
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.A)
# TRUE and FALSE as Excel saves them in other languages, always in upper case.
_LOCALIZED_BOOLEANS = (
    *(("WAHR", "FALSCH"), ("VRAI", "FAUX"), ("VERDADERO", "FALSO"), ("VERDADEIRO", "FALSO"), ("VERO", "FALSO")),
    *(("WAAR", "ONWAAR"), ("SANT", "FALSKT"), ("SANN", "USANN"), ("SAND", "FALSK"), ("TOSI", "EPÄTOSI")),
    *(("PRAWDA", "FAŁSZ"), ("PRAVDA", "NEPRAVDA"), ("IGAZ", "HAMIS"), ("DOĞRU", "YANLIŞ"), ("ИСТИНА", "ЛОЖЬ")),
)
_PLAUSIBLE_NAMES = frozenset(("SAND", "SANT", "VERO", "PRAVDA"))  # Booleans only in a column that also has FALSE.
_BOOLEANS = frozendict({"true": True, "false": False, "1": True, "0": False})
_QUOTING_HINT = "double-quote values that contain delimiters, quotes or line breaks, or save the rows as JSON"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FIELD_SIZE_LIMIT_LOCK = threading.Lock()


class _Record(NamedTuple):
    line: int
    cells: list[str]  # Excludes trailing empty cells.
    field_count: int  # Includes trailing empty cells.


def read_rows(
    path: Path,
    is_referenced_column: Callable[[str], bool] = lambda _: False,
    on_guess: Callable[[str], None] | None = None,
) -> list[JsonObject]:
    """Return the rows of the JSON or CSV file `path`; on failure raise an `AdfdocsError` that names `path`."""
    try:
        return parse_rows(read_bytes(path), is_referenced_column, on_guess)
    except UnreadableContentError as error:
        raise AdfdocsError(error.format_message(path)) from error


def parse_rows(
    data: bytes,
    is_referenced_column: Callable[[str], bool] = lambda _: False,
    on_guess: Callable[[str], None] | None = None,
) -> list[JsonObject]:
    """Return the rows in `data`. `on_guess` is passed to `decode_text`.

    `is_referenced_column` distinguishes the header of a one-column file from a title.
    """
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise UnreadableContentError("the file is an Excel workbook; save the worksheet as CSV")
    text = decode_text(data, on_guess)
    if _JSON_START.match(text):
        rows = _extract_json_rows(parse_json(data))
    else:
        with _override_field_size_limit(limits.MAX_FILE_BYTES):
            rows = _parse_csv_rows(text, is_referenced_column)
    if len(rows) > limits.MAX_LOOP_ITEM_COUNT:
        raise UnreadableContentError(f"the row count {len(rows):,} exceeds the limit of {limits.MAX_LOOP_ITEM_COUNT:,}")
    return rows


@contextmanager
def _override_field_size_limit(limit: int) -> Iterator[None]:
    """Set `csv.field_size_limit` to `limit`, and restore the host program's value on exit.

    The limit is process-wide, and its default of 131,072 characters is too small for a cell that contains a long query.
    The lock prevents one thread from saving another thread's override as the value to restore.
    """
    with _FIELD_SIZE_LIMIT_LOCK:
        previous_limit = csv.field_size_limit(limit)
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def _extract_json_rows(content: Json) -> list[JsonObject]:
    """Return the rows in `content`: an array, the output of a Lookup or of `FOR JSON ... ROOT`, or a single row."""
    if isinstance(content, dict):
        if isinstance(first_row := get_value(content, "firstRow"), dict):
            return [first_row]
        candidates = [get_value(content, "value")]
        if len(content) == 1 and "resultSets" not in content:
            candidates += content.values()
        content = next((candidate for candidate in candidates if isinstance(candidate, list)), [content])
    if not isinstance(content, list) or not all(isinstance(row, dict) for row in content):
        raise UnreadableContentError("the JSON must be an array of objects, one per row")
    return content


def _parse_csv_rows(text: str, is_referenced_column: Callable[[str], bool]) -> list[JsonObject]:
    if directive := _DELIMITER_DIRECTIVE.match(text):
        text = "\n" + text[directive.end() :]  # The blank line preserves line numbers.
        delimiter = directive[1]
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(text, candidate))
    records = list(_iter_records(text, delimiter))
    if _is_single_column(records, is_referenced_column):
        delimiter = next((candidate for candidate in _DELIMITERS if candidate not in text), "\x1f")
        records = list(_iter_records(text, delimiter))
    records = _skip_title_rows(records)
    if not records:
        raise UnreadableContentError("the file is empty")
    header, *records = records
    _check_header(header)
    if records and _HEADER_UNDERLINE.fullmatch("".join(records[0].cells)):  # As in SSMS's "Results to Text".
        if " " in records[0].cells[0]:
            raise UnreadableContentError("the columns are aligned with spaces; save the results as CSV", header.line)
        del records[0]
    for record in records:
        _check_row(record, header, delimiter)
    columns = {
        name: _convert_column([record.cells[index] if index < len(record.cells) else "" for record in records])
        for index, name in enumerate(header.cells)
        if name
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _iter_records(text: str, delimiter: str) -> Iterator[_Record]:
    """Yield the CSV records of `text`, skipping empty rows and the footer that SSMS prints after results."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for fields in reader:
            cells = [field.strip() for field in fields]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (len(cells) == 1 and _SSMS_FOOTER.fullmatch(cells[0])):
                yield _Record(line, cells, len(fields))
            line = reader.line_num + 1
    except csv.Error as error:
        reason = f"a quoted value does not end with a quote; {_QUOTING_HINT}"
        raise UnreadableContentError(reason, line) from error


def _score_delimiter(text: str, delimiter: str) -> tuple[int, int]:
    """Return how many leading records of `text` have the header's field count with `delimiter`, and the column count.

    The score is (0, 0) if `delimiter` does not produce a valid header.
    """
    records: list[_Record] = []
    with suppress(UnreadableContentError):
        records.extend(islice(_iter_records(text, delimiter), _SAMPLE_RECORD_COUNT))
    table = _skip_title_rows(records)
    column_names = table[0].cells if table else []
    other_delimiters = _DELIMITERS.replace(delimiter, "")
    if len(column_names) < 2 or any(other in name for name in column_names for other in other_delimiters):
        return 0, 0
    return sum(record.field_count == table[0].field_count for record in records), len(column_names)


def _is_single_column(records: list[_Record], is_referenced_column: Callable[[str], bool]) -> bool:
    """Return whether the first of `records` is the only column name, and the delimiters below it are part of values."""
    if len(records) < 2 or records[0].field_count > 1 or all(record.field_count == 1 for record in records):
        return False
    if not is_referenced_column(records[0].cells[0]):
        return False
    return sum(map(is_referenced_column, records[1].cells)) <= len(records[1].cells) // 2


def _skip_title_rows(records: list[_Record]) -> list[_Record]:
    """Return `records` without leading title rows.

    A title has fewer cells than the table below it, and also is a single cell, is padded to the table's width, or is
    followed by an empty row.
    """
    start = 0
    for record in records[:MAX_TITLE_ROW_COUNT]:
        following = records[start + 1 : start + 2 + MAX_TITLE_ROW_COUNT]
        larger_cell_counts = [len(other.cells) for other in following if len(other.cells) > len(record.cells)]
        if not larger_cell_counts:
            break
        is_padded = record.field_count >= larger_cell_counts[0]
        has_empty_row_below = following[0].line > record.line + 1
        is_single_cell = len(record.cells) == 1 and len(larger_cell_counts) > 1
        if not (is_padded or has_empty_row_below or is_single_cell):
            break
        start += 1
    return records[start:]


def _check_row(row: _Record, header: _Record, delimiter: str) -> None:
    if any(cell and not name for name, cell in zip_longest(header.cells, row.cells)):
        reason = f"the row has more values than the header, with delimiter {delimiter!r}; {_QUOTING_HINT}"
        raise UnreadableContentError(reason, row.line)
    if row.field_count == 1 and len(header.cells) > 2:
        reason = f"the row has 1 value but the header has {len(header.cells)} columns; {_QUOTING_HINT}"
        raise UnreadableContentError(reason, row.line)


def _check_header(header: _Record) -> None:
    names = [name.lower() for name in header.cells if name]
    has_data_values = any(name == "null" or name.isdigit() or name[0] == "{" for name in names)
    if has_data_values or len(set(names)) < len(names):
        raise UnreadableContentError(
            "the first row must be a header with unique column names; in SSMS, enable "
            '"Include column headers when copying or saving the results"',
            header.line,
        )


def _convert_column(cells: list[str]) -> list[Json]:
    """Convert `cells` to integers or booleans if all non-null cells have that type. `007` remains a string."""
    non_null_cells = {cell for cell in cells if cell not in ("", "NULL")}
    if all(map(_INTEGER.fullmatch, non_null_cells)):
        return [int(cell) if cell in non_null_cells else None for cell in cells]
    if all(cell.lower() in _BOOLEANS for cell in non_null_cells):
        return [_BOOLEANS.get(cell.lower()) for cell in cells]
    for true_text, false_text in _LOCALIZED_BOOLEANS:
        if non_null_cells <= {true_text, false_text} and not non_null_cells <= _PLAUSIBLE_NAMES:
            return [cell == true_text if cell in non_null_cells else None for cell in cells]
    # SSMS writes null as NULL, so its empty cell is an empty string. Excel writes null as an empty cell.
    null_marker = "NULL" if "NULL" in cells else ""
    return [None if cell == null_marker else cell for cell in cells]
