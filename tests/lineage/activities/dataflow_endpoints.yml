# Source and sink locations, and flowlets. `ends` binds a step to `container/directory/file` or to a linked service.
sink ignores the file name of its dataset:
  script: |
    source() ~> a
    a sink() ~> folder
    a sink(partitionFileNames: ['one.csv', 'two.csv']) ~> named
    a sink(filePattern: 'part[n].csv') ~> pattern
  ends: {a: raw/in/a.csv, folder: gold/f/x.csv, named: gold/n/x.csv, pattern: gold/p/}
  tables: {gold/f: [raw/in/a.csv], gold/n/one.csv: [raw/in/a.csv], gold/n/two.csv: [raw/in/a.csv], gold/p/part*.csv: [raw/in/a.csv]}
wildcard paths are relative to the container:
  script: |
    source(output(x as string), wildcardPaths: ['a/*.csv', ('b/' + toString(currentDate(), 'yyyy') + '/x.csv')], rowUrlColumn: 'from') ~> a
    a sink() ~> out
  ends: {a: raw/ignored/a.csv}
  columns: {out:x: [raw/a/*.csv:x, raw/b/*/x.csv:x]}
  expressions: {out:from: the name of the file}
sink takes the file name from a column:
  script: |
    source(output(id as string)) ~> a
    a derive(path = concat('people/', id, '.json')) ~> d
    d sink(rowUrlColumn: 'path') ~> out
  ends: {out: gold/ignored/}
  tables: {gold/people/*.json: [a]}
file list is read and its files are dynamic:
  script: |
    source(fileList: true, wildcardPaths: ['lists/today.txt']) ~> a
    a sink() ~> out
  ends: {a: raw//}
  tables: {out: [raw/*]}
  reads: [raw/*, raw/lists/today.txt]
purged files are cleared:
  script: |
    source(purgeFiles: true) ~> a
    a sink(truncate: true) ~> out
  ends: {a: raw/in/}
  clears: [raw/in]
delete-only sink clears and does not write:
  script: |
    source(output(id as string)) ~> a
    a alterRow(deleteIf(true())) ~> r
    r sink(deletable: true, insertable: false, updateable: false, upsertable: false, keys: ['id']) ~> out
  tables: {}
  clears: [out]
  reads: [a]
inline datasets resolve to locations:
  script: |
    source(format: 'cdm', entity: 'account', manifestType: 'model', folderPath: 'crm', fileSystem: 'raw') ~> cdm
    source(format: 'rest', store: 'restservice', entity: 'orders?page=1') ~> rest
    source(format: 'excel', container: 'raw', folderPath: 'x', fileName: 'book.xlsx') ~> book
    cdm, rest, book union(byName: true) ~> u
    u sink(format: 'cdm', entity: 'All.cdm.json/All', partitionPath: 'data/all', folderPath: '', fileSystem: 'gold') ~> out
  ends: {cdm: lake, rest: api, book: lake, out: lake}
  tables: {gold/data/all: [raw/crm/account, rest.api.example.com/v1/orders, raw/x/book.xlsx]}
arguments are evaluated by the pipeline and then by the data flow:
  call:
    parameters:
      schema: {value: "'@{toUpper('stg')}'", type: Expression}
      name: orders
      year: 2024
      day: '2024-01-31'
  script: |
    parameters{ schema as string, name as string, year as integer, day as date, tail as string ("_v{$year + 1}") }
    source(format: 'table', schemaName: ($schema), tableName: ("{$name}{$tail}")) ~> a
    a sink(format: 'delta', fileSystem: 'gold', folderPath: (iif($year > 2000, 'new/', 'old/') + $day)) ~> out
  ends: {a: dw, out: lake}
  tables: {gold/new/2024-01-31: [stg.orders_v2025]}
unknown argument does not use the default:
  call: {parameters: {name: {value: "'@{activity('x').output.name}'", type: Expression}}}
  script: |
    parameters{ name as string ('sample') }
    source(format: 'table', tableName: ('t_' + $name)) ~> a
    a sink() ~> out
  ends: {a: dw}
  tables: {out: [t_*]}
linked service arguments are passed by stream name:
  files:
    linkedService/any:
      type: AzureSqlDatabase
      parameters: {db: {type: string}}
      typeProperties: {server: shop.database.windows.net, database: '@{linkedService().db}'}
  call: {linkedServiceParameters: {a: {linkedService: {db: dw}}, out: {linkedService: {db: mart}}}}
  script: |
    source(format: 'table', tableName: 't') ~> a
    a sink(format: 'table', tableName: 't') ~> out
  ends: {a: any, out: any}
  tables: {mssql.shop.database.windows.net.mart.t: [t]}
stale query does not override the table:
  script: |
    source(query: 'select 1 from other', format: 'table') ~> a
    a sink() ~> out
  tables: {out: [a]}
SELECT * provides the columns of the projection:
  script: |
    source(output(x as string), query: 'select * from other', format: 'query') ~> a
    a sink() ~> out
  columns: {out:x: [other:x]}
pre-SQL and post-SQL of a sink are interpreted:
  script: |
    source(output(x as string)) ~> a
    a sink(preSQLs: ['truncate table log'], postSQLs: ['insert into done (y) select x from out']) ~> out
  columns: {out:x: [a:x], done:y: [out:x]}
  clears: [log]
source reads from a procedure:
  files: {db/get.sql: "CREATE PROCEDURE etl.get @name varchar(9) AS EXEC('SELECT id AS x FROM dbo.' + @name)"}
  script: |
    source(output(x as string), procedureName: 'get', schemaName: 'etl', inputs: ['@name' -> 'people'],
      resultSet: true, format: 'procedure') ~> a
    a sink() ~> out
  columns: {out:x: [people:id]}
flowlet binds inputs by order and has several outputs:
  flowlets:
    both: |
      input(output(k as string), order: 1) ~> second
      input(output(k as string, v as string), order: 0) ~> first
      first, second exists(first@k == second@k) ~> e
      e output(mapColumn(v)) ~> found
      second output() ~> keys
  script: |
    source(output(id as string, x as string)) ~> a
    source(output(code as string)) ~> b
    a, b compose(mapColumn(k = id, v = x), mapColumn(k = code), composition: 'both') ~> f@(keys, found)
    f@found sink() ~> one
    f@keys sink() ~> two
  tables: {one: [a, b], two: [b]}
  columns: {one:v: [a:x], two:k: [b:code]}
flowlet has sources and sinks and receives arguments from its caller:
  flowlets:
    load: |
      parameters{ name as string ('unused') }
      source(output(x as string), format: 'table', tableName: ($name)) ~> own
      own sink() ~> audit
      own output() ~> output1
  script: |
    parameters{ entity as string ('shop') }
    compose(composition: 'load') ~> f@(output1)
    f@output1 sink() ~> out
  ends: {own: dw, f: {flowlet: {referenceName: load, parameters: {name: "'dim_' + $entity"}}}}
  tables: {out: [dim_shop], audit: [dim_shop]}
missing flowlet keeps table lineage:
  script: |
    source(output(x as string)) ~> a
    a compose(composition: 'gone') ~> f@(output1)
    f@output1 sink() ~> out
  tables: {out: [a]}
  columns: {}
  findings: {opaque-code: flowlet}
recursive flowlet is stopped and reported:
  flowlets:
    again: |
      input() ~> i
      i compose(composition: 'again') ~> f@(o)
      f@o output() ~> o
  script: |
    source() ~> a
    a compose(composition: 'again') ~> f@(o)
    f@o sink() ~> out
  tables: {out: [a]}
  findings: {limit-reached: the call is recursive, opaque-code: flowlet}
SELECT * over two undeclared tables is reported as an unknown mapping:
  script: |
    source(output(x as string), query: 'select * from p join q on p.k = q.k', format: 'query') ~> a
    a sink() ~> out
  tables: {out: [p, q]}
  columns: {}
  findings: {unknown-mapping: which of the query's tables}
workspace database needs no linked service:
  script: |
    source(store: 'synapse', databaseType: 'spark', format: 'table', database: 'lake', tableName: 'T') ~> a
    a sink() ~> out
  ends: {a: {}}
  tables: {out: [spark.~shop.lake.t]}
step without a dataset or linked service is reported:
  script: |
    source() ~> a
    a sink() ~> out
  ends: {a: {}}
  tables: {}
  findings: {unparsed-code: neither a dataset nor a linked service}
