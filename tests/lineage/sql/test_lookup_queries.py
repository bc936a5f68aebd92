import json
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.config import Settings
from adfdocs.languages.sql.rows.engine import QueryEngine, QueryLimitError
from adfdocs.languages.sql.rows.table import Table, UnknownRowsError
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.sql.lookup_interpreter import LookupInterpreter
from adfdocs.lineage.stores.store import Store
from adfdocs.model.definitions import CodeFile, Sources
from adfdocs.model.placeholders import (
    Placeholder,
    PlaceholderKind,
    create_unknown,
    intern_placeholder,
    replace_placeholders_with_wildcards,
)

# The characters that represent placeholders in the test queries.
PLACEHOLDERS = {
    "?": create_unknown("x"),
    "¤": intern_placeholder(Placeholder(PlaceholderKind.TIME, "utcnow()")),
    "§": create_unknown("pipeline().TriggerName"),
}
CONTROL_TABLES = {
    "etl.feeds": [
        {
            "Id": 1,
            "Name": "Orders",
            "Area": "shop",
            "On": True,
            "System": 1,
            "Due": "2020-01-01",
            "Json": {"a": {"b": "x"}},
        },
        {"Id": 2, "Name": "Étapes", "Area": "HR", "On": True, "System": 2, "Due": None, "Json": None},
        {"Id": 3, "Name": "old_1", "Area": "shop", "On": False, "System": 1, "Due": "2020-01-01", "Json": None},
    ],
    "systems": [{"id": 1, "code": "erp", "live": "1.0"}, {"id": 2, "code": "7", "live": "0.0"}],
}
SQL_DEFINITIONS = """
CREATE VIEW etl.active (n, area) AS SELECT name, area FROM etl.feeds WHERE [on] = 1
GO
CREATE PROC etl.pick @area varchar(9) = 'shop', @all bit = 0, @id int = NULL AS
BEGIN
    SET NOCOUNT ON
    IF @area IS NULL BEGIN RAISERROR('No area', 16, 1) RETURN END
    IF NOT EXISTS (SELECT 1 FROM etl.locks) THROW 50000, 'Locked', 1;
    EXEC etl.write_log 'picking'
    INSERT etl.log (what) VALUES ('picking')
    UPDATE f SET due = GETDATE() FROM etl.feeds f WHERE area = @area
    IF @all = 1 SELECT name FROM etl.feeds
    ELSE SELECT name FROM etl.feeds WHERE area = @area AND (@id IS NULL OR id = @id)
END
GO
CREATE FUNCTION etl.get_code (@id int) RETURNS sysname AS BEGIN
    IF @id = 1 RETURN 'first'
    RETURN (SELECT code FROM systems WHERE id = @id)
END
GO
CREATE PROC etl.forever AS EXEC etl.forever
GO
CREATE TABLE etl.seeded (id int IDENTITY, name sysname, live bit DEFAULT 1, added datetime DEFAULT GETDATE())
INSERT etl.seeded (name) VALUES ('a'), ('b')
"""


@pytest.fixture(scope="module")
def run_script(tmp_path_factory):
    """A function that returns a script's first result set as text: `:` separates cells and a space, rows."""
    directory = tmp_path_factory.mktemp("rows")
    for name, rows in CONTROL_TABLES.items():
        (directory / name).write_text(json.dumps(rows))
    settings = Settings(base=str(directory), control_tables={name: name for name in CONTROL_TABLES})

    def format_first_result(text, technology="mssql"):
        resolution = ResolutionContext(Sources(code=[CodeFile("sql", "all", "all.sql", SQL_DEFINITIONS)]), settings)
        with closing(LookupInterpreter(resolution, Store.from_address(technology, "host", "dw"))) as interpreter:
            table = next(interpreter.execute_script(text.translate(str.maketrans(PLACEHOLDERS))), None)
        return table and " ".join(
            ":".join(replace_placeholders_with_wildcards(str(cell)) for cell in row) for row in table.rows
        )

    return format_first_result


