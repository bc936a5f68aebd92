# Each source and sink is the table dbo.<its name>. The keys are explained in tests/helpers/flows.py.
derive reads its input, not its other assignments:
  script: |
    source(output(x as integer, y as integer)) ~> a
    a derive(x = y, y = x + 1, z = 'fixed') ~> d
    d sink() ~> out
  columns: {out:x: [a:y], out:y: [a:x]}
  expressions: {out:x: y, out:y: x + 1, out:z: "'fixed'"}
expressions inline those of earlier steps:
  script: |
    source(output(t as string, n as integer)) ~> a
    a derive(t = trim(t), n = n +
       /* one more */ 1) ~> d
    d derive(t = upper(t), m = n * 2) ~> e
    e select(mapColumn(title = t, m)) ~> s
    s sink() ~> out
  expressions: {out:title: upper(trim(t)), out:m: (n + 1) * 2}
locals are traced and never written:
  script: |
    source(output(x as integer, y as integer)) ~> a
    a derive(z = :twice + 1, twice := :base * 2, base := x, loop := :loop, w = :loop) ~> d
    d sink(mapColumn(z, w, each(match(name == 'twice')))) ~> out
  columns: {out:z: [a:x]}
  expressions: {out:z: (x * 2) + 1}
interpolated strings read columns:
  script: |
    source(output(x as string, y as string)) ~> a
    a derive(z = "{upper(x)}: {iif(true(), "}", 'b')} \{y\}") ~> d
    d sink(mapColumn(z)) ~> out
  columns: {out:z: [a:x]}
streams may be used before they are defined, in any case:
  script: |
    LATE sink() ~> out
    a filter(X > 1) ~> late
    source(output(x as integer, y as integer)) ~> a
  columns: {out:x: [a:x], out:y: [a:y]}
  influences: {out:y: [a:x]}
sort and alter row keys are influences:
  script: |
    source(output(x as integer, y as integer, z as integer)) ~> a
    a sort(desc(x, true), partitionBy('key', 0, z)) ~> s
    s alterRow(upsertIf(y > 0)) ~> r
    r sink(mapColumn(copy = z)) ~> out
  influences: {out:copy: [a:x, a:y]}
a split's branch depends on the conditions up to its own:
  script: |
    source(output(x as integer, y as integer, v as integer)) ~> a
    a split(x > 0, y > 0, disjoint: false) ~> s@(one, two, rest)
    a split(x > 0, y > 0, disjoint: true) ~> t@(one, two)
    s@one sink() ~> first
    s@two sink() ~> second
    s@rest sink() ~> third
    t@two sink() ~> disjoint_second
  influences: {first:v: [a:x], second:v: [a:x, a:y], third:v: [a:x, a:y], disjoint_second:v: [a:y]}
qualifiers resolve through several steps and branches:
  script: |
    source(output(id as integer)) ~> a
    source(output(id as integer)) ~> b
    b filter(true()) ~> kept
    kept split(id > 0) ~> s@(big, small)
    a, s@big join(a@id == b@id) ~> j
    j select(mapColumn(p = a@id, q = b@id, r = s@big@id, t = kept@id)) ~> m
    m sink() ~> out
  columns: {out:p: [a:id], out:q: [b:id], out:r: [b:id], out:t: [b:id]}
a select gives the inputs of a self join distinct qualifiers:
  script: |
    source(output(id as integer, boss as integer)) ~> a
    a select(mapColumn(id = boss)) ~> up
    up, a join(up@id == a@id) ~> j
    j sink(mapColumn(employee = a@id, manager = up@id)) ~> out
  columns: {out:employee: [a:id], out:manager: [a:boss]}
of two columns with one name the first is written:
  script: |
    source(output(id as integer)) ~> a
    source(output(id as integer)) ~> b
    a, b join(a@id == b@id) ~> j
    j sink(skipDuplicateMapInputs: true, skipDuplicateMapOutputs: true) ~> out
  columns: {out:id: [a:id]}
  tables: {out: [a, b]}
an assert reads the stream that it checks against:
  script: |
    source(output(id as integer, v as integer)) ~> a
    source(output(key as integer)) ~> b
    a, b assert(expectExists(id == key, false, 'known')) ~> c
    c sink() ~> out
  tables: {out: [a, b]}
  columns: {out:id: [a:id], out:v: [a:v]}
a union takes any number of streams:
  script: |
    source(output(x as integer)) ~> a
    source(output(y as integer, X as integer)) ~> b
    source(output(y as integer)) ~> c
    a, b, c union(byName: true) ~> u
    u sink() ~> out
  columns: {out:x: [a:x, b:x], out:y: [b:y, c:y]}
window and rank keys influence only the columns that they define:
  script: |
    source(output(k as integer, t as integer, v as integer)) ~> a
    a window(over(k), asc(t, true), startRowOffset: -1L, before = lag(v, 1), n = rowNumber()) ~> w
    w rank(desc(t, true), output(ranking as long), dense: true) ~> r
    r keyGenerate(output(key as long), startAt: 1L) ~> g
    g sink(mapColumn(v, before, n, ranking, key)) ~> out
  columns: {out:v: [a:v], out:before: [a:v]}
  influences: {out:v: [], out:before: [a:k, a:t], out:n: [a:k, a:t], out:ranking: [a:t], out:key: []}
  expressions: {out:key: surrogate key, out:ranking: "rank(desc(t, true))"}
a pivot names its columns by its pattern:
  script: |
    source(output(g as string, k as string, v as integer)) ~> a
    a pivot(groupBy(g), pivotBy(k, ['x', null]), {} = sum(v), n = count(), columnNaming: '$V$N_t') ~> p
    p sink() ~> out
  columns: {out:g: [a:g], out:x_t: [a:v], out:null_t: [a:v]}
  influences: {out:xn_t: [a:g, a:k]}
