"""Splits the dialects whose statements end in semicolons: Snowflake, PL/SQL, PL/pgSQL, BigQuery, MySQL and Spark."""

import re

from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    create_token,
    find_keyword,
    flatten_tokens,
    get_token,
    tokenize_sql,
)
from adfdocs.languages.sql.syntax.nodes import (
    Branch,
    BranchClause,
    Loop,
    Node,
    Routine,
    Statement,
    TokenCursor,
    TryBlock,
)

_BLOCK_TERMINATORS = frozenset(["END", "ELSE", "ELSEIF", "ELSIF", "WHEN", "EXCEPTION", "UNTIL"])
# After BEGIN, these words start a transaction instead of a block.
_TRANSACTION_WORDS = frozenset(["TRANSACTION", "TRAN", "WORK", "NAME", "ISOLATION", ";"])
_ROUTINE_KEYWORDS = ("PROCEDURE", "FUNCTION", "TRIGGER", "PACKAGE")
_NON_ROUTINE_KEYWORDS = ("TABLE", "VIEW", "AS", ";", "INDEX", "SCHEMA")
_DECLARE_SECTION_DIALECTS = frozenset(["oracle", "snowflake", "postgres", "redshift"])
_NON_SQL_LANGUAGES = frozenset(["JAVASCRIPT", "PYTHON", "JAVA", "SCALA", "C", "PLPYTHON3U", "PLPYTHONU", "PLV8", "JS"])
# These keywords can start the body of a routine without a preceding AS or IS.
_BODY_START_KEYWORDS = ("BEGIN", "RETURN", "SELECT", "INSERT", "UPDATE", "DELETE", "CALL")

_WORD_PATTERN = re.compile(r"[\w$#]+")
_FORALL_VERBS = ("INSERT", "UPDATE", "DELETE", "MERGE", "EXECUTE")


class BlockSplitter(TokenCursor):
    """Parses the tokens of one batch into nodes."""

    def parse_batch(self) -> list[Node]:
        nodes: list[Node] = []
        self._last_begin_offset = max((token.start for token in self.tokens if token.word == "BEGIN"), default=-1)
        while self.index < len(self.tokens):
            nodes += self._parse_nodes()
            self.index += 1  # Skip an unmatched block terminator.
        return nodes

    def _parse_nodes(self) -> list[Node]:
        """Parse up to the next block terminator, without consuming it."""
        nodes: list[Node] = []
        while self.index < len(self.tokens) and self.peek_token().word not in _BLOCK_TERMINATORS:
            if not self.accept_words(";"):
                with self:
                    nodes += self._parse_node()
        return nodes

    def _read_until(self, *terminators: str) -> Tokens:
        """Return the tokens before the next semicolon or the first of `terminators`, and advance past that token."""
        start = end = self.index
        while end < len(self.tokens) and self.tokens[end].word != ";":
            end += 1
            if terminators and self.tokens[end - 1].word in terminators:
                offset = find_keyword(self.tokens[start:end], terminators)
                if offset < end - start:
                    end = start + offset
                    break
        self.index = end + 1
        return self.tokens[start:end]

    def _parse_node(self) -> list[Node]:
        token, line = self.peek_token(), self.current_line
        word = token.word
        if token.kind is TokenKind.WORD and self.peek_token(1).word == ":":  # `label:`
            self.index += 2
        elif self.accept_words("<", "<"):  # `<<label>>`
            self.index += 3
        elif word == "DECLARE" and token.dialect in _DECLARE_SECTION_DIALECTS and self._has_following_block():
            self.index += 1
            return self._parse_declarations()
        elif word == "BEGIN" and self.peek_token(1).text and self.peek_token(1).word not in _TRANSACTION_WORDS:
            return self._parse_block()
        elif word in ("IF", "CASE"):
            return [self._parse_branch()]
        elif word in ("FOR", "FOREACH", "WHILE", "LOOP", "REPEAT"):
            header = [] if self.accept_words("REPEAT") else self._read_until("LOOP", "DO")
            body = self._parse_nodes()
            self._read_until()
            return [Loop(header, body, line)]
        elif word == "FORALL":  # The bounds select no rows; the statement after them runs for every element.
            tokens = self._read_until()
            return [Statement(tokens[find_keyword(tokens, _FORALL_VERBS) :] or tokens, line, self.text)]
        elif word == "CREATE" and (keyword_offset := self._find_routine_keyword()):
            return self._parse_routine(keyword_offset)
        else:
            return [Statement(self._read_until(), line, self.text)]
        return []

    def _has_following_block(self) -> bool:
        return self.peek_token().start < self._last_begin_offset

    def _parse_declarations(self) -> list[Node]:
        """Parse a DECLARE section into its nested routines and one DECLARE statement per variable."""
        nodes: list[Node] = []
        while self.index < len(self.tokens) and self.peek_token().word not in ("BEGIN", "END"):
            line = self.current_line
            if self.peek_token().word in ("PROCEDURE", "FUNCTION"):
                with self:
                    nodes += self._parse_routine(0)
            elif not self.accept_words("DECLARE") and (tokens := self._read_until()):
                nodes.append(Statement([create_token("DECLARE"), *tokens], line))
        return nodes

    def _parse_block(self) -> list[Node]:
        line = self.current_line
        self.index += 1
        self.accept_words("ATOMIC")
        body = self._parse_nodes()
        handlers = []
        if self.accept_words("EXCEPTION"):
            while self.peek_token().word == "WHEN":
                self._read_until("THEN")
                handlers += self._parse_nodes()
        self._read_until()
        return [TryBlock(body, handlers, line)] if handlers else body

    def _parse_branch(self) -> Branch:
        line, clauses = self.current_line, []
        case_operand = self._read_until("WHEN") if self.accept_words("CASE") else None
        if case_operand is not None:
            self.index -= 1
        while self.peek_token().word in ("IF", "ELSEIF", "ELSIF", "WHEN"):
            self.index += 1
            condition = self._read_until("THEN")
            if case_operand:
                condition = [*case_operand, create_token("="), *condition]
            clauses.append(BranchClause(condition, self._parse_nodes()))
        if self.accept_words("ELSE"):
            clauses.append(BranchClause(None, self._parse_nodes()))
        self._read_until()
        return Branch(tuple(clauses), line)

    def _find_routine_keyword(self) -> int:
        """Return the offset from the current CREATE to its routine keyword, or 0 if it creates no routine."""
        for offset in range(1, 10):
            word = self.peek_token(offset).word
            if word in _ROUTINE_KEYWORDS:
                return offset
            if word in _NON_ROUTINE_KEYWORDS and self.peek_token(offset + 1).word != "FUNCTION":
                break
        return 0

    def _parse_routine(self, keyword_offset: int) -> list[Node]:
        start, line = self.index, self.current_line
        self.index = header_start = start + keyword_offset
        while self.index < len(self.tokens) and not self._is_body_start():
            self.index += 1
        header = self.tokens[header_start : self.index]
        body_index = self.index + 1
        body = self._parse_routine_body()
        if get_token(self.tokens, body_index).kind is TokenKind.STRING:  # Options may also follow a quoted body.
            header = [*header, *self.tokens[body_index + 1 : self.index - 1]]
        if header[0].word == "PACKAGE":
            return _qualify_package_routines(header, body)
        if _has_non_sql_language(self.tokens[start : self.index]):
            return [Routine(header, None, line, self.get_source_text(start))]
        return [Routine(header, body, line, self.get_source_text(start))] if body else []

    def _is_body_start(self) -> bool:
        token = self.peek_token()
        if token.word in ("AS", "IS"):
            return self.peek_token(-1).word != "EXECUTE"
        return token.word == ";" or (token.word in _BODY_START_KEYWORDS and token.dialect != "oracle")

    def _parse_routine_body(self) -> list[Node]:
        has_introducer = self.accept_words("AS") or self.accept_words("IS")
        token, line = self.peek_token(), self.current_line
        if self.accept_words(";") or not token.text:
            return []
        if token.kind is TokenKind.STRING:
            self._read_until()
            body_splitter = BlockSplitter(tokenize_sql(token.value, token.dialect), token.value, line)
            body_splitter.depth = self.depth
            return body_splitter.parse_batch()
        has_declarations = has_introducer and (token.dialect == "oracle" or token.word == "DECLARE")
        nodes = self._parse_declarations() if has_declarations else []
        if self.peek_token().word == "BEGIN":
            return nodes + self._parse_block()
        remainder = self._read_until()
        return nodes if has_declarations or not remainder else [Statement(remainder, line)]