@pytest.mark.parametrize(
    ("condition", "expected_ids"),
    [
        ("area = 'SHOP '", "1 3"),
        ("name = N'étapes'", "2"),
        ("UPPER(area) + 'x' IN ('hrX')", "2"),
        ("[on] = 1", "1 2"),
        ("[on] = 'False'", "3"),
        ("ISNULL([on], 0) <> 'true'", "3"),
        ("id = '2'", "2"),
        ("system - 1 = 'True'", "2"),
        ("name LIKE 'o%'", "1 3"),
        ("name LIKE '%[_][0-9]'", "3"),
        ("name NOT LIKE '%!_%' ESCAPE '!'", "1 2"),
        ("name LIKE '[^o]_a*%'", ""),
        ("due IS NULL", "2"),
        ("ISJSON(json) = 1 AND ISJSON(name) = 0", "1"),
        ("id % 2 = 1 AND id / 2 = 1", "3"),
        ("area IN (SELECT value FROM STRING_SPLIT('hr,x', ','))", "2"),
        ("EXISTS (SELECT * FROM systems s WHERE s.id = feeds.system AND live = 0)", "2"),
        ("JSON_VALUE(json, '$.a.b') = 'X'", "1"),
        ("CASE area WHEN 'hr' THEN 1 ELSE 0 END = 1", "2"),
        ("etl.feeds.id BETWEEN 2 AND 3", "2 3"),
        ("[on] = 1 AND (due IS NULL OR due <= DATEADD(day, -1, GETDATE()))", "1 2"),
        ("due < '¤' AND area = 'shop'", "1 3"),
        ("name LIKE '%§%' AND [on] = 0", "3"),
    ],
)
def test_where_clause_selects_expected_rows(run_script, condition, expected_ids):
    assert run_script(f"SELECT id FROM [etl].[feeds] WITH (NOLOCK) WHERE {condition}") == expected_ids


