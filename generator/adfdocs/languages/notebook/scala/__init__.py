"""Scala cells. They are translated to Python's syntax tree, so that one interpreter runs both languages."""
