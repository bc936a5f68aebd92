"""Parsing of the settings that select the schema of unqualified names."""

from adfdocs.languages.sql.syntax.lexer import Tokens, get_token, skip_keywords, split_tokens

_IMPLICIT_SCHEMAS = ("", "$user", "pg_catalog", "pg_temp", "default", "from")  # The last as in `FROM CURRENT`.


def read_search_path(tokens: Tokens) -> tuple[str, ...] | None:
    """Return the schemas that `tokens`, a statement or a routine's header, select for unqualified names.

    The result is None unless they contain `SET search_path`, `SET [CURRENT] SCHEMA` or `SET CURRENT_SCHEMA`.
    """
    for index, token in enumerate(tokens):
        if token.word != "SET":
            continue
        setting_index = skip_keywords(tokens, index + 1, ("SESSION", "LOCAL", "CURRENT"))
        setting = get_token(tokens, setting_index).word
        is_session_setting = tokens[0].word != "ALTER" or get_token(tokens, 1).word == "SESSION"
        if is_session_setting and (setting in ("SEARCH_PATH", "CURRENT_SCHEMA") or (setting, index) == ("SCHEMA", 0)):
            items = split_tokens(tokens[skip_keywords(tokens, setting_index + 1, ("=", "TO")) :])
            last_index = next((position for position, item in enumerate(items) if len(item) > 1), len(items))
            names = [*item[0].value.split(",") for item in items[: last_index + 1]]
            return tuple(name for text in names if (name := text.strip(' "')).lower() not in _IMPLICIT_SCHEMAS)
    return None
