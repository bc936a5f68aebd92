"""One execution of a package: the values of its variables and parameters, and its connection managers' settings."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from adfdocs.languages.effects import Diagnostic, Effects
from adfdocs.languages.relation import Relation
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.ssis.document import Element
from adfdocs.languages.ssis.expressions import Value, create_date_placeholder, evaluate_expression
from adfdocs.model import limits
from adfdocs.model.errors import ParseError
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import Cause, create_unknown

VariableScope = ChainMap[str, Element]  # Variable declarations, by lowercase qualified name.
# The source of a variable's value: an expression, a loop's enumerator, or None if it is known only at run time.
_Assignment = str | Element | None

_VARIANT_DATE_TYPE = "7"  # Used by variables and package parameters.
_DOTNET_DATE_TYPE = "16"  # Used by project parameters.
_ASSIGNMENT_PATTERN = re.compile(r"\s*@\[([^\]]*)\]\s*=(.*)", re.S)


class PackageSource(NamedTuple):
    """A parsed package or project file."""

    name: str
    file: str | None
    root: Element


class ConnectionManager(NamedTuple):
    """A connection manager, with its property expressions and the caller's overrides applied."""

    name: str
    kind: str  # Uppercase, for example OLEDB, FLATFILE or ADO.NET:SYSTEM.DATA.SQLCLIENT.
    settings: dict[str, str]  # By lowercase property name.
    has_reliable_address: (
        bool  # False if an environment or a configuration, which are not read, may override its address.
    )


class PackageHost(Protocol):
    """Resolves a package's connections, paths and child packages against the inputs."""

    def connect_database(self, manager: ConnectionManager) -> SqlInterpreter | None: ...
    def resolve_file(self, manager: ConnectionManager | None, path: str = "") -> Location | None: ...
    def find_child_package(self, path: str, parent: PackageSource) -> PackageSource | None: ...
    def get_project_documents(self, package: PackageSource) -> Sequence[Element]:
        """Return the root elements of the connection manager and parameter files in the project of `package`."""


@dataclass
class PackageOverrides:
    """The values that the caller of a package sets. All keys are lowercase."""

    values: dict[str, Value] = field(default_factory=dict)  # By `$package::x`, `$project::x` or `user::x`.
    managers: dict[str, dict[str, str]] = field(default_factory=dict)  # By connection manager, then by property.
    project_managers: dict[str, dict[str, str]] = field(default_factory=dict)  # The subset that child packages inherit.
    is_configured: bool = False  # True if the caller specifies an environment or a configuration file.


