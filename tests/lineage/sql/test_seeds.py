import subprocess
import sys
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.config import Settings
from adfdocs.languages.sql.rows.table import UnknownRowsError
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.sql.lookup_interpreter import LookupInterpreter
from adfdocs.lineage.stores.store import Store
from adfdocs.model.definitions import CodeFile, Sources
from adfdocs.model.placeholders import replace_placeholders_with_wildcards

TABLE = "CREATE TABLE etl.jobs (id int IDENTITY(1, 1), name varchar(9), size int DEFAULT ((5)))\nGO\n"
SEED = "INSERT etl.jobs VALUES ('a', 1), ('b', 2), ('c', 3);\n"


def format_rows(files, technology="mssql"):
    """Return the rows of `etl.jobs` after the scripts `files`: `:` separates cells and a space, rows."""
    code = [CodeFile("sql", path.rpartition("/")[2], path, text) for path, text in files.items()]
    resolution = ResolutionContext(Sources(code=code), Settings())
    with closing(LookupInterpreter(resolution, Store.from_address(technology, "host", "dw"))) as interpreter:
        rows = interpreter.resolve_table(["etl", "jobs"]).rows
    return replace_placeholders_with_wildcards(" ".join(":".join(map(str, row)) for row in rows))


@pytest.mark.parametrize(
    "script",
    [
        "INSERT etl.jobs VALUES (N'a''b', 1), ('c', NULL)",
        "INSERT [etl].[Jobs] ([SIZE], name) VALUES (1, 'a''b')\nGO\nINSERT etl.jobs (name, size) VALUES ('c', NULL)",
        "INSERT etl.jobs WITH (TABLOCK) (name, size) SELECT 'a''b', 1 UNION ALL SELECT 'c', NULL",
        """MERGE etl.jobs t USING (VALUES (1, 'a''b'), (NULL, 'c')) s (z, n) ON t.name = s.n
           WHEN NOT MATCHED THEN INSERT (name, size) VALUES (s.n, z);""",
        """DECLARE @j TABLE (n varchar(9), z int) INSERT @j VALUES ('a''b', 1), ('c', NULL)
           MERGE INTO etl.jobs USING @j AS s ON 1 = 0 WHEN NOT MATCHED THEN INSERT (name, size) VALUES (n, z);""",
        "WITH s (n, z) AS (SELECT 'a''b', 1 UNION SELECT 'c', NULL) INSERT etl.jobs SELECT * FROM s",
        """DECLARE @m nvarchar(max) = N'[{"name": "a''b", "size": 1}, {"name": "c"}]';
           INSERT etl.jobs (name, size) SELECT * FROM OPENJSON(@m) WITH ([name] varchar(9), [size] int)""",
        "EXEC (N'INSERT etl.jobs VALUES (''a''''b'', CAST(1 AS int)), (''c'', NULL)')",
    ],
)
def test_every_insert_form_gives_same_rows(script):
    assert format_rows({"seed.sql": TABLE + script}) == "1:a'b:1 2:c:None"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("INSERT etl.jobs (name) VALUES (SUSER_NAME())", "1:a:1 2:b:2 3:c:3 4:*:5"),
        (
            "INSERT etl.jobs VALUES ('d', DEFAULT) INSERT etl.jobs VALUES ('e', SCOPE_IDENTITY())",
            "1:a:1 2:b:2 3:c:3 4:d:5 5:e:4",
        ),
        (SEED, "1:a:1 2:b:2 3:c:3"),
        ("UPDATE etl.jobs SET size += 10, name = name + 'x' WHERE name IN ('A', 'c')", "1:ax:11 2:b:2 3:cx:13"),
        (
            "UPDATE j SET j.size = v.z FROM etl.jobs j JOIN (VALUES ('b', 9)) v (n, z) ON v.n = j.name",
            "1:a:1 2:b:9 3:c:3",
        ),
        ("UPDATE etl.jobs SET size = 0 WHERE name = SUSER_NAME()", "1:a:* 2:b:* 3:c:*"),
        ("DELETE etl.jobs WHERE size > 1 INSERT etl.jobs VALUES ('d', 4)", "1:a:1 4:d:4"),
        ("DELETE j FROM etl.jobs AS j WHERE j.size = (SELECT MAX(size) FROM etl.jobs)", "1:a:1 2:b:2"),
        ("TRUNCATE TABLE etl.jobs INSERT etl.jobs VALUES ('d', 4)", "1:d:4"),
        (
            """MERGE etl.jobs AS t USING (VALUES ('a', 7), ('b', 0), ('d', 4)) AS s (name, size) ON t.name = s.name
               WHEN MATCHED AND s.size = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET size = s.size
               WHEN NOT MATCHED BY TARGET THEN INSERT (name, size) VALUES (name, size)
               WHEN NOT MATCHED BY SOURCE THEN UPDATE SET size = -1;""",
            "1:a:7 3:c:-1 4:d:4",
        ),
        (
            """INSERT etl.jobs SELECT n, z FROM (MERGE etl.jobs t USING (SELECT 'a' n, 7 z) s ON t.name = s.n
               WHEN MATCHED THEN UPDATE SET size = 0 OUTPUT $action AS verb, s.*) m WHERE verb = 'UPDATE';""",
            "1:a:0 2:b:2 3:c:3 4:a:7",
        ),
        (
            "IF NOT EXISTS (SELECT 1 FROM etl.jobs WHERE name = 'a') INSERT etl.jobs VALUES ('a', 9)",
            "1:a:1 2:b:2 3:c:3",
        ),
        ("IF OBJECT_ID('etl.jobs') IS NOT NULL DELETE etl.jobs WHERE size < 3", "3:c:3"),
        (
            "IF '$(Env)' = 'dev' BEGIN INSERT etl.jobs VALUES ('d', 4) UPDATE etl.jobs SET size = 0 WHERE id = 1 END",
            "1:a:* 2:b:2 3:c:3 4:d:4",
        ),
        ("ALTER TABLE etl.jobs ADD live bit NOT NULL DEFAULT 1\nGO\nDELETE etl.jobs WHERE id > 1", "1:a:1:True"),
        (
            "ALTER TABLE etl.jobs DROP COLUMN id EXEC sp_rename 'etl.jobs.size', 'z', 'COLUMN' "
            "DELETE etl.jobs WHERE z > 1",
            "a:1",
        ),
        ("USE elsewhere DELETE etl.jobs WHERE id = 1", "1:a:1 2:b:2 3:c:3"),
    ],
)
def test_statement_changes_seeded_rows(script, expected):
    assert format_rows({"seed.sql": TABLE + SEED + script}) == expected


