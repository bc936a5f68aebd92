"""Constant folding: evaluates the expressions that build dynamic SQL, and the conditions that arguments determine.

A value is None for NULL, or text in which placeholders represent the parts that are known only at run time.
"""

import operator
import re
from collections.abc import Callable, Mapping

from adfdocs.languages.sql.rows.table import is_text_type
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    find_keyword,
    flatten_tokens,
    get_token,
    has_keyword,
    is_query,
    render_tokens,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import get_variable_key, split_name
from adfdocs.model import limits
from adfdocs.model.placeholders import (
    Cause,
    Placeholder,
    PlaceholderKind,
    find_placeholders,
    has_placeholders,
    intern_placeholder,
    render_placeholders,
)

SqlValue = str | None
VariableValues = Mapping[str, SqlValue]  # Keyed by `get_variable_key`.

_NUMBER_PATTERN = re.compile(r"-?\d{1,18}(\.\d{1,18})?")
_CURRENT_TIME_FUNCTIONS = frozenset(
    ["GETDATE", "GETUTCDATE", "SYSDATETIME", "SYSUTCDATETIME", "CURRENT_TIMESTAMP", "CURRENT_DATE"]
)
_TEXT_FUNCTIONS = frozenset(["LEFT", "RIGHT", "SUBSTRING", "CONCAT", "REPLACE", "TRIM", "LTRIM", "RTRIM", "PARSENAME"])
_BOOLEAN_VALUES = frozendict(true="1", false="0")
_COMPARISON_OPERATORS: frozendict[str, Callable[[float, float], bool]] = frozendict(
    {
        "=": operator.eq,
        "<>": operator.ne,
        "!=": operator.ne,
        "<": operator.lt,
        ">": operator.gt,
        "<=": operator.le,
        ">=": operator.ge,
    }
)


def _quote_name(name: str, quote: str = "[") -> str:
    opening, closing = ("[", "]") if quote in "[]" else (quote, quote)
    return opening + name.replace(closing, closing * 2) + closing


def _replace_substring(text: str, old: str, new: str) -> str:
    """Replace `old` with `new`, ignoring case. Raise ValueError if the result is unknown or could be too long."""
    if not old or has_placeholders(old) or len(text) // len(old) * len(new) > 100 * limits.MAX_CODE_LENGTH:
        raise ValueError
    return re.sub(re.escape(old), lambda _: new, text, flags=re.I)


def _format_template(template: str, *arguments: str) -> str:
    remaining_arguments = iter(arguments)
    formats = {"%I": '"{}"', "%L": "'{}'"}
    return re.sub("%[sdiIL]", lambda match: formats.get(match[0], "{}").format(next(remaining_arguments, "")), template)


# Functions that accept arguments with placeholders.
_PLACEHOLDER_SAFE_FUNCTIONS: frozendict[str, Callable[..., SqlValue]] = frozendict(
    QUOTENAME=_quote_name,
    QUOTE_IDENT=lambda name: _quote_name(name, '"'),
    QUOTE_LITERAL=lambda name: _quote_name(name, "'"),
    REPLACE=_replace_substring,
    FORMATMESSAGE=_format_template,
    UPPER=lambda text: text.upper(),
    LOWER=lambda text: text.lower(),
    TRIM=lambda text: text.strip(),
    LTRIM=lambda text: text.lstrip(),
    RTRIM=lambda text: text.rstrip(),
    TO_VARCHAR=lambda text: text,
    CONCAT_WS=lambda separator, *parts: separator.join(parts),
)
# Functions that require every character of their arguments to be known.
_LITERAL_ONLY_FUNCTIONS: frozendict[str, Callable[..., SqlValue]] = frozendict(
    CHAR=lambda code: chr(int(code) % 0xD800),
    NCHAR=lambda code: chr(int(code) % 0xD800),
    CHR=lambda code: chr(int(code) % 0xD800),
    SPACE=lambda count: " " * min(int(count), 100),
    LEN=lambda text: str(len(text.rstrip())),
    LEFT=lambda text, count: text[: int(count)],
    RIGHT=lambda text, count: text[max(len(text) - int(count), 0) :],
    SUBSTRING=lambda text, start, count: text[max(int(start) - 1, 0) : max(int(start) - 1 + int(count), 0)],
    CHARINDEX=lambda substring, text: str(text.lower().find(substring.lower()) + 1),
    NULLIF=lambda left, right: None if left.lower() == right.lower() else left,
    PARSENAME=lambda text, index: (*reversed(split_name(text)), None, None, None)[int(index) - 1] or None,
)


