"""Translation of comparisons and sort keys, with the implicit conversions and the collation of the source database."""

from sqlglot import exp

from adfdocs.languages.sql.rows.engine import get_case_insensitive_collation
from adfdocs.languages.sql.rows.nodes import Node, build_call, build_literal
from adfdocs.languages.sql.rows.notations import Notation, is_date_text, parse_text
from adfdocs.languages.sql.rows.table import Table, UnknownRowsError

_ORDERING_TYPES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
COMPARISON_TYPES = (exp.EQ, exp.NEQ, *_ORDERING_TYPES, exp.In, exp.Case, exp.Nullif)
# Nodes whose value is that of their first argument, or has the same type.
_TRANSPARENT_TYPES = (exp.Paren, exp.Alias, exp.Subquery, exp.Collate, exp.Coalesce, exp.Min, exp.Max, exp.Window)
_BIT_LITERALS = ("true", "false")
NOTATION_KEY = "notation"  # In `Node.meta`: the notation of a value that is already converted.


class ComparisonTranslator:
    """Tracks the types of the columns of one query. All column names and table aliases are lowercase."""

    def __init__(self, dialect: str) -> None:
        self.is_case_insensitive = dialect in ("tsql", "mysql")
        self.bit_columns: set[str] = set()
        self.text_columns: set[str] = set()
        self.is_nocase_safe = True  # Applies to all the registered tables and translated literals.
        # By column name or alias: the table alias, table and column name of each column that it can refer to.
        self._source_columns: dict[str, list[tuple[str, Table, str]]] = {}

    def register_table(self, table: Table, alias: str) -> None:
        self.bit_columns |= table.bit_columns
        self.text_columns |= table.text_columns
        self.is_nocase_safe &= table.is_nocase_safe
        for name in map(str.lower, table.columns):
            self._source_columns.setdefault(name, []).append((alias.lower(), table, name))

    def register_alias(self, alias: str, value: Node) -> None:
        """Record that the output column `alias` has the type of the expression `value`."""
        columns = self._source_columns.setdefault(alias.lower(), [])
        columns += [("", table, name) for table, name in self._find_source_columns(value) if name != alias.lower()]

    def _find_source_columns(self, node: Node) -> list[tuple[Table, str]]:
        """Return the table columns from which `node` can take its value unchanged."""
        node = _unwrap_value(node)
        if not isinstance(node, exp.Column):
            return []
        columns = self._source_columns.get(node.name.lower(), [])
        qualified_columns = [column for column in columns if node.table and column[0] == node.table.lower()]
        return list(dict.fromkeys((table, name) for _, table, name in qualified_columns or columns))

    def get_notation(self, node: Node) -> Notation | None:
        """Return the notation of `node` if it is a number or a date stored as text; raise an error if ambiguous."""
        if converted_notation := _unwrap_value(node).meta.get(NOTATION_KEY):
            return Notation(converted_notation)
        columns = self._find_source_columns(node)
        notations = {notation for table, name in columns if (notation := table.get_notation(name))}
        if len(notations) > 1:
            notations.discard(Notation.UNAMBIGUOUS_DATE)
        if len(notations) > 1:
            raise UnknownRowsError(f"the columns named `{columns[0][1]}` have different number or date formats")
        return next(iter(notations), None)

    def _get_sort_notation(self, node: Node) -> Notation | None:
        notation = self.get_notation(node)
        for table, name in () if notation else self._find_source_columns(node):
            table.check_sortable(name)
        return notation

    def parse_value(self, node: Node) -> Node:
        """Return an expression that converts `node` if it is a number or a date stored as text, or else `node`."""
        notation = self._get_sort_notation(node)
        return build_call("parse_operand", node, notation.value) if notation else node

    def translate_extremum(self, node: Node) -> Node:
        """Translate MIN or MAX, whose result keeps its spelling."""
        if notation := self._get_sort_notation(node.this):
            node.set("this", _build_collation(node.this, notation.value))
        return node

    def translate_comparison(self, node: Node) -> Node:
        operands = list(node.iter_expressions())
        if isinstance(node, exp.Case):
            operands = [node.this, *(clause.this for clause in node.args["ifs"])]
        elif isinstance(node, exp.Predicate):
            if self._try_parse_operands(node, operands):
                return node
            self._check_literal_types(node, operands)
        self._convert_bit_literals(node, operands)
        is_untyped = not node.this.is_string and not self._find_source_columns(node.this)
        if is_untyped and isinstance(node, exp.Predicate):  # SQLite converts a literal only for a table's column.
            for literal in (operand for operand in operands if operand.is_string and operand.name.isdecimal()):
                literal.replace(build_call("convert_literal", node.this.copy(), literal.name))
        is_text_column = isinstance(node.this, exp.Column) and (
            is_untyped or node.this.name.lower() in self.text_columns
        )
        has_numeric_operand = any(operand.is_number or isinstance(operand, exp.Boolean) for operand in operands)
        if is_text_column and has_numeric_operand and isinstance(node, exp.Predicate):
            node.set("this", build_call("convert_to_number", node.this))  # As SQL Server does: '007' equals 7.
        elif self.is_case_insensitive:  # A column has the collation, but an expression over it does not.
            node.set("this", _build_collation(node.this, get_case_insensitive_collation(self.is_nocase_safe)))
        return node

    def _try_parse_operands(self, predicate: Node, operands: list[Node]) -> bool:
        """Convert `operands` and return True if `predicate` compares numbers or dates that are stored as text."""
        is_equality = not isinstance(predicate, _ORDERING_TYPES)
        if is_equality and any(operand.is_string and not _is_date_literal(operand) for operand in operands):
            return False  # The column is treated as text: the version '1.10' does not equal '1.1'.
        notations = [self.get_notation(operand) for operand in operands]
        if not (common_notation := next(filter(None, notations), None)):
            return False
        if is_equality and not common_notation.is_date and len(set(notations)) == 1:
            return False  # A join on two columns of one notation.
        literal_notation = Notation.UNAMBIGUOUS_DATE if common_notation.is_date else Notation.DECIMAL_POINT
        for operand, notation in zip(operands, notations, strict=True):
            is_value_list = operand is predicate.args.get("query")
            value = _get_single_projection(operand.unnest()) if is_value_list else operand
            if value is None:
                raise UnknownRowsError("it compares a date or a decimal number with the rows of a set operation")
            value.replace(build_call("parse_operand", value.copy(), (notation or literal_notation).value))
        return True

    def _check_literal_types(self, predicate: Node, operands: list[Node]) -> None:
        """Raise `UnknownRowsError` if `predicate` compares a date literal with a column that contains no dates.

        Excel can save a date as a serial number, or without its day, as `00:00.0`.
        """
        literals = [operand.name for operand in operands if operand.is_string]
        if not any(map(is_date_text, literals)):
            return
        for table, name in (*self._find_source_columns(operand) for operand in operands):
            cell_types = table.get_cell_types(name)
            is_compared_as_date = isinstance(predicate, _ORDERING_TYPES) or str not in cell_types
            if cell_types and is_compared_as_date and not table.is_declared_text(name):
                raise UnknownRowsError(
                    f"`{name}` is compared with a date, but its values are not dates like 2024-01-31"
                )

    def _convert_bit_literals(self, node: Node, operands: list[Node]) -> None:
        """Make `'True'` and `'False'` among `operands` compare with ones and zeros, as they do with a bit."""
        literals = [operand for operand in operands if operand.is_string and operand.name.lower() in _BIT_LITERALS]
        if not literals:
            return
        columns = (*operand.find_all(exp.Column) for operand in operands)
        is_bit_comparison = any(column.name.lower() in self.bit_columns for column in columns)
        if is_bit_comparison or any(operand.is_number for operand in operands):
            for literal in literals:
                literal.replace(build_literal(literal.name.lower() == "true"))
        elif not isinstance(node, exp.Nullif):  # The operand's type is known only from its value.
            for operand in operands:
                if not operand.is_string and operand is not node.args.get("query"):
                    operand.replace(build_call("format_bit", operand.copy(), literals[0].name))


def _is_date_literal(node: Node) -> bool:
    text = node.name
    is_compact_date = parse_text(f"{text[:4]}-{text[4:6]}-{text[6:]}", Notation.UNAMBIGUOUS_DATE) is not None
    return is_compact_date or is_date_text(text)


def _get_single_projection(node: Node) -> Node | None:
    return node.expressions[0].unalias() if isinstance(node, exp.Select) and len(node.expressions) == 1 else None


def _unwrap_value(node: Node) -> Node:
    while True:
        inner = node.this if isinstance(node, _TRANSPARENT_TYPES) else _get_single_projection(node)
        if not isinstance(inner, exp.Expr):
            return node
        node = inner


def _build_collation(node: Node, collation: str) -> Node:
    return exp.Collate(this=exp.Paren(this=node), expression=exp.Var(this=collation))
