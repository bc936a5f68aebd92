"""The syntax tree of a data flow script."""

from msgspec import Struct

from adfdocs.model.errors import ParseError
from adfdocs.model.json import Json


class Node(Struct, frozen=True):
    pass


class Literal(Node, frozen=True):
    value: Json


class Name(Node, frozen=True):
    """A column reference, or in the condition of a rule one of `name`, `type`, `stream`, `origin` and `position`."""

    name: str
    stream: str = ""  # Lower case, from `Stream@column` or `Split@branch@column`.


class Variable(Node, frozen=True):
    """`$parameter`, `:local`, `#item`, or a rule's `$$`, `$0`, `$1` and `$#`."""

    name: str  # Lower case, including the sigil.


class DataFlowCall(Node, frozen=True):
    """A function call or a clause. Arrays, maps, structures and interpolated strings are represented as calls too."""

    name: str  # Lower case.
    arguments: tuple[Node, ...]


class Operation(Node, frozen=True):
    """A chain of operators of equal precedence. It is flat, so a long chain does not increase the tree's depth."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


class Path(Node, frozen=True):
    """`base.field[index]`."""

    base: Node
    accessors: tuple[str | Node, ...]  # A field name, or an index expression.


class CacheRead(Node, frozen=True):
    """`Sink#lookup(keys)`, or another function of a cache sink."""

    sink: str  # Lower case.
    keys: tuple[Node, ...]


class Declaration(Node, frozen=True):
    """`name as type`."""

    name: str
    type: str
    fields: tuple[Declaration, ...] = ()  # Of a structure, or of an array of structures.
    default: Node | None = None
    default_text: str = ""


class TypedExpression(Node, frozen=True):
    """`value ? type`."""

    value: Node
    declaration: Declaration


class Assignment(Node, frozen=True):
    """`target = value`, or `local := value`."""

    target: Node
    value: Node
    text: str  # The source text of `value`, on one line.


class Statement(Struct, frozen=True):
    """`inputs operation(arguments, options) ~> name@(branches)`."""

    name: str
    operation: str  # Empty if parsing failed before the operation.
    inputs: tuple[str, ...] = ()
    arguments: tuple[Node, ...] = ()
    options: dict[str, Node] = {}  # By lower-case key.
    branches: tuple[str, ...] = ()
    cache_names: tuple[str, ...] = ()  # The cache sinks that its expressions read.
    argument_texts: tuple[str, ...] = ()  # The source text of each argument.
    error: ParseError | None = None

    def get_clauses(self, *names: str) -> list[DataFlowCall]:
        """Return the arguments that are calls of one of the lower-case `names`."""
        return [node for node in self.arguments if isinstance(node, DataFlowCall) and node.name in names]

    def get_clause_arguments(self, *names: str) -> list[Node]:
        """Return the arguments of every clause whose name is in `names`."""
        return [*clause.arguments for clause in self.get_clauses(*names)]

    def get_declarations(self, clause_name: str) -> list[Declaration]:
        """Return the `name as type` arguments of the clauses called `clause_name`."""
        return [node for node in self.get_clause_arguments(clause_name) if isinstance(node, Declaration)]


class Function(Struct, frozen=True):
    """A user-defined function. `body` refers to the arguments as `i1`, `i2` and so on."""

    name: str
    parameter_types: tuple[str, ...]
    return_type: str
    body: Node


class Script(Struct, frozen=True, eq=False):
    parameters: tuple[Declaration, ...] = ()
    statements: tuple[Statement, ...] = ()  # In topological order, unless the streams form a cycle.
    qualifiers: frozenset[str] = frozenset()  # Lower-case names by which an expression may refer to a stream.
    errors: tuple[ParseError, ...] = ()  # Errors outside any statement.