a pivot without values is reported:
  script: |
    source(output(g as string, k as string, v as integer), allowSchemaDrift: true) ~> a
    a pivot(groupBy(g), pivotBy(k), total = sum(v)) ~> p
    p derive(x = byName('totalx')) ~> d
    d sink() ~> out
  columns: {out:g: [a:g]}
  findings: {unknown-mapping: depend on the data}
an unpivot with two value columns matches inputs by type:
  script: |
    source(output(g as string, x as integer, y as integer, s as string)) ~> a
    a unpivot(output(k as string, n as integer, t as string), ungroupBy(g)) ~> u
    u sink() ~> out
  columns: {out:g: [a:g], out:n: [a:x, a:y], out:t: [a:s]}
an external call's request influences its response:
  script: |
    source(output(id as integer, v as integer)) ~> a
    a call(mapColumn(id), output(body as (score as double)), headers = ['k' -> 'v'], format: 'rest') ~> c
    c sink(mapColumn(v, score = body.score)) ~> out
  columns: {out:v: [a:v]}
  influences: {out:score: [a:id], out:v: []}
a structure is written as its fields:
  script: |
    source(output(who as (name as string, home as (town as string)), x as string)) ~> a
    a derive(box = @(left = x, right = who.name), who.home.zip = x) ~> d
    d sink(mapColumn(who, box, one = box.right)) ~> out
  columns:
    out:who.name: [a:who.name]
    out:who.home.town: [a:who.home.town]
    out:who.home.zip: [a:x]
    out:box.left: [a:x]
    out:box.right: [a:who.name]
    out:one: [a:who.name]
a braced name with a dot is not a structure:
  script: |
    source(output({$meta.model} as string, {it's} as string)) ~> a
    a sink(mapColumn(m = {$meta.model}, s = {it's})) ~> out
  columns: {out:m: [a:$meta.model], out:s: [a:it's]}
aggregates, unions and higher-order functions preserve fields:
  script: |
    source(output(k as string, lines as (sku as string, qty as integer)[])) ~> a
    source(output(k as string, lines as (qty as integer, sku as string)[])) ~> b
    a, b union(byName: true) ~> u
    u aggregate(groupBy(k), lines = first(lines)) ~> g
    g derive(skus = map(lines, #item.sku), top = lines[1].qty, big = filter(lines, #item.qty > 1).sku) ~> d
    d sink(mapColumn(skus, top, big)) ~> out
  columns:
    out:skus: [a:lines.sku, b:lines.sku]
    out:top: [a:lines.qty, b:lines.qty]
    out:big: [a:lines.qty, b:lines.qty, a:lines.sku, b:lines.sku]
parsed fields come from the text, and stringify from every field:
  script: |
    source(output(json as string, s as (p as string, q as string))) ~> a
    a parse(doc = json ? (id as integer, tags as string[]), format: 'json') ~> p
    p stringify(flat = s ? string, format: 'json') ~> t
    t cast(output(flat as integer '000'), errors: true) ~> c
    c sink(mapColumn(id = doc.id, flat)) ~> out
  columns: {out:id: [a:json], out:flat: [a:s.p, a:s.q]}
  expressions: {out:flat: "cast(s ? string as integer)"}
a cache lookup's keys influence the value:
  script: |
    a derive(v = cached#lookup(k).v, all = cached#outputs()[1].other) ~> d
    source(output(k as string)) ~> a
    source(allowSchemaDrift: true) ~> b
    d sink() ~> out
    a sink() ~> plain
    b sink(keys: ['code'], store: 'cache', format: 'inline') ~> cached
  ends: {cached: {}}
  tables: {out: [a, b], plain: [a]}
  columns: {out:k: [a:k], out:v: [b:v], out:all: [b:other], plain:k: [a:k]}
  influences: {out:v: [a:k, b:code], out:k: [], out:all: []}
a user-defined function depends only on the arguments that it uses:
  library: |
    pick(string, string) as string = /* the second */
      upper(i2)
    named(string) as string = 'dim_' + i1
  script: |
    source(output(x as string, y as string)) ~> a
    a derive(z = pick(x, y)) ~> d
    d sink(format: 'table', tableName: (named('shop')), mapColumn(z)) ~> out
  ends: {out: dw}
  columns: {dim_shop:z: [a:y]}
an invalid function does not affect the other functions:
  library: |
    bad(string) as string = upper(i1
    pick(string, string) as string = i2
  script: |
    source(output(x as string, y as string)) ~> a
    a derive(z = pick(x, y)) ~> d
    d sink(mapColumn(z)) ~> out
  columns: {out:z: [a:y]}
  findings: {unparsed-code: A function could not be parsed}
an invalid statement affects only its own columns:
  script: |
    source(output(x as string)) ~> a
    source(output(y as string), allowSchemaDrift: true) ~> b
    a derive(x = upper('x) ~> bad
    bad, b join(x == y) ~> j
    j sink(mapColumn(x, y)) ~> partly
    a sink(format: 'table') ~> whole
  tables: {partly: [a, b], whole: [a]}
  columns: {partly:y: [b:y], whole:x: [a:x]}
  findings: {unparsed-code: "Step bad could not be read: line 3"}
an unknown transformation keeps its tables:
  script: |
    source(output(x as string)) ~> a
    a shuffle(x) ~> s
    s sink() ~> out
  tables: {out: [a]}
  columns: {}
  findings: {unparsed-code: shuffle}
a cycle of streams is reported:
  script: |
    two filter(true()) ~> one
    one filter(true()) ~> two
    two sink() ~> out
  tables: {}
  findings: {unparsed-code: no earlier step defines}
