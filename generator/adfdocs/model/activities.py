"""Property names of activities that several layers need."""

# The keys of a Copy or Lookup source that contain SQL. Stored run history includes a digest of their values, so
# changing this tuple would stop recorded Lookups from matching their replay.
SQL_QUERY_KEYS = ("sqlReaderQuery", "oracleReaderQuery", "query")
# All keys of a source that contain a query, in order of precedence.
QUERY_KEYS = (*SQL_QUERY_KEYS, "SOQLQuery")
