"""SQL lexer, statement splitters and the statement tree."""