class PackageContext:
    """The state of one execution of the package `source`."""

    def __init__(self, source: PackageSource, host: PackageHost, overrides: PackageOverrides, effects: Effects) -> None:
        self.source, self.host, self.overrides, self.effects = source, host, overrides, effects
        self.cached_rows: dict[str, Relation] = {}  # By the name of a cache connection manager.
        project_documents = host.get_project_documents(source)
        project_managers = [document for document in project_documents if document.tag == "ConnectionManager"]
        self._manager_elements = {
            key.lower(): manager
            for manager in (*project_managers, *source.root.find_children("ConnectionManager"))
            for key in (manager["DTSID"], manager["ObjectName"], manager["refId"])
        }
        # A task references a project connection manager only by ID; a data flow in the same package also has its name.
        self._manager_names_by_id = {
            _normalize_reference(element["connectionManagerID"]).lower(): _normalize_reference(
                element["connectionManagerRefId"]
            )
            for element in source.root.iter_elements()
            if element.tag == "connection" and element["connectionManagerID"] and element["connectionManagerRefId"]
        }
        self._initial_values: dict[str, Value] = {}
        for parameter in [*document.find_children("Parameter") for document in project_documents]:
            self._initial_values[f"$project::{parameter['Name']}".lower()] = _get_parameter_value(parameter)
        for parameter in source.root.find_children("PackageParameter"):
            self._initial_values[f"$package::{parameter['ObjectName']}".lower()] = _get_parameter_value(parameter)
        self._initial_values |= overrides.values
        self._assignments = _collect_assignments(source.root)
        self._resolved_variables: dict[Element, Value] = {}
        self._expression_depth = 0

    def add_diagnostic(self, code: str, message: str) -> None:
        self.effects.diagnostics.append(Diagnostic(code, f"`{self.source.name}`: {message}", file=self.source.file))

    @staticmethod
    def create_scope(container: Element, parent_scope: VariableScope) -> VariableScope:
        """Return `parent_scope` extended with the variables that `container` declares."""
        declarations = {
            f"{variable['Namespace']}::{variable['ObjectName']}".lower(): variable
            for variable in container.find_children("Variable")
        }
        return parent_scope.new_child(declarations)

    def get_variable(self, name: str, scope: VariableScope) -> Value:
        """Return the value of the variable or parameter `name`, or a placeholder if it is known only at run time."""
        key = _get_variable_key(name)
        if key == "system::packagename":
            return self.source.name
        if key.startswith("system::"):
            return create_date_placeholder(name) if "time" in key else _create_variable_placeholder(name)
        declaration = scope.get(key)
        if declaration is None:
            return self._initial_values.get(key, _create_variable_placeholder(name))
        if declaration not in self._resolved_variables:
            # A circular reference resolves to this placeholder.
            self._resolved_variables[declaration] = _create_variable_placeholder(name)
            self._resolved_variables[declaration] = self._resolve_variable(key, name, declaration, scope)
        return self._resolved_variables[declaration]

    def _resolve_variable(self, key: str, name: str, declaration: Element, scope: VariableScope) -> Value:
        """Return the value of a declared variable. Its saved value is ignored if any task assigns to it."""
        saved_value, assignments = declaration.find_child("VariableValue"), self._assignments.get(key, [])
        if declaration["EvaluateAsExpression"].lower() in ("true", "-1"):
            return self._evaluate_expression(declaration["Expression"], scope)
        if saved_value["DataType"] == _VARIANT_DATE_TYPE:
            return create_date_placeholder(name)
        if not assignments:
            return self._initial_values.get(key, saved_value.text)
        assignment = assignments[0]
        if len(assignments) > 1 or assignment is None:
            return _create_variable_placeholder(name)
        if isinstance(assignment, str):
            return self._evaluate_expression(assignment, scope)
        return self._get_enumerated_file(name, assignment, scope)

    def _get_enumerated_file(self, variable_name: str, enumerator: Element, scope: VariableScope) -> Value:
        """Return the file pattern that the Foreach File `enumerator` assigns to `variable_name`."""
        settings = {**element.attributes for element in enumerator.iter_elements() if element.tag == "FEFEProperty"}
        settings |= self.evaluate_property_expressions(enumerator, scope)
        directory, pattern = settings.get("Directory") or settings.get("Folder"), settings.get("FileSpec", "*")
        if not directory:
            return _create_variable_placeholder(variable_name)
        retrieval_type = settings.get("FileNameRetrievalType", "0")
        if retrieval_type == "0":  # Fully qualified.
            return f"{directory}\\{pattern}"
        if retrieval_type == "1":  # Name and extension.
            return pattern
        return pattern.rpartition(".")[0] or pattern

    def _evaluate_expression(self, text: str, scope: VariableScope) -> Value:
        """Return the value of `text`, or a placeholder if it is malformed or exceeds the depth limit."""
        if self._expression_depth > limits.MAX_CALL_DEPTH // 2:
            return create_unknown("an expression", Cause.LIMIT)
        self._expression_depth += 1
        try:
            return evaluate_expression(text, lambda name: self.get_variable(name, scope))
        except ParseError, RecursionError:
            return create_unknown(text[:80], Cause.CODE)
        finally:
            self._expression_depth -= 1

    def evaluate_property_expressions(self, owner: Element, scope: VariableScope) -> dict[str, str]:
        """Return the properties of `owner` that expressions set; they override the saved values."""
        return {
            expression["Name"]: str(self._evaluate_expression(expression.text, scope))
            for expression in owner.find_children("PropertyExpression")
        }

    def resolve_manager(self, *references: str) -> ConnectionManager:
        """Return the connection manager that one of `references` identifies by ID, path or name.

        If it is not among the inputs, the result has only its name and the caller's overrides.
        """
        keys = [_normalize_reference(reference) for reference in references if reference]
        elements = (self._manager_elements[key.lower()] for key in keys if key.lower() in self._manager_elements)
        element = next(elements, Element(""))
        fallback_name = self._manager_names_by_id.get(keys[0].lower(), keys[0]) if keys else "connection"
        name = element["ObjectName"] or fallback_name
        package_scope = self.create_scope(self.source.root, ChainMap())
        properties = element.object_data.attributes | self.evaluate_property_expressions(element, package_scope)
        overrides = self.overrides.managers.get(name.lower(), {})
        settings = {key.lower(): value for key, value in properties.items()}
        settings = overrides if "connectionstring" in overrides else settings | overrides
        is_overridden = bool(overrides.keys() & {"connectionstring", "servername"})
        is_configured = self.overrides.is_configured or bool(self.source.root.find_children("Configuration"))
        return ConnectionManager(name, element["CreationName"].upper(), settings, is_overridden or not is_configured)