def evaluate_expression(tokens: Tokens, values: VariableValues) -> SqlValue:
    """Return the value of the expression `tokens`, with a placeholder for each part that `values` do not determine."""
    terms = split_tokens(tokens, "+", "||")
    if len(terms) == 1:
        return _evaluate_term(terms[0], values)
    term_values = [_evaluate_term(term, values) for term in terms]
    texts = [value for value in term_values if value is not None]
    if len(texts) < len(term_values) and tokens[0].dialect != "oracle":
        return None
    is_numeric = texts and all(map(_NUMBER_PATTERN.fullmatch, texts))
    has_text_operator = any(token.kind is TokenKind.STRING or token.word == "||" for token in tokens)
    if is_numeric and not has_text_operator and not all(_is_text_term(term, values) for term in terms):
        return f"{sum(map(float, texts)):.15g}"
    if terms and sum(map(len, texts)) < limits.MAX_CODE_LENGTH:
        return "".join(texts)
    return _create_expression_placeholder(tokens, {})


def get_type_key(key: str) -> str:
    """Return the key that is in an environment if the variable `key` is declared as text."""
    return f"{key} type"


def create_type_entry(key: str, sql_type: str) -> dict[str, SqlValue]:
    """Return the environment entry for a T-SQL variable `key` of type `sql_type`; only text needs one."""
    return {get_type_key(key): "text"} if key.startswith("@") and is_text_type(sql_type) else {}


def _is_text_term(tokens: Tokens, values: VariableValues) -> bool:
    """Return whether the operand `tokens` has a text type, so that `+` concatenates it even if it contains digits."""
    first, arguments = tokens[0], tokens[-1].children
    if len(tokens) == 1 and first.kind is TokenKind.GROUP:
        return all(_is_text_term(term, values) for term in split_tokens(arguments, "+"))
    if first.word in ("CAST", "TRY_CAST", "CONVERT", "TRY_CONVERT"):
        type_index = find_keyword(arguments, ("AS",)) + 1 if first.word.endswith("CAST") else 0
        return is_text_type(get_token(arguments, type_index).text)
    if first.word in ("ISNULL", "COALESCE") and arguments:
        return _is_text_term(arguments[: find_keyword(arguments, (",",)) or 1], values)
    is_text_variable = get_type_key(get_variable_key(first.text)) in values
    return is_text_variable or first.kind is TokenKind.STRING or first.word in _TEXT_FUNCTIONS


def _create_expression_placeholder(tokens: Tokens, values: VariableValues) -> str:
    """Return a placeholder for the expression `tokens`.

    Its kind is TIME if it depends only on the current time, as the suffix of a daily table does.
    """
    all_tokens = list(flatten_tokens(tokens))
    variable_text = "".join(values.get(get_variable_key(token.text)) or "" for token in all_tokens)
    input_kinds = {placeholder.kind for placeholder in find_placeholders(variable_text)}
    if any(token.word in _CURRENT_TIME_FUNCTIONS for token in all_tokens):
        input_kinds.add(PlaceholderKind.TIME)
    is_time = input_kinds == {PlaceholderKind.TIME} and not any(token.word == "SELECT" for token in all_tokens)
    kind = PlaceholderKind.TIME if is_time else PlaceholderKind.UNKNOWN
    text = render_placeholders(render_tokens(tokens))[:80]
    return intern_placeholder(Placeholder(kind, text, Cause.CODE, text))


