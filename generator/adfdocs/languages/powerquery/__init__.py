"""M, the language of Power Query. `parser` parses a document, and `evaluator` traces the columns of its queries."""
