"""Constructors of sqlglot nodes."""

from typing import Any

from sqlglot import exp

from adfdocs.languages.sql.rows.table import Cell

Node = Any  # A sqlglot node. sqlglot types the arguments of each node as Any.


def build_call(name: str, *arguments: Node) -> Node:
    """Return a call of the engine function `name`; an argument that is not a node becomes a literal."""
    nodes = [argument if isinstance(argument, exp.Expr) else build_literal(argument) for argument in arguments]
    return exp.Anonymous(this=name, expressions=nodes)


def build_literal(value: Cell) -> Node:
    if value is None:
        return exp.Null()
    if isinstance(value, str):
        return exp.Literal.string(value)
    return exp.Literal.number(int(value) if isinstance(value, bool) else value)


def build_table_alias(name: str) -> Node:
    return exp.TableAlias(this=exp.Identifier(this=name))


def build_column_alias(value: Node, name: str) -> Node:
    return exp.Alias(this=value, alias=exp.Identifier(this=name))


def build_select(projections: list[Node], source: Node, **clauses: Node) -> Node:
    return exp.Select(expressions=projections, from_=exp.From(this=source), **clauses)
