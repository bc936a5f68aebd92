import pytest

from adfdocs.languages.sql.dialect_detection import is_compatible_with_dialect
from adfdocs.model.definitions import CodeFile

DIALECTS = ["databricks", "mysql", "oracle", "postgres", "snowflake", "tsql"]


@pytest.mark.parametrize(
    ("text", "expected_dialects"),
    [
        ("CREATE VIEW v AS SELECT * FROM OPENROWSET(BULK 'a', FORMAT = 'delta') r", ["tsql"]),
        ("USE WAREHOUSE loading;\nCREATE TABLE t (a int)", ["snowflake"]),
        ("USE warehouse\nCREATE TABLE t (a int)", DIALECTS),
        ("CREATE TABLE t (a VARCHAR2(9))", ["oracle", "snowflake"]),
        ("CREATE TABLE t (a jsonb)", ["postgres"]),
        ("CREATE TABLE t (a int AUTO_INCREMENT)", ["mysql"]),
        ("CREATE TABLE t (a int) USING DELTA LOCATION '/t'", ["databricks"]),
        ("MERGE INTO t USING delta d ON t.a = d.a WHEN MATCHED THEN DELETE", DIALECTS),
        ("/* jsonb */ SELECT 'varchar2', t.datetime2, is_auto_increment FROM t -- openrowset", DIALECTS),
    ],
)
def test_syntax_restricts_dialects(text, expected_dialects):
    file = CodeFile("sql", "t", "t.sql", text)
    assert [dialect for dialect in DIALECTS if is_compatible_with_dialect(file, dialect)] == expected_dialects
    assert is_compatible_with_dialect(file, "")
