# Column patterns, rule-based mapping, late binding and schema drift.
rules match by position, derived type and regular expression group:
  script: |
    source(output(old_a as string, b as string, c as string)) ~> a
    a derive(c = toInteger(c)) ~> d
    d select(mapColumn(
      each(patternMatch(`^old_(.*)`), 'new_' + $1 = $$),
      each(match(position == 2), upper($$) + '2' = $$),
      each(match(type == 'integer')))) ~> s
    s sink() ~> out
  columns: {out:new_a: [a:old_a], out:b2: [a:b], out:c: [a:c]}
rules match by stream and origin:
  script: |
    source(output(id as string, x as string)) ~> a
    source(output(id as string)) ~> Right
    a derive(x = trim(x)) ~> Trimmed
    Trimmed, Right join(a@id == Right@id) ~> j
    j sink(mapColumn(each(match(stream == 'Right')), each(match(origin == 'Trimmed')))) ~> out
  columns: {out:id: [right:id], out:x: [a:x]}
  expressions: {out:x: trim(x)}
a rule's expression substitutes the column name for $$:
  script: |
    source(output(k as string, {unit price} as double)) ~> a
    a aggregate(groupBy(k), each(match(name != 'k'), $$ = sum($$))) ~> g
    g sink() ~> out
  expressions: {out:unit price: "sum({unit price})"}
a rule iterates over the fields of a structure:
  script: |
    source(output(id as string, lines as (sku as string, qty as integer)[])) ~> a
    a foldDown(unroll(lines), mapColumn(each(lines, match(true()), 'line_' + $$ = $$))) ~> f
    f sink() ~> out
  columns: {out:line_sku: [a:lines.sku], out:line_qty: [a:lines.qty]}
a rule skips mapped columns with skipDuplicateMapInputs:
  script: |
    source(output(x as string, y as string)) ~> a
    a select(mapColumn(z = x, each(match(true()))), skipDuplicateMapInputs: true) ~> s
    s sink() ~> out
  columns: {out:z: [a:x], out:y: [a:y]}