@pytest.mark.parametrize(
    "script",
    [
        "INSERT other.jobs VALUES ('a', 1)",
        "USE elsewhere INSERT etl.jobs VALUES ('a', 1)",
        "CREATE PROC p AS INSERT etl.jobs VALUES ('a', 1)",
        "CREATE PROC p AS INSERT etl.jobs VALUES ('a', 1)\nGO\nEXEC p",
        SEED + "INSERT etl.jobs SELECT name, 1 FROM real",
        SEED + "DELETE etl.jobs WHERE name IN (SELECT name FROM real)",
        SEED + "DELETE TOP (1) FROM etl.jobs",
        SEED + "IF '$(Env)' = 'dev' DELETE etl.jobs WHERE id = 1",
        SEED + "WITH d AS (SELECT * FROM etl.jobs WHERE id = 1) DELETE FROM d",
        SEED + "WHILE 1 = 1 DELETE etl.jobs WHERE id = 1",
    ],
)
def test_rows_are_unknown_without_evaluable_seed(script):
    with pytest.raises(UnknownRowsError):
        format_rows({"seed.sql": TABLE + script})


def test_scripts_run_in_migration_order():
    files = {
        "tables/jobs.sql": "DROP TABLE IF EXISTS etl.jobs\nGO\n" + TABLE,
        "db/R__last.sql": "UPDATE etl.jobs SET name += 'r'",
        "db/V1__seed.sql": "INSERT etl.jobs (name) VALUES ('a')",
        "db/V1_1__first.sql": "UPDATE etl.jobs SET name += '1'",
        "db/2025/V10__third.sql": "UPDATE etl.jobs SET name += '3'",
        "db/V2__second.sql": "UPDATE etl.jobs SET name += '2'",
        "db/U2__undo.sql": "INSERT etl.jobs (name) VALUES ('undone')",
        "db/003_seed.down.sql": "INSERT etl.jobs (name) VALUES ('down')",
        "DbTests/setup.sql": "INSERT etl.jobs (name) VALUES ('test')",
    }
    assert format_rows(files) == "1:a123r:5"


