"""SQL lineage, from a single query to a directory of procedures. The entry point is `interpreter.SqlInterpreter`.

The lexer and splitters in `syntax` find the statements, because sqlglot silently drops statements of real procedures.
Each statement that moves data is then rewritten as a SELECT, and sqlglot parses only that.
"""
