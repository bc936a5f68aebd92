"""Python's `re` module, evaluated if the pattern and the subject are known."""

import re
from dataclasses import dataclass
from functools import partial
from typing import override

from adfdocs.languages.notebook.builtins import CallHandler, try_builtin
from adfdocs.languages.notebook.unlisted_names import UnlistedName
from adfdocs.languages.notebook.values import (
    OpaqueObject,
    PythonCall,
    Value,
    derive_unknown,
    enforce_size_limit,
    is_plain_data,
    to_text,
)
from adfdocs.languages.regexes import compile_safe_regex
from adfdocs.model import limits
from adfdocs.model.errors import EvaluationError

# The parameters of each function that follow `pattern`. The methods of a compiled pattern have no `flags`.
_PARAMETER_NAMES = frozendict(
    {
        **dict.fromkeys(("search", "match", "fullmatch", "findall", "finditer"), ("string", "flags")),
        "split": ("string", "maxsplit", "flags"),
        "sub": ("repl", "string", "count", "flags"),
    }
)
_SUPPORTED_FLAGS = re.ASCII | re.IGNORECASE | re.MULTILINE | re.DOTALL | re.VERBOSE | re.UNICODE
REGEX_FLAGS = frozendict({f"re.{name}": flag.value for name, flag in re.RegexFlag.__members__.items()})


@dataclass(eq=False)
class _Match(OpaqueObject):
    match: re.Match[str]
    truth_value = True

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name not in ("group", "groups", "groupdict", "start", "end", "span"):
            return super().call_method(name, call)
        return try_builtin(f"{name}()", getattr(self.match, name), *call.arguments)

    @override
    def get_item(self, key: Value) -> Value:
        return try_builtin("group()", self.match.group, key)


@dataclass(eq=False)
class _Pattern(OpaqueObject):
    pattern: Value
    flags: Value

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name not in _PARAMETER_NAMES or len(call.arguments) >= len(_PARAMETER_NAMES[name]):
            return super().call_method(name, call)
        keywords = call.keywords | {"flags": self.flags}
        return _call_function(name, PythonCall(call.context, [self.pattern, *call.arguments], keywords))


def _call_function(name: str, call: PythonCall) -> Value:
    arguments = dict(zip(("pattern", *_PARAMETER_NAMES[name]), call.arguments, strict=False)) | call.keywords
    if isinstance(compiled := arguments.get("pattern"), _Pattern):
        arguments |= {"pattern": compiled.pattern, "flags": compiled.flags}
    if name == "sub" and isinstance(arguments.get("string"), UnlistedName):  # A normalisation, like `replace`.
        return arguments["string"]
    try:
        return _apply_regex(name, arguments)
    except EvaluationError:
        return derive_unknown(f"re.{name}()", [OpaqueObject(), *call.all_arguments])


def _apply_regex(name: str, arguments: dict[str, Value]) -> Value:
    """Return the result of the function `name` of `re`; raise `EvaluationError` if it is unknown."""
    pattern, subject, replacement = arguments.get("pattern"), arguments.get("string"), arguments.get("repl", "")
    flags, count = arguments.get("flags", 0), arguments.get("count", arguments.get("maxsplit", 0))
    has_valid_types = isinstance(pattern, str) and isinstance(subject, str) and isinstance(replacement, str)
    if not (has_valid_types and isinstance(flags, int) and isinstance(count, int) and is_plain_data(arguments)):
        raise EvaluationError("`pattern`, `string` and `repl` must be known strings, and `flags` a known integer")
    subject = to_text(subject)
    if (len(subject) + 1) * len(replacement) * (1 + replacement.count("\\")) > limits.MAX_VALUE_LENGTH:
        raise EvaluationError(f"the result length could exceed the limit of {limits.MAX_VALUE_LENGTH}")
    regex = compile_safe_regex(to_text(pattern), subject, flags & _SUPPORTED_FLAGS)
    try:
        if name == "sub":
            return enforce_size_limit(regex.sub(replacement, subject, count))
        if name == "split":
            return enforce_size_limit(regex.split(subject, count))
    except (re.PatternError, IndexError, OverflowError) as error:
        raise EvaluationError(f"invalid replacement or count: {error}") from error
    if name == "findall":
        return enforce_size_limit([list(item) if isinstance(item, tuple) else item for item in regex.findall(subject)])
    if name == "finditer":
        return enforce_size_limit([_Match(match) for match in regex.finditer(subject)])
    match = getattr(regex, name)(subject)
    return match and _Match(match)


REGEX_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        **{f"re.{name}": partial(_call_function, name) for name in _PARAMETER_NAMES},
        "re.compile": lambda call: _Pattern(call.get_argument(0, "pattern"), call.get_argument(1, "flags", default=0)),
        "re.escape": lambda call: try_builtin("re.escape()", re.escape, *call.arguments),
    }
)
