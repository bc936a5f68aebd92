"""Storage SDK clients, database drivers and DuckDB in notebooks."""

import pytest

from tests.lineage.activities.test_notebook import (
    build_notebook_catalog,
    format_column_edges,
    format_table_edges,
    get_warnings_and_errors,
)

PRELUDE = """
import io, duckdb, psycopg2, psycopg2.extras, pymssql, pyodbc, sqlalchemy, urllib.parse, pandas as pd
from azure.storage.blob import BlobClient, BlobServiceClient, ContainerClient
from azure.storage.filedatalake import DataLakeServiceClient
from deltalake import write_deltalake
secret = dbutils.secrets.get('vault', 'warehouse')
blobs = BlobServiceClient('https://shoplake.blob.core.windows.net/', credential=secret)
container = blobs.get_container_client('raw')
lake = DataLakeServiceClient(account_url='https://shoplake.dfs.core.windows.net')
lake = lake.get_file_system_client(file_system='raw')
odbc = 'Driver={ODBC Driver 18 for SQL Server};Server=tcp:sql1,1433;Database=dw'
cursor = pyodbc.connect(odbc).cursor()
postgres = psycopg2.connect(host='pg1', dbname='shop', password=secret).cursor()
"""
COPY_STATEMENT = "'INSERT INTO b SELECT * FROM a'"
CASES = {
    "blob bytes": (
        "blobs.get_blob_client('raw', 'b.csv').upload_blob(container.download_blob('a.csv').readall())",
        "raw/a.csv > raw/b.csv",
    ),
    "keyword arguments": (
        "data = blobs.get_blob_client(blob='a.csv', container='raw').download_blob()\n"
        "container.upload_blob(name='b.csv', data=data.readall(), overwrite=True)",
        "raw/a.csv > raw/b.csv",
    ),
    "connection string": (
        "client = BlobClient.from_connection_string(f'AccountName=shoplake;AccountKey={secret}', 'raw', 'b.csv')\n"
        "client.upload_blob(spark.table('a').toPandas().to_csv())",
        "a > raw/b.csv",
    ),
    "signed URL": (
        "client = ContainerClient.from_container_url(f'https://shoplake.blob.core.windows.net/raw?{secret}')\n"
        "client.get_blob_client('b.csv').start_copy_from_url(container.get_blob_client('a.csv').url + '?' + secret)",
        "raw/a.csv > raw/b.csv",
    ),
    "pandas and buffers": (
        "rows = pd.read_csv(io.BytesIO(lake.get_file_client('a.csv').download_file().readall()))\n"
        "buffer = io.BytesIO()\nrows.to_parquet(buffer)\n"
        "lake.get_directory_client('out').create_file('b.parquet').append_data(buffer.getvalue(), 0)",
        "raw/a.csv > raw/out/b.parquet",
    ),
    "local file": (
        "with open('local.csv', 'wb') as file: container.download_blob('a.csv').readinto(file)\n"
        "pd.read_csv('local.csv').to_json('/tmp/b.json')\n"
        "with open('/tmp/b.json', 'rb') as file: container.upload_blob('b.json', file)",
        "raw/a.csv > raw/b.json",
    ),
    "listing": (
        "for item in lake.get_paths('in'): lake.get_file_client(item.name).rename_file('raw/done/b.csv')",
        "raw/in > raw/done/b.csv",
    ),
    "constant upload": ("container.download_blob('a.csv')\ncontainer.upload_blob('b.txt', 'done')", ""),
    "pyodbc": (f"cursor.execute({COPY_STATEMENT})", "dw.a > dw.b"),
    "pymssql": (f"pymssql.connect('sql1', 'etl', secret, 'dw').cursor().execute({COPY_STATEMENT})", "dw.a > dw.b"),
    "last result": (
        "cursor.execute('SELECT * FROM a')\ncursor.execute('SELECT * FROM b WHERE k = ?', 1)\n"
        "spark.createDataFrame(cursor.fetchall()).write.saveAsTable('z')",
        "dw.b > z",
    ),
    "result of either branch": (
        "if secret: cursor.execute('SELECT * FROM a')\nelse: cursor.execute('SELECT * FROM b')\n"
        "spark.createDataFrame([tuple(row) for row in cursor]).write.saveAsTable('z')",
        "dw.a > z, dw.b > z",
    ),
    "batch": (
        "cursor.executemany('INSERT INTO b (x, y) VALUES (?, ?)', spark.table('a').collect())",
        "a > dw.b",
    ),
    "row parameters": (
        "for row in spark.table('a').collect(): postgres.execute('INSERT INTO b VALUES (%(x)s)', {'x': row.x})",
        "a > shop.b",
    ),
    "procedure argument": ("cursor.execute('{CALL dbo.copy_table (?)}', ('a',))", "dw.a > dw.z"),
    "execute_values": (
        "psycopg2.extras.execute_values(postgres, 'INSERT INTO b (x, y) VALUES %s', spark.table('a').collect())",
        "a > shop.b",
    ),
    "COPY streams": (
        "buffer = io.StringIO()\npostgres.copy_expert('COPY (SELECT x FROM a) TO STDOUT WITH CSV', buffer)\n"
        "postgres.copy_expert('COPY b (x) FROM STDIN', buffer)",
        "shop.a > shop.b",
    ),
    "libpq string": (
        f"psycopg2.connect('host=pg1 dbname=shop').cursor().execute({COPY_STATEMENT})",
        "shop.a > shop.b",
    ),
    "engines": (
        "source = sqlalchemy.create_engine(f'postgresql+psycopg2://etl:{secret}@pg1:5432/shop')\n"
        "target = sqlalchemy.create_engine('mssql+pyodbc:///?odbc_connect=' + urllib.parse.quote_plus(odbc))\n"
        "pd.read_sql('SELECT * FROM a', source).to_sql('b', con=target, schema='dbo')",
        "shop.a > dw.b",
    ),
    "engine with a creator": (
        "engine = sqlalchemy.create_engine('mssql+pyodbc://', creator=lambda: pyodbc.connect(odbc))\n"
        "with engine.begin() as c: c.execute(sqlalchemy.text('INSERT b SELECT * FROM a WHERE k = :k'), {'k': 1})",
        "dw.a > dw.b",
    ),
    "JayDeBeApi": (
        f"import jaydebeapi\njaydebeapi.connect('d', 'jdbc:sqlserver://sql1;database=dw').execute({COPY_STATEMENT})",
        "dw.a > dw.b",
    ),
    "JDBC": (
        "manager = spark._sc._gateway.jvm.java.sql.DriverManager\n"
        f"manager.getConnection('jdbc:sqlserver://sql1;database=dw').prepareCall({COPY_STATEMENT}).execute()",
        "dw.a > dw.b",
    ),
    "DuckDB tables are temporary": (
        "duckdb.sql(f\"INSTALL azure; CREATE TABLE t AS FROM read_csv(['{raw}/a.csv', '{raw}/b.csv'], header=1)\")\n"
        "duckdb.sql(f\"COPY t TO '{raw}/c.parquet' (FORMAT parquet)\")",
        "raw/a.csv > raw/c.parquet, raw/b.csv > raw/c.parquet",
    ),
    "DuckDB scans a variable": (
        "orders = spark.table('a').toPandas()\n"
        "rows = duckdb.connect().execute(f\"SELECT trim('x' FROM o.k) FROM orders o, delta_scan('{raw}/d') d\").df()\n"
        "write_deltalake(raw + '/z', rows)",
        "a > raw/z, raw/d > raw/z",
    ),
    "DuckDB database file": (
        "database = duckdb.connect('/dbfs/shop.db')\n"
        "database.execute('CREATE TABLE t AS SELECT * FROM read_csv(?)', [raw + '/a.csv'])",
        "raw/a.csv > dbfs.adb-1.azuredatabricks.net/shop.db",
    ),
    "DuckDB relations": (
        "duckdb.sql(f\"SELECT * FROM '{raw}/a.csv'\").filter('x > 1').to_view('v')\n"
        "duckdb.sql('CREATE TABLE t (x INT); INSERT INTO t SELECT x FROM v')\n"
        "duckdb.table('t').write_parquet(raw + '/z.parquet')",
        "raw/a.csv > raw/z.parquet",
    ),
}
PROCEDURE = "CREATE PROCEDURE dbo.copy_table @name sysname AS EXEC ('INSERT z SELECT * FROM ' + @name)"
PREFIXES = {"azure_storage.shoplake.": "", "mssql.sql1.dw.dbo.": "dw.", "postgres.pg1.shop.public.": "shop."}


