"""Splits T-SQL, where semicolons are optional: a statement ends at the first keyword that must start another."""

from adfdocs.languages.sql.syntax.lexer import TokenKind, Tokens, get_token, is_query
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

_DML_KEYWORDS = frozenset(["INSERT", "UPDATE", "DELETE", "MERGE"])
_STATEMENT_KEYWORDS = _DML_KEYWORDS | {
    *("ALTER", "BACKUP", "BEGIN", "BREAK", "BULK", "CHECKPOINT", "CLOSE", "COMMIT", "CONTINUE", "COPY", "CREATE"),
    *("DBCC", "DEALLOCATE", "DECLARE", "DENY", "DISABLE", "DROP", "ELSE", "ENABLE", "END", "EXEC", "EXECUTE", "FETCH"),
    *("GOTO", "GRANT", "IF", "KILL", "OPEN", "PRINT", "RAISERROR", "RECONFIGURE", "RENAME", "RESTORE", "RETURN"),
    *("REVERT", "REVOKE", "ROLLBACK", "SAVE", "SELECT", "SET", "THROW", "TRUNCATE", "USE", "WAITFOR", "WHILE", "WITH"),
}
# Each key is not a reserved word, so it starts a statement only if one of its values follows it.
_REQUIRED_SUCCESSORS = frozendict(
    COPY=("INTO",),
    RENAME=("OBJECT", "DATABASE"),
    ENABLE=("TRIGGER",),
    DISABLE=("TRIGGER",),
    BULK=("INSERT",),
)
# A key does not start a statement if one of its values precedes it.
_EXCLUDED_PREDECESSORS = frozendict(
    SELECT=("UNION", "EXCEPT", "INTERSECT", "AS", "FOR"),
    WITH=("AS", "FOR"),
    INSERT=("THEN", "BULK"),
    UPDATE=("THEN", "FOR"),
    DELETE=("THEN",),
    FETCH=("ROW", "ROWS"),
    ALTER=("OR",),
    EXEC=("WITH",),
    EXECUTE=("WITH",),
    GRANT=("WITH",),
    ROLLBACK=("WITH",),
    THROW=(",", "AS", "SELECT", "=", "BY"),
)
# A key does not start a statement if one of its values follows it.
_EXCLUDED_SUCCESSORS = frozendict(
    MERGE=("JOIN", "RANGE"),
    ALTER=("COLUMN",),
    DROP=("COLUMN", "CONSTRAINT", "MEMBER", "PERIOD"),
    THROW=(",", "FROM", "="),
)
# A statement that starts with a key is incomplete until one of its values has occurred.
_EXPECTED_KEYWORDS: frozendict[str, tuple[str, ...]] = frozendict(
    WITH=("SELECT", *sorted(_DML_KEYWORDS)),
    INSERT=("SELECT", "VALUES", "EXEC", "EXECUTE"),
    UPDATE=("SET",),
)
_QUERY_VERBS = _DML_KEYWORDS | {"SELECT"}
_ROUTINE_KEYWORDS = ("PROC", "PROCEDURE", "FUNCTION", "TRIGGER")
# After BEGIN, these keywords start a statement instead of a block.
_NON_BLOCK_KEYWORDS = ("TRAN", "TRANSACTION", "DISTRIBUTED", "DIALOG", "CONVERSATION")


