"""Selection of the scripts that fill a table, and their migration order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from adfdocs.languages.sql.accesses import iter_read_tables
from adfdocs.languages.sql.definitions import parse_definition
from adfdocs.languages.sql.dialect_detection import is_compatible_with_dialect
from adfdocs.languages.sql.library import SqlLibrary
from adfdocs.languages.sql.syntax.lexer import TokenKind, Tokens, find_keyword, flatten_tokens, get_token, skip_keywords
from adfdocs.languages.sql.syntax.names import QualifiedName, read_name, split_name
from adfdocs.languages.sql.syntax.nodes import Nodes, Routine, Statement, iter_statements
from adfdocs.languages.sql.syntax.script import parse_script
from adfdocs.lineage.sql.write_statements import WRITE_KEYWORDS, get_statement_keyword, parse_write_statement
from adfdocs.model.definitions import CodeFile

CALL_KEYWORDS = ("EXEC", "EXECUTE", "CALL")
_FLYWAY_PATTERN = re.compile(r"[VB](?P<version>\d+(?:[._]\d+)*)__|R__")
_ROLLBACK_PATTERN = re.compile(r"(?:^|/)U\d[\d._]*__|(?i:(?:^|[/._-])(?:down|undo|rollback)s?(?:\.sql$|/))")
_TEST_PATTERN = re.compile(r"(?:(?i:(?:^|[/._ -])tests?)|[a-zA-Z]Tests?)/")


@dataclass(slots=True)
class _Accesses:
    """The objects that some code uses, by lowercase unqualified name."""

    inserted: set[str] = field(default_factory=set)
    modified: set[str] = field(default_factory=set)  # Includes `inserted`.
    called: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)


class SeedScript(NamedTuple):
    file: CodeFile
    # True for a file that is not numbered and inserts nothing, such as `reset.sql`: when it runs is unknown.
    is_maintenance: bool


class SeedPlan(NamedTuple):
    """The scripts to execute, and the lowercase unqualified names of the tables and procedures that matter in them."""

    scripts: list[SeedScript]
    tables: frozenset[str]
    procedures: dict[str, set[str]]  # The tables that each one modifies.


class SeedPlanner:
    def __init__(self, library: SqlLibrary, dialect: str) -> None:
        self._library, self._dialect = library, dialect
        self._lowercase_texts = {file: file.text.lower() for file in library.files}
        self._analyze_file = cache(self._analyze_file_uncached)
        self.plan_table = cache(self._plan_table_uncached)
        self._find_writers = cache(self._find_writers_uncached)

    def _plan_table_uncached(self, name: str) -> SeedPlan | None:
        """Return the plan that fills the table `name` and the seeded tables that it depends on; None if none does."""
        scripts: dict[CodeFile, bool] = {}  # The value tells whether the file inserts rows.
        procedures: dict[str, set[str]] = {}
        tables, pending, visited = set(), [name], {name}
        while pending:
            table = pending.pop()
            files, table_procedures, read_names = self._find_writers(table)
            if any(files.values()):
                tables.add(table)
                for procedure in table_procedures:
                    procedures.setdefault(procedure, set()).add(table)
                scripts |= {file: is_inserting or scripts.get(file, False) for file, is_inserting in files.items()}
                pending += sorted(read_names - visited)
                visited |= read_names
        ordered_files = sorted((file for file in self._library.files if file in scripts), key=_get_migration_key)
        selected = [SeedScript(file, not scripts[file] and not _is_numbered(file)) for file in ordered_files]
        return SeedPlan(selected, frozenset(tables), procedures) if selected else None

    def _find_writers_uncached(self, table: str) -> tuple[dict[CodeFile, bool], set[str], set[str]]:
        """Return the scripts that modify `table` and whether each inserts, their procedures, and what they read."""
        if not self._library.has_insert_statement(table):
            return {}, set(), set()
        inserting_files, _ = self._find_callers(table, is_insert_required=True)
        if not inserting_files:
            return {}, set(), set()
        files, procedures = self._find_callers(table, is_insert_required=False)
        if any(not _TEST_PATTERN.search(file.file) for file in inserting_files):
            files = [file for file in files if not _TEST_PATTERN.search(file.file)]
        accesses = [self._analyze_file(file)[0] for file in files]
        called_procedures: set[str] = set()
        for caller in accesses:  # The list grows by each procedure that is reached.
            for name in caller.called & procedures.keys() - called_procedures:
                called_procedures.add(name)
                accesses += procedures[name]
        read_names = {*access.read for access in accesses}
        return {file: file in inserting_files for file in files}, called_procedures, read_names

    def _find_callers(self, table: str, is_insert_required: bool) -> tuple[list[CodeFile], dict[str, list[_Accesses]]]:
        """Return the scripts and the procedures that modify `table`, directly or through a call."""
        files: dict[CodeFile, None] = {}
        procedures: dict[str, list[_Accesses]] = {}
        names = [table]

        def is_writer(accesses: _Accesses, name: str) -> bool:
            if name == table and name in (accesses.inserted if is_insert_required else accesses.modified):
                return True
            return name in procedures and name in accesses.called

        for name in names:  # The list grows by each procedure that is found.
            for file in self._iter_files_containing(name):
                script_accesses, routines = self._analyze_file(file)
                if is_writer(script_accesses, name) and not _ROLLBACK_PATTERN.search(file.file):
                    files[file] = None
                for routine_name, accesses in routines.items():
                    if is_writer(accesses, name):
                        names += [] if routine_name in procedures else [routine_name]
                        procedures.setdefault(routine_name, []).append(accesses)
        return list(files), procedures

    def _iter_files_containing(self, name: str) -> Iterator[CodeFile]:
        for file, text in self._lowercase_texts.items():
            if name in text and is_compatible_with_dialect(file, self._dialect):
                yield file

    def _analyze_file_uncached(self, file: CodeFile) -> tuple[_Accesses, dict[str, _Accesses]]:
        """Return the accesses of the top-level statements of `file`, and those of each procedure that it defines."""
        nodes = parse_script(file.text, self._dialect)
        definitions = (parse_definition(node) for node in nodes if isinstance(node, Routine))
        routines = {
            definition.name[-1].lower(): self._analyze_nodes(definition.body, _Accesses())
            for definition in definitions
            if definition and definition.kind == "procedure" and definition.body
        }
        accesses = self._analyze_nodes(nodes, _Accesses())
        if len(routines) == 1 and not _is_numbered(file):
            accesses.called -= routines.keys()  # A call below the definition is a usage example.
        return accesses, routines

    def _analyze_nodes(self, nodes: Nodes, accesses: _Accesses) -> _Accesses:
        for statement in iter_statements(nodes):
            tokens, keyword = statement.tokens, get_statement_keyword(statement.tokens)
            modified_names = {name[-1].lower() for name in find_modified_tables(statement)}
            accesses.modified |= modified_names
            if keyword in ("INSERT", "MERGE"):
                accesses.inserted |= modified_names
            if keyword in (*WRITE_KEYWORDS, "SELECT", "SET", "DECLARE"):
                accesses.read.update(name[-1].lower() for name in iter_read_tables(tokens))
            elif keyword in CALL_KEYWORDS:
                accesses.called.add(get_called_name(tokens))
                if is_dynamic_sql(tokens):
                    for text in (token.value for token in flatten_tokens(tokens) if token.kind is TokenKind.STRING):
                        self._analyze_nodes(parse_script(text, self._dialect), accesses)
        return accesses


def find_modified_tables(statement: Statement) -> list[QualifiedName]:
    """Return the tables whose rows or columns `statement` changes."""
    tokens, keyword = statement.tokens, get_statement_keyword(statement.tokens)
    names: list[QualifiedName] = []
    if keyword in WRITE_KEYWORDS and (keyword != "DROP" or get_token(tokens, 1).word == "TABLE"):
        write = parse_write_statement(tokens)
        names = write.cte_tables or [write.target]
    elif (
        keyword in ("ALTER", "CREATE")
        and get_token(tokens, table_index := skip_keywords(tokens, 1, ("OR", "REPLACE"))).word == "TABLE"
    ):
        names = [read_name(tokens, skip_keywords(tokens, table_index + 1, ("IF", "NOT", "EXISTS", "ONLY")))[0]]
    elif renamed := parse_column_rename(tokens):
        names = [renamed[0][:-1]]
    return [name for name in names if name]


def parse_column_rename(tokens: Tokens) -> tuple[QualifiedName, str] | None:
    """Return the qualified old name and the new name if `tokens` is `EXEC sp_rename 'old', 'new', 'COLUMN'`."""
    if tokens[0].word not in CALL_KEYWORDS or get_called_name(tokens) != "sp_rename":
        return None
    texts = [token.value for token in tokens if token.kind is TokenKind.STRING]
    return (split_name(texts[0]), texts[1]) if [text.upper() for text in texts[2:]] == ["COLUMN"] else None


def get_called_name(tokens: Tokens) -> str:
    """Return the lowercase unqualified name of the procedure in the call `tokens`; empty for `EXEC (text)`."""
    name = read_name(tokens, 3 if find_keyword(tokens, ("=",)) == 2 and tokens[1].kind is TokenKind.VARIABLE else 1)[0]
    return name[-1].lower() if name else ""


def is_dynamic_sql(call: Tokens) -> bool:
    return get_called_name(call) in ("", "sp_executesql")


def _is_numbered(file: CodeFile) -> bool:
    return any(map(str.isdigit, "".join(PurePosixPath(file.file).parts[-2:]))) or file.name.startswith("R__")


def _get_migration_key(file: CodeFile) -> tuple[int, list[int]]:
    """Return a key that keeps the order of paths, except for Flyway's versioned and repeatable migrations."""
    if match := _FLYWAY_PATTERN.match(PurePosixPath(file.file).name):
        return (2, list(map(int, re.split("[._]", match["version"])))) if match["version"] else (3, [])
    return 1, []
