"""Parsers and interpreters of the languages in ADF. They do not depend on factories: the caller resolves tables."""