class TsqlSplitter(TokenCursor):
    """Parses the tokens of one batch into nodes."""

    def parse_batch(self) -> list[Node]:
        nodes: list[Node] = []
        while self.index < len(self.tokens):
            nodes += self._parse_routine() if self._find_object_type(_ROUTINE_KEYWORDS) else self._parse_node()
        return nodes

    def _find_object_type(self, object_types: tuple[str, ...]) -> int:
        """Return the offset of the type keyword if a CREATE or ALTER of one of `object_types` starts here, else 0."""
        if self.peek_token().word not in ("CREATE", "ALTER"):
            return 0
        offset = 3 if self.peek_token(1).word == "OR" else 1
        return offset if self.peek_token(offset).word in object_types else 0

    def _parse_routine(self) -> list[Node]:
        start, line = self.index, self.current_line
        self.index = header_start = start + self._find_object_type(_ROUTINE_KEYWORDS)
        while self.index < len(self.tokens) and not self._is_body_start():
            self.index += 1
        header = self.tokens[header_start : self.index]
        if self.index == len(self.tokens):  # AS is missing. With the header as its body, a call reports the error.
            return [Routine(header, [Statement(header, line, self.text)], line, self.get_source_text(start))]
        self.accept_words("AS")
        is_external = self.accept_words("EXTERNAL", "NAME")
        body: list[Node] = []
        # The body is the rest of the batch. It also ends at the next definition, for files concatenated without GO.
        while self.index < len(self.tokens) and not self._find_object_type((*_ROUTINE_KEYWORDS, "VIEW")):
            body += self._parse_node()
        return [Routine(header, None if is_external else body, line, self.get_source_text(start))]

    def _is_body_start(self) -> bool:
        word, previous_token = self.peek_token().word, self.peek_token(-1)
        if word == "AS":
            return previous_token.kind is not TokenKind.VARIABLE and previous_token.word not in ("EXEC", "EXECUTE")
        return word in ("BEGIN", "RETURN")

    def _parse_node(self) -> list[Node]:
        word, line = self.peek_token().word, self.current_line
        if word in (";", "END", "ELSE"):  # END and ELSE are unmatched here; a placeholder may contain the BEGIN or IF.
            self.index += 2 if self.peek_token(1).word in ("TRY", "CATCH") else 1
            return []
        if self._is_label():
            self.index += 2
            return []
        with self:
            if word == "IF":
                return [self._parse_branch()]
            if word == "WHILE":
                return [Loop(self._read_statement(), self._parse_body(), line)]
            if self.accept_words("BEGIN", "TRY"):
                body = self._parse_block("TRY")
                self.accept_words(";")
                handler = self._parse_block("CATCH") if self.accept_words("BEGIN", "CATCH") else []
                return [TryBlock(body, handler, line)]
            if word == "BEGIN" and self.peek_token(1).word not in _NON_BLOCK_KEYWORDS:
                self.index += 2 if self.peek_token(1).word == "CATCH" else 1
                if self.accept_words("ATOMIC", "WITH"):
                    self.index += 1
                return self._parse_block("CATCH")
            return [Statement(self._read_statement(), line, self.text)]

    def _parse_body(self) -> list[Node]:
        """Parse the single statement or block that follows IF, ELSE or WHILE."""
        return self._parse_node() if self.index < len(self.tokens) and self.peek_token().word != "END" else []

    def _parse_block(self, end_suffix: str) -> list[Node]:
        """Parse through the matching END, and consume `end_suffix` if it follows."""
        nodes: list[Node] = []
        while self.index < len(self.tokens):
            if self.peek_token().word == "END" and self.peek_token(1).word != "CONVERSATION":
                self.index += 1
                self.accept_words(end_suffix)
                break
            nodes += self._parse_node()
        return nodes

    def _parse_branch(self) -> Branch:
        line, clauses = self.current_line, []
        while True:
            clauses.append(BranchClause(self._read_statement()[1:], self._parse_body()))
            while self.accept_words(";"):
                pass
            if not self.accept_words("ELSE"):
                return Branch(tuple(clauses), line)
            if self.peek_token().word != "IF":
                return Branch((*clauses, BranchClause(None, self._parse_body())), line)

    def _is_label(self) -> bool:
        return self.peek_token(1).word == ":" and self.peek_token().kind is TokenKind.WORD

    def _read_statement(self) -> Tokens:
        """Consume and return the tokens up to the next semicolon, label or statement."""
        tokens, start = self.tokens, self.index
        verb = tokens[start].word
        expected_keywords, case_depth = _EXPECTED_KEYWORDS.get(verb, ()), 0
        self.index += 1
        if verb in ("GRANT", "DENY", "REVOKE"):
            while self.index < len(tokens) and self.peek_token().word not in ("TO", "FROM", ";"):
                self.index += 1
        elif verb == "UPDATE" and self.accept_words("STATISTICS"):
            expected_keywords = ()
        while self.index < len(tokens):
            token = tokens[self.index]
            word = token.word
            if word == ";" or (word == ":" and self.index - 1 > start and self._try_rewind_to_label()):
                break
            if word == "CASE":
                case_depth += 1
            elif case_depth and word in ("ELSE", "END"):
                if word == "END":
                    case_depth -= 1
            elif word in expected_keywords:
                expected_keywords = _EXPECTED_KEYWORDS.get(word, ())
            elif word in _STATEMENT_KEYWORDS and self._is_statement_start(word):
                break
            elif word == "WITH" and (verb == "RETURN" or self.peek_token(-1).word in ("AS", "FOR")):
                expected_keywords = _EXPECTED_KEYWORDS[word]
            elif (
                token.kind is TokenKind.GROUP and expected_keywords is _EXPECTED_KEYWORDS["INSERT"] and is_query(token)
            ):
                expected_keywords = ()
            elif token.kind is TokenKind.GROUP and verb in _QUERY_VERBS and self._is_parenthesized_statement():
                break
            self.index += 1
        return tokens[start : self.index]

    def _is_parenthesized_statement(self) -> bool:
        """Return whether the current group is a query that follows a complete operand, and so starts a statement."""
        previous_token = self.peek_token(-1)
        if previous_token.kind is TokenKind.WORD:  # It is an operand if it is qualified or must be a table's name.
            is_operand = self.peek_token(-2).word in (".", "FROM")
        else:
            is_literal = previous_token.kind in (TokenKind.STRING, TokenKind.NUMBER, TokenKind.QUOTED)
            is_operand = is_literal and self.peek_token(-2).word != "TOP"
        return is_operand and get_token(self.peek_token().children, 0).word == "SELECT"

    def _try_rewind_to_label(self) -> bool:
        """At a colon, step back and return True if the previous token is the name of a label."""
        is_label = self.peek_token(-1).kind is TokenKind.WORD and self.peek_token(-1).has_leading_space
        if is_label:
            self.index -= 1
        return is_label

    def _is_statement_start(self, word: str) -> bool:
        """Return whether `word`, the current keyword, starts a statement instead of continuing one."""
        previous_word, next_token = self.peek_token(-1).word, self.peek_token(1)
        next_word = next_token.word
        if previous_word in _EXCLUDED_PREDECESSORS.get(word, ()) or next_word in _EXCLUDED_SUCCESSORS.get(word, ()):
            return False
        if (self.peek_token(-2).word, previous_word, word) in (("UNION", "ALL", "SELECT"), ("THEN", "UPDATE", "SET")):
            return False
        if previous_word == "ON" and next_word in ("CASCADE", "NO", "SET"):  # A foreign key's `ON DELETE SET NULL`.
            return word not in ("UPDATE", "DELETE")
        if word == "SET":
            return next_word not in ("NULL", "DEFAULT") and next_token.kind is not TokenKind.GROUP
        if word in _REQUIRED_SUCCESSORS:
            return next_word in _REQUIRED_SUCCESSORS[word]
        if word == "WITH":  # Only `WITH name [(columns)] AS (` does. Other forms are hints and options.
            offset = 3 if self.peek_token(2).kind is TokenKind.GROUP else 2
            has_cte_body = self.peek_token(offset).word == "AS" and self.peek_token(offset + 1).kind is TokenKind.GROUP
            is_cte = next_token.is_name and has_cte_body
            return (is_cte or next_word == "XMLNAMESPACES") and not self._is_inline_function_body(word)
        if word == "IF":  # `IF EXISTS (query)` does; the IF of `DROP TABLE IF EXISTS t` does not.
            offset = 2 if next_word == "NOT" else 1
            return self.peek_token(offset).word != "EXISTS" or self.peek_token(offset + 1).kind is TokenKind.GROUP
        if word == "UPDATE":
            return next_token.kind is not TokenKind.GROUP
        return not self._is_inline_function_body(word)

    def _is_inline_function_body(self, word: str) -> bool:
        """Return whether `word` starts a query after a RETURN that directly follows a function's header."""
        is_returned_query = word in ("SELECT", "WITH") and self.peek_token(-1).word == "RETURN"
        return is_returned_query and self.peek_token(-2).word in ("AS", "TABLE", "SCHEMABINDING")
