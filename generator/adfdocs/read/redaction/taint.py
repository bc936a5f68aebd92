"""Taint analysis: how values reach parameters and variables, so that a credential can be traced back to literals."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from adfdocs.model.definitions import Definition, DefinitionKind
from adfdocs.model.json import Json, JsonObject, get_objects, get_text, get_value
from adfdocs.read.redaction.names import NameCategory, classify_name

# `.name` or `['name']`, with one group for each form.
_MEMBER_ACCESS = r"(?:\s*\??\.\s*([\w-]+)|\s*\??\[\s*'([^']*)'\s*\])"
_SYMBOL_REFERENCE = re.compile(
    rf"(?:pipeline\(\s*\)\s*\??(?:\.\s*|\[\s*')(parameters|globalParameters|libraryVariables)(?:'\s*\])?"
    rf"{_MEMBER_ACCESS}"
    rf"|(?:dataset|linkedService)\(\s*\){_MEMBER_ACCESS}|variables\(\s*'([^']*)'\s*\)|\b(item)\(\s*\))"
    r"((?:\)*\??(?:\.[\w-]+|\[[^\[\]]*\]))*+)",
    re.I,
)
_SECRET_NAME = re.compile(r"secret[_ -]?name", re.I)
_KINDS_BY_REFERENCE_TYPE = frozendict(
    datasetreference=DefinitionKind.DATASET,
    linkedservicereference=DefinitionKind.LINKED_SERVICE,
    dataflowreference=DefinitionKind.DATAFLOW,
    pipelinereference=DefinitionKind.PIPELINE,
)
_KINDS_BY_PARENT_KEY = frozendict(
    inputs=DefinitionKind.DATASET,
    outputs=DefinitionKind.DATASET,
    dataset=DefinitionKind.DATASET,
    dataflow=DefinitionKind.DATAFLOW,
    flowlet=DefinitionKind.DATAFLOW,
    linkedservicename=DefinitionKind.LINKED_SERVICE,
    linkedservice=DefinitionKind.LINKED_SERVICE,
)

type JsonPath = tuple[str | int, ...]
type DefinitionKey = tuple[DefinitionKind, str]  # The kind and the lower-case name.


class Symbol(NamedTuple):
    """A parameter or variable. All fields are in lower case."""

    owner_kind: str  # The kind of the definition that declares it; empty for a global parameter.
    owner_name: str
    namespace: str  # `parameters`, `variables`, `libraryvariables` or `item`.
    name: str


class SymbolReference(NamedTuple):
    symbol: Symbol
    member: str = ""  # The last property accessed on it, at any depth; empty if its whole value is used.


class JsonNode(NamedTuple):
    """The position of a value in the JSON of `owner`. The value is `container[key]`."""

    owner: Definition
    container: Json
    key: str | int
    container_path: JsonPath


def create_symbol(owner: Definition, namespace: str, name: str) -> Symbol:
    return Symbol(owner.kind, owner.name.lower(), namespace.lower(), name.lower())


def create_global_symbol(name: str) -> Symbol:
    return Symbol("", "", "parameters", name.lower())


def find_references(expression: str, owner: Definition) -> Iterator[SymbolReference]:
    """Yield the references to parameters, variables and `item()` in `expression`, which is part of `owner`."""
    for match in _SYMBOL_REFERENCE.finditer(expression):
        pipeline_namespace, *parameter_names, variable_name, item_keyword, access_chain = match.groups("")
        name = "".join(parameter_names) or variable_name  # At most one of these groups matched.
        member_accesses = re.findall(_MEMBER_ACCESS, access_chain)
        member = "".join(member_accesses[-1]) if member_accesses else ""
        if pipeline_namespace.lower() == "globalparameters":
            yield SymbolReference(create_global_symbol(name), member)
        else:
            namespace = "variables" if variable_name else (pipeline_namespace or item_keyword or "parameters")
            yield SymbolReference(create_symbol(owner, namespace, name), member)


def find_credential_references(subexpressions: list[str], owner: Definition) -> list[SymbolReference]:
    """Return the references in `subexpressions`, which together compute a credential, whose values must be masked.

    The name of a secret is exempt, and so is an address among several values, as in `account:signature`.
    """

    def is_exempt(reference: SymbolReference) -> bool:
        name = reference.member or reference.symbol.name
        if classify_name(name) is not NameCategory.HARMLESS:
            return False
        return len(subexpressions) > 1 or _SECRET_NAME.search(name) is not None

    references = [*find_references(subexpression, owner) for subexpression in subexpressions]
    return [reference for reference in references if not is_exempt(reference)]


def resolve_callee(call: JsonObject, parent_key: str) -> DefinitionKey | None:
    """Return the definition that receives the `parameters` of the object `call`, which is under `parent_key`."""
    if name := get_text(call, "referenceName"):
        reference_type = get_text(call, "type").lower()
        kind = _KINDS_BY_REFERENCE_TYPE.get(reference_type) or _KINDS_BY_PARENT_KEY.get(parent_key.lower())
        return (kind, name.lower()) if kind else None
    name = get_text(call, "pipeline", "referenceName") or get_text(call, "pipelineReference", "referenceName")
    return (DefinitionKind.PIPELINE, name.lower()) if name else None


def resolve_stream_callee(dataflow: Definition | None, stream_name: str) -> DefinitionKey | None:
    """Return the dataset or linked service of the source or sink `stream_name` in `dataflow`."""
    type_properties = get_value(dataflow.properties, "typeProperties") if dataflow else None
    for endpoint in (*get_objects(type_properties, "sources"), *get_objects(type_properties, "sinks")):
        if get_text(endpoint, "name").lower() == stream_name.lower():
            dataset = resolve_callee(get_value(endpoint, "dataset"), "dataset")
            return dataset or resolve_callee(get_value(endpoint, "linkedService"), "linkedService")
    return None
