"""PIVOT, UNPIVOT, OPENJSON and long unions, rewritten as queries that SQLite can run."""

from functools import reduce

from sqlglot import exp

from adfdocs.languages.sql.rows.nodes import Node, build_call, build_column_alias, build_literal, build_select
from adfdocs.languages.sql.rows.table import UnknownRowsError

_MAX_UNION_OPERAND_COUNT = 50  # A longer union is flattened.
_QUOTED_PIVOT_DIALECTS = ("snowflake", "oracle")  # The column for the value `'a'` is named `"'a'"`, with the quotes.


def expand_pivot(pivot: Node, source: Node, source_columns: list[str], dialect: str) -> Node:
    """Return an untranslated query that is equivalent to `source`, which has `source_columns`, with `pivot` applied."""
    fields = pivot.args.get("fields") or []
    if (
        len(pivot.expressions) != 1
        or len(fields) != 1
        or not isinstance(fields[0], exp.In)
        or not fields[0].expressions
    ):
        raise UnknownRowsError("it has a PIVOT or an UNPIVOT without exactly one value and one list of columns")
    value, key, items = pivot.expressions[0], fields[0].this, fields[0].expressions
    if pivot.args.get("unpivot"):
        kept_columns = _exclude_columns(source_columns, [item.name for item in items])
        selects = [_select_unpivoted_column(source, kept_columns, key.name, value.name, item.name) for item in items]
        return reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), selects)
    if not isinstance(value, exp.AggFunc) or not isinstance(value.this, exp.Column):
        raise UnknownRowsError("it has a PIVOT whose value is not an aggregate of one column")
    group_columns = _exclude_columns(source_columns, [key.name, value.this.name])
    projections = [exp.column(name) for name in group_columns]
    for item in items:
        label = item.this if isinstance(item, exp.Alias) else item
        condition = exp.EQ(this=key.copy(), expression=build_literal(label.name))
        aggregate = value.copy()
        aggregate.set("this", exp.Case(ifs=[exp.If(this=condition, true=value.this.copy())]))
        has_quoted_name = item.is_string and dialect in _QUOTED_PIVOT_DIALECTS
        projections.append(build_column_alias(aggregate, f"'{item.name}'" if has_quoted_name else item.alias_or_name))
    group = exp.Group(expressions=[exp.column(name) for name in group_columns]) if group_columns else None
    # Without GROUP BY, an aggregate returns one row for an empty source, but PIVOT returns none.
    having = exp.Having(this=exp.GT(this=exp.Count(this=exp.Star()), expression=build_literal(0)))
    return build_select(projections, source, group=group, having=having)


def _exclude_columns(columns: list[str], excluded_columns: list[str]) -> list[str]:
    excluded_names = set(map(str.lower, excluded_columns))
    return [name for name in columns if name.lower() not in excluded_names]


def _select_unpivoted_column(source: Node, kept_columns: list[str], key: str, value: str, column: str) -> Node:
    projections = [
        *map(exp.column, kept_columns),
        build_column_alias(exp.column(column), value),
        build_column_alias(build_literal(column), key),
    ]
    is_present = exp.Not(this=exp.Is(this=exp.column(column), expression=exp.Null()))
    return build_select(projections, source.copy(), where=exp.Where(this=is_present))


def flatten_literal_union(union: Node) -> Node | None:
    """Return a SELECT from VALUES if `union` joins many SELECTs without FROM; SQLite allows only 500 operands."""
    selects, is_distinct, node = [], False, union
    while isinstance(node, exp.Union):
        selects.append(node.expression)
        is_distinct |= bool(node.args.get("distinct"))
        node = node.this
    selects = [node, *reversed(selects)]
    if len(selects) <= _MAX_UNION_OPERAND_COUNT or not all(map(_is_constant_select, selects)):
        return None
    rows = [exp.Tuple(expressions=[item.unalias() for item in select.expressions]) for select in selects]
    names = [item.alias or f"column{position}" for position, item in enumerate(node.expressions, 1)]
    alias = exp.TableAlias(this=exp.to_identifier("operands"), columns=list(map(exp.to_identifier, names)))
    clauses = {name: union.args.get(name) for name in ("with_", "order", "limit", "offset")}
    distinct = exp.Distinct() if is_distinct else None
    return build_select([exp.Star()], exp.Values(expressions=rows, alias=alias), distinct=distinct, **clauses)


def _is_constant_select(node: Node) -> bool:
    return isinstance(node, exp.Select) and not any(value for name, value in node.args.items() if name != "expressions")


def build_open_json_source(function: Node) -> Node:
    """Return the table-valued function for the OPENJSON call `function`, whose arguments are translated."""
    has_schema = bool(function.expressions)
    return build_call("json_each", build_call("open_json", function.this, function.args.get("path") or "$", has_schema))


def build_open_json_columns(function: Node, alias: str) -> dict[str, Node]:
    """Return the translated value of each column of the OPENJSON call `function`, whose source is named `alias`."""

    def extract_value(json_path: str, type_name: str = "", is_json: bool = False) -> Node:
        return build_call("extract_json_column", exp.column("value", alias), json_path, type_name, is_json)

    if not function.expressions:
        return {name: extract_value(f"$.{name}") for name in ("key", "value", "type")}
    return {
        column.name: extract_value(
            column.text("path") or f'$."{column.name}"', column.args["kind"].sql(), bool(column.args.get("as_json"))
        )
        for column in function.expressions
    }
