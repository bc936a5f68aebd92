"""The query languages other than SQL: SOQL, FetchXML, KQL and the query language of Cosmos DB.

Each module has `trace_query(text, database, dataset_table, effects)`. It resolves names in `database`, adds side
effects and diagnostics to `effects`, and returns the rows of the query `text`, or None if it has none.
`dataset_table` is the table that the query's dataset names, if any.
"""