def _evaluate_term(tokens: Tokens, values: VariableValues) -> SqlValue:
    token = tokens[0]
    if len(tokens) == 1:
        if token.kind in (TokenKind.STRING, TokenKind.NUMBER) or (
            token.kind is TokenKind.WORD and has_placeholders(token.text)
        ):
            return token.value
        if token.word in ("NULL", "TRUE", "FALSE"):
            return _BOOLEAN_VALUES.get(token.word.lower())
        if token.kind is TokenKind.GROUP and token.children:
            children = token.children
            if not is_query(token):
                return evaluate_expression(children, values)
            if children[0].word == "SELECT" and len(children) > 1 and not has_keyword(children, ("FROM",)):
                return evaluate_expression(children[1:], values)
        if (key := get_variable_key(token.text)) in values:
            return values[key]
    elif token.word == "-" and len(tokens) == 2 and tokens[1].kind is TokenKind.NUMBER:
        return "-" + tokens[1].text
    elif len(tokens) == 3 and tokens[1].word == "." and (key := f"{token.value}.{tokens[2].value}".lower()) in values:
        return values[key]  # A field of the record of a FOR loop.
    elif token.word == "CASE" and tokens[-1].word == "END":
        return _evaluate_case(tokens, values)
    elif get_token(tokens, 1).word in ("::", "COLLATE"):
        return _evaluate_term(tokens[:1], values)
    elif len(tokens) == 2 and tokens[1].kind is TokenKind.GROUP:
        try:
            return _evaluate_call(token, split_tokens(tokens[1].children), values)
        except ValueError, TypeError, LookupError:
            pass  # The function or its arguments are not supported.
    elif len(operands := split_tokens(tokens, "-")) == 2:
        left, right = (_evaluate_term(operand, values) or "" for operand in operands)
        if _NUMBER_PATTERN.fullmatch(left) and _NUMBER_PATTERN.fullmatch(right):
            return f"{float(left) - float(right):.15g}"
    return _create_expression_placeholder(tokens, values)


def _evaluate_call(function: Token, arguments: list[Tokens], values: VariableValues) -> SqlValue:
    """Return the result of `function` for `arguments`. Raise ValueError, TypeError or LookupError if it is unknown."""
    name = function.word
    if name in ("CAST", "TRY_CAST"):
        return evaluate_expression(arguments[0][: find_keyword(arguments[0], ("AS",))], values)
    if name in ("CONVERT", "TRY_CONVERT") and len(arguments) == 2:
        return evaluate_expression(arguments[1], values)
    if name in ("IIF", "IFF", "IF"):
        outcome = evaluate_condition(arguments[0], values)
        if outcome is None:
            raise ValueError
        return evaluate_expression(arguments[1 if outcome else 2], values)
    argument_values = [evaluate_expression(argument, values) for argument in arguments]
    texts = [value for value in argument_values if value is not None]
    if name in ("ISNULL", "COALESCE", "NVL", "IFNULL"):
        return texts[0] if texts else None
    if name == "CONCAT" and sum(map(len, texts)) <= limits.MAX_CODE_LENGTH:
        return "".join(texts)
    if name == "FORMAT" and function.dialect != "tsql":
        return _format_template(*texts)
    if name in _PLACEHOLDER_SAFE_FUNCTIONS or any(map(has_placeholders, texts)):
        implementation = _PLACEHOLDER_SAFE_FUNCTIONS[name]
    else:
        implementation = _LITERAL_ONLY_FUNCTIONS[name]
    result = implementation(*texts) if len(texts) == len(argument_values) else None
    if result and len(result) > limits.MAX_CODE_LENGTH:
        raise ValueError
    return result