@pytest.mark.parametrize(
    ("select_list", "expected"),
    [
        ("area + '.' + name", "shop.Orders"),
        ("id + 1", "2"),
        ("'t' + CAST(id AS varchar(5)) + CONVERT(nvarchar(3), name)", "t1Ord"),
        ("CONCAT(name, NULL, id), name + NULL, CONCAT_WS('-', area, NULL, id)", "Orders1:None:shop-1"),
        ("QUOTENAME(name), PARSENAME('a.b', 2), REPLACE(name, 'ORD', 'x')", "[Orders]:a:xers"),
        ("LEFT(name, 2), RIGHT(name, 2), SUBSTRING(name, 2, 2), LEN(name), CHARINDEX('D', name)", "Or:rs:rd:6:3"),
        (
            "IIF([on] = 1, 'y', 'n'), [on], [on] AS live, CAST(0 AS bit) AS b, CHAR(65), LTRIM(' a')",
            "y:True:True:False:A:a",
        ),
        ("JSON_QUERY(json, '$.a'), JSON_VALUE(json, '$.a')", '{"b":"x"}:None'),
        ("(SELECT STRING_AGG(code, ',') WITHIN GROUP (ORDER BY id) FROM systems)", "erp,7"),
        ("name + '_' + FORMAT(GETDATE(), 'yyyyMMdd'), '?', 'a?' + name", "Orders_*:*:a*Orders"),
        ("CASE WHEN '?' = 'a' THEN 'x' ELSE 'y' END, UPPER('?'), dbo.lookup(id), missing, \"absent\"", "*:*:*:*:*"),
        (
            "(SELECT MAX(x) FROM etl.marks), (SELECT code FROM systems FOR JSON PATH), @@SERVERNAME, name",
            "*:*:*:Orders",
        ),
    ],
)
def test_select_list_evaluates_to_expected_values(run_script, select_list, expected):
    assert run_script(f"SELECT {select_list} FROM etl.feeds WHERE id = 1") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT 'a' AS x UNION SELECT 'b' UNION ALL SELECT 'b';", "a b b"),
        ("SELECT t FROM (VALUES ('a', 1), ('b', 2)) AS v (t, n) WHERE n = 2", "b"),
        ("SELECT TOP (1) n = name FROM etl.feeds ORDER BY id DESC", "old_1"),
        ("SELECT id FROM etl.feeds ORDER BY id OFFSET 1 ROWS FETCH NEXT 1 ROWS ONLY OPTION (RECOMPILE)", "2"),
        ("SELECT DISTINCT area FROM dw.etl.feeds ORDER BY area", "HR shop"),
        ("SELECT area, COUNT(*) n FROM etl.feeds GROUP BY area HAVING COUNT(*) > 1", "shop:2"),
        (
            "SELECT f.name, s.code FROM etl.feeds f JOIN dbo.systems s ON s.id = f.system WHERE [on] = 1",
            "Orders:erp Étapes:7",
        ),
        ("SELECT f.id, m.mark, m.* FROM etl.feeds f LEFT JOIN etl.marks m ON m.id = f.id WHERE f.id < 3", "1:* 2:*"),
        ("SELECT id FROM etl.feeds ORDER BY NEWID()", "1 2 3"),
        ("SELECT s.value FROM etl.feeds f CROSS APPLY STRING_SPLIT(f.name, '_') s WHERE f.id = 3", "old 1"),
        ("WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n", "1 2 3"),
        (
            ";WITH r AS (SELECT *, RANK() OVER (ORDER BY id DESC) n FROM etl.feeds) SELECT id FROM r WHERE n = 1",
            "3",
        ),
        ("SELECT id FROM systems WHERE code = 'ERP' AND code = 'erp ' AND live = 1", "1"),
        (
            "WITH s AS (SELECT area, system, name FROM etl.feeds) "
            "SELECT * FROM s PIVOT (MAX(name) FOR system IN ([1], [2])) p ORDER BY area",
            "HR:None:Étapes shop:Orders:None",
        ),
        ("SELECT p.hr FROM (SELECT area, id FROM etl.feeds) s PIVOT (COUNT(id) FOR area IN (hr, shop)) p", "1"),
        ("SELECT k, v FROM etl.feeds UNPIVOT (v FOR k IN (name, due)) u WHERE id = 2", "name:Étapes"),
        (
            """SELECT * FROM OPENJSON('{"r": [{"a": "1", "b": [2]}, {}]}', '$.r') WITH (n int '$.a', b text AS JSON)""",
            "1:[2] None:None",
        ),
        ("""SELECT [key], value, type FROM OPENJSON('["x", 2]')""", "0:x:1 1:2:2"),
        ("SELECT f.id, j.b FROM etl.feeds f CROSS APPLY OPENJSON(f.json, '$.a') WITH (b sysname) j", "1:x"),
        ("SELECT f.id, j.[key] FROM etl.feeds f OUTER APPLY OPENJSON(f.json) j WHERE f.id < 3", "1:a 2:None"),
        ("SELECT t FROM (VALUES ('01', 1), ('02', 2), ('03', 3)) AS v (t, n) WHERE n = '2' OR t = 3", "02 03"),
        ("SELECT n FROM etl.active WHERE area = 'shop'", "Orders"),
        ("SELECT * FROM etl.seeded WHERE live = 1", "1:a:True:* 2:b:True:*"),
        ("SELECT etl.get_code(1), etl.get_code(2), etl.get_code('?')", "first:7:*"),
        ("EXEC etl.pick", "Orders old_1"),
        ("etl.pick hr", "Étapes"),
        ("EXECUTE [etl].[pick] @id = 3, @area = N'shop'", "old_1"),
        ("EXEC etl.pick 'x', 'true'", "Orders Étapes old_1"),
        ("EXEC etl.pick NULL", None),
        (
            "DECLARE @a sysname = 'h', @n int SET @a += 'r' SELECT @n = id FROM etl.feeds WHERE area = @a SELECT @n",
            "2",
        ),
        ("SELECT id INTO #t FROM etl.feeds WHERE id > 1; SELECT COUNT(*) FROM #t", "2"),
        (
            "DECLARE @t TABLE (a int, b int) INSERT @t (a) SELECT 1 INSERT @t VALUES (2, 3) SELECT * FROM @t",
            "1:None 2:3",
        ),
        ("CREATE TABLE #t (n sysname); INSERT #t EXEC etl.pick 'hr'; SELECT n FROM #t", "Étapes"),
        ("DECLARE @s nvarchar(99) = 'SELECT code FROM ' + 'systems'; EXEC (@s)", "erp 7"),
        ("EXEC sp_executesql N'SELECT code FROM systems WHERE id = @i', N'@i int', 2", "7"),
        ("DECLARE @a int = 1; IF '?' = 'x' SET @a = 2; SELECT @a", "*"),
    ],
)
def test_script_returns_expected_first_result_set(run_script, text, expected):
    assert run_script(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "SELECT id FROM etl.feeds WHERE area = '?'",
        "SELECT id FROM etl.feeds WHERE area <> '?'",
        "SELECT id FROM etl.feeds WHERE id = ?",
        "SELECT id FROM etl.feeds WHERE ?",
        "SELECT id FROM etl.feeds ?",
        "SELECT id FROM etl.feeds f ?",
        "SELECT id FROM ?",
        "SELECT TOP (?) id FROM etl.feeds",
        "SELECT ? FROM etl.feeds UNION ?",
        "SELECT id FROM etl.feeds WHERE due > GETDATE()",
        "SELECT id FROM etl.feeds WHERE NOT (due < GETDATE())",
        'SELECT id FROM etl.feeds WHERE "missing" <> 1',
        "SELECT id FROM etl.feeds WHERE id IN (SELECT '?')",
        "SELECT id FROM etl.feeds WHERE id NOT IN (SELECT id FROM etl.done)",
        "SELECT * FROM (SELECT '?' AS a) t WHERE a <> 'x'",
        "SELECT * FROM (SELECT 'x' AS a UNION ALL SELECT '?') t WHERE a <> 'x'",
        "SELECT * FROM (VALUES ('?')) t (a) WHERE a <> 'x'",
        "SELECT f.id FROM etl.feeds f JOIN etl.marks m ON m.id = f.id",
        "SELECT f.id FROM etl.feeds f JOIN systems s ON s.code = '?'",
        "SELECT f.id FROM etl.feeds f LEFT JOIN etl.marks m ON m.id = f.id WHERE m.id IS NULL",
        "SELECT TOP 1 id FROM etl.feeds ORDER BY NEWID()",
        "SELECT id FROM etl.seeded WHERE added = '2020-01-01'",
        "SELECT id FROM other.feeds",
        "SELECT name FROM sqlite_master",
        "SELECT id FROM etl.feeds FOR JSON PATH",
        "UPDATE etl.feeds SET area = 'x' WHERE id = 1; SELECT id FROM etl.feeds WHERE area <> 'x'",
        "DELETE f FROM etl.feeds f WHERE id = 1; SELECT id FROM etl.feeds",
        "UPDATE etl.feeds SET area = 'x' OUTPUT inserted.id; SELECT 1",
        "IF '?' = 'a' SELECT 1 ELSE SELECT 2",
        "IF GETDATE() > '2020' SELECT 1 ELSE SELECT 2",
        "EXEC etl.pick '?'",
        "EXEC etl.forever",
        "SELECT id FROM systems WHERE code = 7",
        "?; SELECT 1",
    ],
)
def test_result_is_unknown_when_tainted_value_selects_rows(run_script, text):
    with pytest.raises(UnknownRowsError):
        run_script(text)


