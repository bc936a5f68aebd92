"""One query returns the same rows as a Lookup, as a seed and as a cursor."""

import pytest

from tests.helpers.factories import build_test_catalog, get_table_edges, make_activity, make_pipeline, make_reference
from tests.helpers.metadata import make_metadata_driven_pipeline

VALUES = "VALUES ('a', 'x', 1, 1), ('B', 'y', 2, 0), ('c', 'z', 10, 1)"
COLUMNS = "(source, target, wave, enabled)"
SOURCES = {
    "literal": (f"({VALUES}) AS f {COLUMNS}", {}),
    "seeded": ("etl.list AS f", {"list.sql": f"INSERT etl.list {COLUMNS} {VALUES}"}),
    "provided": ("etl.list AS f", {"list.csv": "source,target,wave,enabled\na,x,1,1\nB,y,2,0\nc,z,10,1\n"}),
}
EXPECTED_PAIRS = {
    "SELECT source, target FROM {} WHERE source LIKE '[ab]'": "a:x b:y",
    "SELECT TOP 2 source, target FROM {} ORDER BY wave DESC": "b:y c:z",
    "SELECT source, target + CAST(wave + 1 AS varchar(9)) AS target FROM {} WHERE enabled = 'True'": "a:x2 c:z11",
    "SELECT MIN(source) AS source, MAX(target) AS target FROM {} GROUP BY enabled": "a:z b:y",
    "SELECT source, target FROM {} EXCEPT SELECT 'a', 'x'": "b:y c:z",
    "SELECT [1] AS source, [2] AS target FROM (SELECT source, wave FROM {}) s "
    "PIVOT (MAX(source) FOR wave IN ([1], [2])) p": "a:b",
}
CURSOR = """DECLARE @source sysname, @target sysname
DECLARE feeds CURSOR FOR {}
OPEN feeds FETCH feeds INTO @source, @target
WHILE @@FETCH_STATUS = 0 BEGIN
    EXEC ('INSERT stg.' + @target + ' SELECT * FROM src.' + @source)
    FETCH feeds INTO @source, @target
END"""


def make_procedure_files(body):
    call = make_activity("Run", "SqlServerStoredProcedure", storedProcedureName="etl.load")
    call["linkedServiceName"] = make_reference("LinkedService", "dw")
    return {"pipeline/load": make_pipeline(call), "load.sql": f"CREATE PROC etl.load AS\n{body}"}


CONSUMERS = {
    "Lookup": lambda query: {"pipeline/load": make_metadata_driven_pipeline(query)},
    "seed": lambda query: {
        "pipeline/load": make_metadata_driven_pipeline(),
        "seed.sql": f"INSERT etl.feeds (source, target) {query}",
    },
    "cursor": lambda query: make_procedure_files(CURSOR.format(query)),
}


def format_edges(root, files):
    options = {"control_tables": {"etl.list": "list.csv"}} if "list.csv" in files else {}
    edges = get_table_edges(build_test_catalog(root, files, **options))
    return " ".join(sorted(f"{source[4:]}:{target[4:]}" for source, target in edges))


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("query", EXPECTED_PAIRS)
def test_query_returns_same_rows_to_every_consumer(tmp_path, query, source, consumer):
    from_item, files = SOURCES[source]
    assert format_edges(tmp_path, files | CONSUMERS[consumer](query.format(from_item))) == EXPECTED_PAIRS[query]


FUNCTION = """CREATE FUNCTION etl.get_target (@source sysname) RETURNS sysname AS BEGIN
    DECLARE @target sysname
    IF NOT EXISTS (SELECT 1 FROM etl.list WHERE source = @source) RETURN 'default'
    SELECT @target = target FROM etl.list WHERE source = @source
    RETURN @target
END"""
COPY = "EXEC ('INSERT stg.' + @t + ' SELECT * FROM src.' + @s)"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"SELECT @s = source, @t = target FROM etl.list WHERE wave = 2 {COPY}", "b:y"),
        (f"SET @s = 'c' SET @t = [etl].[get_target](@s) + etl.get_target('none') {COPY}", "c:zdefault"),
        (
            f"""SELECT * INTO #work FROM (SELECT source, target FROM etl.list) l DELETE FROM #work WHERE source = 'a'
                DELETE #work WHERE target = SUSER_NAME() IF RAND() > 0 DELETE #work WHERE source = 'b'
                DECLARE c CURSOR FOR SELECT source, target FROM #work FETCH c INTO @s, @t {COPY}""",
            "b:y c:z",
        ),
        (f"SET @s = 'c' SET @t = etl.get_target(SUSER_NAME()) {COPY}", "c:*"),
        (f"SELECT @s = source, @t = target FROM etl.list WHERE wave = DAY(GETDATE()) {COPY}", "*:*"),
        (
            f"""WHILE @i <= 10 BEGIN SELECT @s = source FROM etl.list WHERE wave = @i AND enabled = 1
                SET @t = (SELECT target FROM etl.list WHERE source = @s) {COPY} SET @i += 1 END""",
            "a:x c:z",
        ),
        (
            f"""SELECT @i = MIN(wave) FROM etl.list
                WHILE @i IS NOT NULL BEGIN SELECT @s = source, @t = target FROM etl.list WHERE wave = @i {COPY}
                SELECT @i = MIN(wave) FROM etl.list WHERE wave > @i END""",
            "a:x b:y c:z",
        ),
        (
            f"""SELECT source, target, ROW_NUMBER() OVER (ORDER BY wave) AS n INTO #work
                FROM etl.list WHERE enabled = 1
                WHILE @i <= 2 BEGIN SELECT @s = source, @t = target FROM #work WHERE n = @i {COPY}
                SET @i = @i + 1 END""",
            "a:x c:z",
        ),
        (
            f"""DECLARE flags CURSOR FOR SELECT DISTINCT enabled FROM etl.list FETCH flags INTO @i
                WHILE @@FETCH_STATUS = 0 BEGIN
                    DECLARE feeds CURSOR FOR SELECT source FROM etl.list WHERE enabled = @i FETCH feeds INTO @s
                    WHILE @@FETCH_STATUS = 0 BEGIN SET @t = CONCAT('t', @i) {COPY} FETCH feeds INTO @s END
                    DEALLOCATE feeds FETCH flags INTO @i
                END""",
            "a:t1 b:t0 c:t1",
        ),
        (
            """SET @s = '' SELECT @s += 'INSERT stg.' + target + ' SELECT * FROM src.' + source + ';'
               FROM etl.list WHERE enabled = 1 EXEC (@s)""",
            "a:x c:z",
        ),
        (
            """SELECT @s = STRING_AGG('INSERT stg.' + target + ' SELECT * FROM src.' + source, ';') FROM etl.list
               EXEC (@s)""",
            "a:x b:y c:z",
        ),
    ],
)
def test_control_table_drives_dynamic_sql(tmp_path, body, expected):
    files = make_procedure_files(f"DECLARE @s nvarchar(max), @t sysname, @i int = 1\n{body}")
    assert format_edges(tmp_path, files | SOURCES["seeded"][1] | {"function.sql": FUNCTION}) == expected
