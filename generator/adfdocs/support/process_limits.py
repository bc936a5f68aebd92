"""Process-wide limits. The command line and the plugin apply them; the library never does."""

import sqlite3
from contextlib import closing

from adfdocs.model import limits


def limit_sqlite_memory() -> None:
    """Limit the memory of all SQLite databases in this process. SQLite cannot raise the limit again."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA hard_heap_limit = {limits.MAX_SQLITE_HEAP_BYTES}")