def abbreviate_edges(edges):
    for prefix, abbreviation in PREFIXES.items():
        edges = {edge.replace(prefix, abbreviation) for edge in edges}
    return ", ".join(sorted(edges))


@pytest.mark.parametrize(("code", "expected_edges"), CASES.values(), ids=CASES)
def test_client_gives_table_edges(tmp_path, code, expected_edges):
    catalog = build_notebook_catalog(tmp_path, PRELUDE, code, files={"sql/copy_table.sql": PROCEDURE})
    assert abbreviate_edges(format_table_edges(catalog)) == expected_edges
    assert get_warnings_and_errors(catalog) == []


def test_duckdb_copy_gives_column_edges(tmp_path):
    code = "duckdb.sql(f\"COPY (SELECT x + 1 AS y FROM read_parquet('{raw}/a')) TO '{raw}/b.csv'\")"
    catalog = build_notebook_catalog(tmp_path, PRELUDE, code)
    assert abbreviate_edges(format_column_edges(catalog)) == "raw/a:x > raw/b.csv:y"


def test_secret_connection_string_gives_hidden_address(tmp_path):
    catalog = build_notebook_catalog(tmp_path, PRELUDE, f"pyodbc.connect(secret).execute({COPY_STATEMENT})")
    (edge,) = format_table_edges(catalog)
    assert edge.startswith("mssql.~")
    assert edge.endswith(".warehouse.dbo.b")
    assert "hidden-address" in {finding.code for finding in catalog.findings}


@pytest.mark.parametrize(
    ("code", "expected_code"),
    [
        ("cursor.execute(secret)", "dynamic-name"),
        ("container.upload_blob('b.csv', download())", "unparsed-code"),
        ("container.upload_blob('b.csv', open('downloaded.csv', 'rb'))", "unparsed-code"),
        ("for row in spark.table('a').collect(): cursor.execute(f'INSERT b VALUES ({row.x})')", "unparsed-code"),
        ("pd.read_sql('SELECT * FROM a', connect())", "unparsed-code"),
        ("duckdb.sql(\"ATTACH 'dbname=shop' AS shop (TYPE postgres)\")", "unparsed-code"),
        ("duckdb.sql('INSERT ?; CREATE TABLE')", "unparsed-code"),
        ("duckdb.sql('SELECT * FROM missing')", "opaque-code"),
    ],
)
def test_untraced_access_is_reported(tmp_path, code, expected_code):
    catalog = build_notebook_catalog(tmp_path, PRELUDE, code)
    assert expected_code in {finding.code for finding in catalog.findings}
    assert format_table_edges(catalog) == set()
