"""Evaluation of SELECT statements over known rows, in an in-memory SQLite database."""