def _has_non_sql_language(tokens: Tokens) -> bool:
    return any(
        token.word == "LANGUAGE" and get_token(tokens, index + 1).word in _NON_SQL_LANGUAGES
        for index, token in enumerate(tokens)
    )


def _qualify_package_routines(package_header: Tokens, body: list[Node]) -> list[Node]:
    """Return the routines in a package's `body`, renamed to `package.routine` as callers refer to them."""
    name_tokens = package_header[1 : find_keyword(package_header, ("AUTHID", "ACCESSIBLE"))]
    package_name = [token for token in name_tokens if token.is_name][-1:]
    # A package's variables are omitted, because any earlier call may have changed them.
    declarations = {
        name.text.upper(): (index, node)
        for index, node in enumerate(body)
        if isinstance(node, Statement) and (name := _get_immutable_name(node.tokens))
    }
    routines: list[Node] = []
    for node in body:
        if isinstance(node, Routine):
            header = [node.header[0], *package_name, create_token("."), *node.header[1:]]
            routine_body = node.body and [*_list_used_declarations(declarations, node), *node.body]
            routines.append(Routine(header, routine_body, node.line, node.text, package_header))
    return routines


def _get_immutable_name(declaration: Tokens) -> Token | None:
    """Return the name in the DECLARE statement `declaration` if it is that of a cursor, type or constant."""
    if get_token(declaration, 1).word in ("CURSOR", "TYPE"):
        return get_token(declaration, 2)
    return declaration[1] if get_token(declaration, 2).word == "CONSTANT" else None


def _list_used_declarations(declarations: dict[str, tuple[int, Statement]], routine: Routine) -> list[Statement]:
    """Return the `declarations` that `routine` names, directly or through another, in the order of their indexes."""
    parameter_names = {token.word for token in flatten_tokens(routine.header)}
    used: dict[int, Statement] = {}
    texts = [routine.text] if declarations else []
    while texts:
        for name in (declarations.keys() & _WORD_PATTERN.findall(texts.pop().upper())) - parameter_names:
            index, statement = declarations[name]
            if index not in used:
                used[index] = statement
                texts.append(statement.text)
    return [used[index] for index in sorted(used)]