def test_long_union_inserts_every_row():
    union = " UNION ALL ".join(f"SELECT 'n{number}', {number}" for number in range(600))
    assert (
        format_rows({"seed.sql": f"{TABLE}INSERT etl.jobs {union} DELETE etl.jobs WHERE size < 599"}) == "600:n599:599"
    )


def test_maintenance_script_does_not_empty_table():
    assert format_rows({"seed.sql": TABLE + SEED, "wipe.sql": "TRUNCATE TABLE etl.jobs"}) == "1:a:1 2:b:2 3:c:3"


def test_seed_calls_procedures_and_reads_other_seeds():
    files = {
        "tables.sql": TABLE + "CREATE TABLE etl.sizes (id int IDENTITY(10, 5), label sysname)",
        "add_job.sql": """CREATE PROC etl.add_job @name sysname, @label sysname = 'big' AS
            DECLARE @size int = (SELECT id FROM etl.sizes WHERE label = @label)
            IF EXISTS (SELECT 1 FROM etl.jobs WHERE name = @name) UPDATE etl.jobs SET size = @size WHERE name = @name
            ELSE INSERT etl.jobs VALUES (@name, @size)""",
        "seed/1.sql": "INSERT etl.sizes VALUES ('small'), ('big')",
        "seed/2.sql": "EXEC etl.add_job 'a' EXEC etl.add_job @name = 'b' EXEC etl.add_job 'a', 'small'",
    }
    assert format_rows(files) == "1:a:10 2:b:15"


def test_postgres_upsert_updates_conflicting_rows():
    script = """CREATE TABLE etl.jobs (id serial, name text, size int);
        INSERT INTO etl.jobs (name, size) VALUES ('a', 1), ('b', 2) ON CONFLICT DO NOTHING;
        INSERT INTO etl.jobs (name, size) VALUES ('a', 7), ('c', 3)
            ON CONFLICT (name) DO UPDATE SET size = excluded.size;
        WITH v (n) AS (VALUES ('b')) DELETE FROM etl.jobs j USING v WHERE v.n = j.name;"""
    assert format_rows({"seed.sql": script}, "postgres") == "1:a:7 3:c:3"


def test_plain_values_do_not_import_sqlglot(pytestconfig):
    program = (
        "import sys; from tests.lineage.sql.test_seeds import SEED, TABLE, format_rows;"
        "print(format_rows({'seed.sql': TABLE + SEED}), 'sqlglot' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=pytestconfig.rootpath, text=True)
    assert output.strip() == "1:a:1 2:b:2 3:c:3 False"


SQL_FRAGMENTS = (
    *("INSERT etl.jobs", "UPDATE etl.jobs SET", "DELETE", "MERGE etl.jobs t USING", "ALTER TABLE etl.jobs", "etl.jobs"),
    *("VALUES", "('a', 1)", "(name)", "()", "name", "size", "=", "1", "'a'", ",", "SELECT", "FROM", "WHERE", "ON", "*"),
    *(
        "WHEN MATCHED THEN",
        "WHEN NOT MATCHED THEN",
        "INSERT",
        "UPDATE SET",
        "OUTPUT",
        "INTO",
        "IF",
        "ELSE",
        "EXEC",
        "@a",
    ),
    *("ADD", "DROP", "COLUMN", "DEFAULT", "CONFLICT", "WITH", "AS", "(SELECT 1 a) s", "DECLARE", "TABLE", ";", "USE"),
)


@given(st.lists(st.sampled_from(SQL_FRAGMENTS), max_size=10).map(" ".join))
def test_any_script_gives_rows_or_raises_unknown_rows_error(script):
    with suppress(UnknownRowsError):
        assert format_rows({"seed.sql": TABLE + SEED + script})