def test_query_uses_operators_and_collation_of_its_dialect(run_script):
    assert (
        run_script("SELECT area || '.' || name FROM etl.feeds WHERE area = 'hr' OR name ILIKE 'ORD%'", "postgres")
        == "shop.Orders"
    )
    assert run_script("SELECT NVL(NULL, 'a') AS t FROM dual", "oracle") == "a"
    assert run_script("SELECT `id` FROM etl.feeds WHERE area = 'hr' LIMIT 1", "mysql") == "2"


@pytest.mark.parametrize(
    "text",
    [
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT COUNT(*) FROM n",
        "WITH n (s) AS (SELECT 'x' UNION ALL SELECT CONCAT(s, s) FROM n) SELECT MAX(s) FROM n",
    ],
)
def test_infinite_recursion_raises_limit_error(run_script, monkeypatch, text):
    monkeypatch.setattr("adfdocs.model.limits.MAX_SQLITE_INSTRUCTION_COUNT", 200_000)
    with pytest.raises(QueryLimitError):
        run_script(text)


def test_engine_rejects_statements_other_than_select(tmp_path):
    query_engine = QueryEngine()
    name = query_engine.load_table(Table(["a"], [(1,)]), False)
    for statement in (f"DELETE FROM `{name}`", f"ATTACH '{tmp_path / 'x.db'}' AS x", "PRAGMA temp_store = FILE"):
        with pytest.raises(UnknownRowsError):
            query_engine.run_select(statement, set())
    assert query_engine.run_select(f"SELECT a FROM `{name}`", set()).rows == [(1,)]
    assert not list(tmp_path.iterdir())


SQL_TOKENS = (
    "SELECT SELECT SELECT FROM WHERE etl.feeds systems id name * , ( ) () (1) = + 1 'a' ? @a #t AS JOIN LEFT ON IN IF "
    "ELSE EXEC DECLARE SET INSERT INTO VALUES UPDATE WITH UNION TOP ; . TABLE CREATE LIKE ORDER BY OUTPUT etl.pick "
    "CASE WHEN THEN END CAST CONVERT MAX PIVOT FOR OPENJSON APPLY CROSS BETWEEN AND"
)


@given(st.lists(st.sampled_from(SQL_TOKENS.split()), max_size=12).map(" ".join))
def test_any_text_returns_rows_or_raises_unknown_rows_error(run_script, text):
    with suppress(UnknownRowsError):
        assert isinstance(run_script(text), str | None)


@pytest.mark.parametrize("technology", ["snowflake", "oracle"])
def test_pivot_column_of_string_value_is_named_with_its_quotes(technology):
    resolution = ResolutionContext(Sources(), Settings())
    query = (
        """SELECT "'a'" AS a, b FROM (SELECT 'a' AS k, 'x' AS v FROM dual UNION ALL SELECT 'b', 'y' FROM dual) """
        "PIVOT (MAX(v) FOR k IN ('a', 'b' AS b))"
    )
    with closing(LookupInterpreter(resolution, Store.from_address(technology, "host", "db"), False)) as interpreter:
        [table] = interpreter.execute_script(query)
    assert table.rows == [("x", "y")]