rules and late binding use parameters:
  call: {parameters: {keep: "['x', 'y']", key: "'y'", hashed: "'x,z'"}}
  script: |
    parameters{ keep as string[], key as string ('x'), hashed as string }
    source(output(x as string, y as string, z as string)) ~> a
    a derive(k = byName($key), h = md5(byNames(split($hashed, ','))), p = byPosition(3), all = sha1(columns())) ~> d
    d sink(mapColumn(k, h, p, all, each(match(contains($keep, #item == name))))) ~> out
  columns: {out:k: [a:y], out:h: [a:x, a:z], out:p: [a:z], out:all: [a:x, a:y, a:z], out:x: [a:x], out:y: [a:y]}
a parameter may be an expression over columns:
  call: {parameters: {formula: upper(y)}}
  script: |
    parameters{ formula as string }
    source(output(x as string, y as string)) ~> a
    a derive(z = $formula) ~> d
    d sink(mapColumn(z)) ~> out
  columns: {out:z: [a:y]}
a rule that depends on an unknown parameter maps no columns:
  script: |
    parameters{ target as string }
    source(output(x as string, y as string)) ~> a
    a sink(mapColumn(x, each(match(name == $target)))) ~> out
  columns: {out:x: [a:x]}
  findings: {unknown-mapping: only at run time}
an in-place rule with an unknown condition keeps lineage without a finding:
  script: |
    parameters{ target as string }
    source(output(x as string)) ~> a
    a derive(each(match(name == $target), $$ = trim($$))) ~> d
    d sink() ~> out
  columns: {out:x: [a:x]}
late binding resolves drifted columns and paths:
  script: |
    source(allowSchemaDrift: true) ~> a
    a derive(n = toString(byName('name')), t = byPath('home.town'), p = byPosition(2), m = byPath('tags["k"].v[1]')) ~> d
    d sink(mapColumn(n, t, p, m)) ~> out
  columns: {out:n: [a:name], out:t: [a:home.town], out:p: [a:#2], out:m: [a:tags.k.v]}
an ambiguous drifted column of a join is unresolved:
  script: |
    source(allowSchemaDrift: true) ~> a
    source(allowSchemaDrift: true) ~> b
    a, b join(true()) ~> j
    j derive(x = byName('x'), y = byName('y', 'b')) ~> d
    d sink(mapColumn(x, y)) ~> out
  columns: {out:y: [b:y]}
  findings: {unknown-mapping: the input stream that contains the column x}
drifted columns declared elsewhere propagate unless a rule excludes them:
  script: |
    source(output(x as string, y as string, z as string)) ~> a
    a sink() ~> mid
    source(allowSchemaDrift: true, format: 'table', tableName: 'mid') ~> again
    again sink(mapColumn(each(match(!in(['y'], lower(name)) && name != 'z')))) ~> most
    again sink(mapColumn(each(match(name == 'z' || name == 'y'), $$ + '2' = $$))) ~> named
    again aggregate(groupBy(x), each(match(name != 'x'), $$ = first($$))) ~> once
    once sink() ~> distinct
    again sink(allowSchemaDrift: false, input(y as string)) ~> closed
  ends: {again: dw}
  columns:
    {mid:x: [a:x], mid:y: [a:y], mid:z: [a:z], most:x: [mid:x], named:y2: [mid:y], named:z2: [mid:z],
     distinct:x: [mid:x], distinct:y: [mid:y], distinct:z: [mid:z], closed:y: [mid:y]}
a pattern over undeclared columns is reported:
  script: |
    source(allowSchemaDrift: true) ~> a
    a sink(mapColumn(each(match(startsWith(name, 'x'))))) ~> out
  tables: {out: [a]}
  columns: {}
  findings: {unknown-mapping: no source declares}
a source without schema drift has only its declared columns:
  script: |
    source(output(x as string, y as string)) ~> a
    a sink() ~> mid
    source(output(x as string), allowSchemaDrift: false, tableName: 'mid') ~> again
    again sink() ~> out
  ends: {again: dw}
  columns: {mid:x: [a:x], mid:y: [a:y], out:x: [mid:x]}
a pattern with catastrophic backtracking is not evaluated:
  script: |
    source(output(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab as string)) ~> a
    a sink(mapColumn(each(patternMatch(`^(a+)+$`)))) ~> out
  findings: {unknown-mapping: only at run time}
a column that an unresolved rule may define is not attributed to a source:
  script: |
    source(allowSchemaDrift: true) ~> a
    a derive(each(match(instr(name, 'ID') > 0), 'key' = toInteger($$))) ~> d
    d sink(mapColumn(k = byName('key'), x = byName('x'))) ~> one
    a derive(each(match(true()), $$ + '_t' = trim($$))) ~> e
    e sink(mapColumn(k = byName('x_t'))) ~> two
  columns: {one:x: [a:x]}
  findings: {unknown-mapping: no source declares}
two branches of one source have the same drifted columns:
  script: |
    source(allowSchemaDrift: true) ~> a
    a split(true()) ~> s@(l, r)
    s@l, s@r join(true()) ~> j
    j sink(mapColumn(y = byName('x'))) ~> out
  columns: {out:y: [a:x]}
positions among undeclared columns are unresolved:
  script: |
    source(output(x as string)) ~> a
    source(allowSchemaDrift: true) ~> b
    b derive(late = byName('y')) ~> d
    a, d union(byName: false) ~> u
    u sink() ~> one
    d sink(mapColumn(p = byPosition(1))) ~> two
  columns: {one:x: [a:x]}
  findings: {unknown-mapping: by position}
an unknown argument is a value, not a column:
  call: {parameters: {n: {value: "@activity('count').output.n", type: Expression}}}
  script: |
    parameters{ n as integer }
    source(allowSchemaDrift: true) ~> a
    a derive(y = byName('x') + $n) ~> d
    d sink(mapColumn(y)) ~> out
  columns: {out:y: [a:x]}
a missing column is reported:
  script: |
    source(output(x as string)) ~> a
    a sink(mapColumn(y = gone)) ~> out
  columns: {}
  findings: {unknown-mapping: no input column is named gone}
expr() accepts text, and byNames() accepts a name in braces:
  script: |
    parameters{ rule as string ("colour == 'red'"), again as string ('expr($again)') }
    source(output(colour as string, {unit price} as double)) ~> a
    a derive(red = toBoolean(expr($rule)), h = md5(byNames(['{unit price}'])), loop = expr($again)) ~> d
    d sink(mapColumn(red, h)) ~> out
  columns: {out:red: [a:colour], out:h: [a:unit price]}
  findings: {unknown-mapping: expr()}