def _evaluate_case(tokens: Tokens, values: VariableValues) -> SqlValue:
    body = tokens[1:-1]
    when_index, else_index = find_keyword(body, ("WHEN",)), find_keyword(body, ("ELSE",))
    case_operand = body[:when_index]
    for clause in split_tokens(body[when_index:else_index], "WHEN"):
        then_index = find_keyword(clause, ("THEN",))
        if case_operand:
            outcome = _evaluate_comparison(case_operand, "=", clause[:then_index], values)
        else:
            outcome = evaluate_condition(clause[:then_index], values)
        if outcome is None:
            # If every result is empty or starts with whitespace, the CASE appends an optional clause.
            # The space keeps its placeholder out of the name that precedes it.
            results = (
                evaluate_expression(part[find_keyword(part, ("THEN",)) + 1 :] or part, values)
                for part in split_tokens(body[when_index:], "WHEN", "ELSE")
            )
            separator = " " if all(not (result or "")[:1].strip() for result in results) else ""
            return separator + _create_expression_placeholder(tokens, {})
        if outcome:
            return evaluate_expression(clause[then_index + 1 :], values)
    return evaluate_expression(body[else_index + 1 :], values) if else_index < len(body) else None


def evaluate_condition(tokens: Tokens, values: VariableValues) -> bool | None:
    """Return whether the condition `tokens` is true, or None if `values` do not determine it."""
    for keyword, short_circuit_outcome in (("OR", True), ("AND", False)):
        operands = split_tokens(tokens, keyword)
        if len(operands) > 1 and not has_keyword(tokens, ("BETWEEN",)):
            outcomes = [evaluate_condition(operand, values) for operand in operands]
            if short_circuit_outcome in outcomes:
                return short_circuit_outcome
            return None if None in outcomes else not short_circuit_outcome
    if get_token(tokens, 0).word == "NOT" and get_token(tokens, 1).word != "NOT":
        # The negation of a comparison with NULL is not true either.
        has_null = any(values.get(get_variable_key(token.text), "") is None for token in flatten_tokens(tokens))
        outcome = None if has_null else evaluate_condition(tokens[1:], values)
        return None if outcome is None else not outcome
    if len(tokens) == 1 and tokens[0].kind is TokenKind.GROUP:
        return None if is_query(tokens[0]) else evaluate_condition(tokens[0].children, values)
    operator_index = find_keyword(tokens, (*_COMPARISON_OPERATORS, "IS", "IN", "NOT", "AND", "OR"))
    left, words = tokens[:operator_index], tuple(token.word for token in tokens[operator_index:])
    if words in (("IS", "NULL"), ("IS", "NOT", "NULL")):
        value = evaluate_expression(left, values)
        if value and has_placeholders(value):
            return None
        return value is not None if "NOT" in words else value is None
    if words in (("IN", ""), ("NOT", "IN", "")) and not is_query(tokens[-1]):
        outcomes = [_evaluate_comparison(left, "=", item, values) for item in split_tokens(tokens[-1].children)]
        if None in outcomes or evaluate_expression(left, values) is None:
            return None
        return not any(outcomes) if "NOT" in words else any(outcomes)
    if words and words[0] in _COMPARISON_OPERATORS:
        return _evaluate_comparison(left, words[0], tokens[operator_index + 1 :], values)
    return None


def _evaluate_comparison(left: Tokens, symbol: str, right: Tokens, values: VariableValues) -> bool | None:
    left_value, right_value = evaluate_expression(left, values), evaluate_expression(right, values)
    if has_placeholders(left_value or "") or has_placeholders(right_value or ""):
        return None
    if left_value is None or right_value is None:
        return False
    left_text, right_text = _normalize_operand(left_value), _normalize_operand(right_value)
    if _NUMBER_PATTERN.fullmatch(left_text) and _NUMBER_PATTERN.fullmatch(right_text):
        return _COMPARISON_OPERATORS[symbol](float(left_text), float(right_text))
    if symbol not in ("=", "<>", "!="):
        return None
    if left_text != right_text and left_text[:1].isdigit() and right_text[:1].isdigit():
        return None  # They may be one date in two formats.
    return left_text == right_text if symbol == "=" else left_text != right_text


def _normalize_operand(value: str) -> str:
    text = value.rstrip().lower()
    return _BOOLEAN_VALUES.get(text, text)