def _normalize_reference(reference: str) -> str:
    """Return the name in `Package.ConnectionManagers[name]`, or the ID in `id:external`."""
    return re.sub(r"^\w+\.ConnectionManagers\[(.*)\]$|:external$", r"\1", reference)


def _get_variable_key(name: str) -> str:
    """Return `name` in lowercase, qualified with the `user` namespace if it has none."""
    return (name if "::" in name else f"user::{name}").strip().lower()


def _create_variable_placeholder(name: str) -> str:
    return create_unknown(f"@[{name}]", Cause.CODE)


def _get_parameter_value(declaration: Element) -> Value:
    """Return the default value of a package or project parameter; a date or a sensitive value is a placeholder."""
    settings = declaration.find_child("Properties").attributes | declaration.attributes
    name = settings.get("ObjectName") or settings.get("Name", "")
    date_type = _VARIANT_DATE_TYPE if declaration.tag == "PackageParameter" else _DOTNET_DATE_TYPE
    if settings.get("DataType") == date_type:
        return create_date_placeholder(name)
    if settings.get("Sensitive", "").lower() in ("1", "true"):
        return create_unknown(name, Cause.SECRET, name)
    return settings.get("ParameterValue") or settings.get("Value") or _create_variable_placeholder(name)


def _collect_assignments(root: Element) -> dict[str, list[_Assignment]]:
    """Return the assignments to each variable in the package `root`, by variable key."""
    assignments: defaultdict[str, list[_Assignment]] = defaultdict(list)
    for element in root.iter_elements():
        if element.tag == "Executable":
            for mapping in element.find_children("ForEachVariableMapping"):
                assignments[_get_variable_key(mapping["VariableName"])].append(element.find_child("ForEachEnumerator"))
        if element.tag == "ExpressionTask" and (match := _ASSIGNMENT_PATTERN.match(element["Expression"])):
            assignments[_get_variable_key(match[1])].append(match[2])
        names = element["ReadWriteVariables"].split(",") + re.findall(r"@\[?([\w:]+)", element["AssignExpression"])
        if element.tag == "ResultBinding" or element["ParameterDirection"] in ("Output", "ReturnValue"):
            names.append(element["DtsVariableName"])
        if element.tag == "property" and element["name"] in ("ReadWriteVariables", "VariableName"):
            names += element.text.split(",")
        for name in filter(None, names):
            assignments[_get_variable_key(name)].append(None)
    return assignments
